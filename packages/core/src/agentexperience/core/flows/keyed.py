"""Runs that span invocations and workers, and verdicts that come later.

Each change reads the key's row, decides, and writes only if the row is still the same. Otherwise it repeats.
"""

from collections import Counter
from datetime import timedelta
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.capture.prepare import Recorder
from agentexperience.core.capture.sanitize import Rejection, sanitize_arguments
from agentexperience.core.capture.turns import encoded, joined
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.finalize import (
    Draft,
    Finalization,
    FinalizeOutcome,
    Stage,
    committed,
    draft,
    finalize_stored,
)
from agentexperience.core.flows.index import index_soon
from agentexperience.core.flows.journal import Journal
from agentexperience.core.flows.lifecycle import Lifecycle
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.sanitize import rewritten, sanitized
from agentexperience.core.identity import Identity, require_name
from agentexperience.core.ports import Access
from agentexperience.core.recall.opening import OPENING_TURNS
from agentexperience.core.record.codec import from_json
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.open_runs import KeyedRun, Turns
from agentexperience.core.record.runs import Ending, Evaluation, FinishedRun
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import Verification
from agentexperience.core.text import is_blank
from agentexperience.core.verify.evaluate import evaluate
from agentexperience.core.verify.verifiers import AnyVerifier, judge, stated

_LONGEST_KEY = 256
_PAGE = 100
_NOT_AUTHORIZED = Finalization(
    FinalizeOutcome.NOT_AUTHORIZED, Stage.AUTHORIZE, reason="the authorization does not permit this scope"
)
_UNKNOWN_KEY = Finalization(
    FinalizeOutcome.RUN_NOT_FOUND, Stage.LOAD, reason="no run in this scope has that key"
)


class OpenRun(msgspec.Struct, frozen=True, kw_only=True):
    """A keyed run that waits for its verdict."""

    key: str
    run_id: UUID
    task_id: str
    started_at: Instant
    deadline: Instant
    invocations: int
    calls: int


def require_key(key: str) -> None:
    require_name("the key", key)
    if len(key) > _LONGEST_KEY:
        raise UsageError(f"a key has at most {_LONGEST_KEY} characters")


class Keyed:
    """The keyed runs of one scope."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access, self._store = runtime, access, runtime.store

    async def join(self, journal: Journal) -> None:
        """Make the journal part of its key's run, which is opened if there is none."""
        assert journal.key is not None
        while self._access.permitted and not journal.joined:
            row = await self._store.read_run(self._access, journal.key)
            if row is None or (row.state is None and row.deadline <= journal.started_at):
                row = self._opened(journal, row.version if row else 0)
                if not await self._store.swap_run(self._access, row):
                    continue
            if row.subject is not None and journal.identity.subject not in (None, row.subject):
                raise UsageError("this key's run belongs to another subject")
            journal.id, journal.joined = row.run_id, True
            if row.state is not None:
                turns = from_json(row.state, Turns)
                journal.earlier = turns.requests
                journal.recorder.watch_for(turns.marks)

    async def turn_of(self, journal: Journal, result: object) -> Turns:
        """Describe one invocation as it may be stored."""
        runtime, recorder = self._runtime, journal.recorder
        run = journal.finished(runtime.now(), Ending.COMPLETED, result, None)
        calls = []
        for call in run.calls:
            arguments = sanitize_arguments(call.arguments, runtime.settings.sanitization)
            if isinstance(arguments, Rejection):
                raise UsageError(f"capture refused the run: {arguments.reason}")
            calls.append(replace(call, arguments=arguments))
        asked = () if journal.task is None or is_blank(journal.task) else (recorder.request(journal.task),)
        parts = asked, tuple(calls), tuple(map(recorder.text, journal.attempt_errors)), run.result
        if runtime.sanitizer is not None:
            parts = await sanitized(parts, runtime.sanitizer)
        called = {call.tool for call in calls}
        return Turns(
            started_at=journal.started_at,
            source=journal.source,
            metadata=dict(journal.metadata),
            model=journal.model,
            requests=parts[0],
            calls=parts[1],
            attempt_errors=parts[2],
            result=parts[3],
            tools=tuple(tool for tool in journal.tools.values() if tool.name in called),
            exposures=tuple(journal.exposures),
            marks=recorder.marks,
            count=1,
            applied=(new_id(),),
        )

    async def add(
        self, journal: Journal, turn: Turns, verify: AnyVerifier | None, ending: Ending, error: object
    ) -> Finalization:
        """Add an invocation to its run, and finalize the run if the verifier now passes it."""
        if not self._access.permitted:
            return _NOT_AUTHORIZED
        await self.join(journal)
        assert journal.key is not None
        while True:
            row = await self._store.read_run(self._access, journal.key)
            if row is None or row.run_id != journal.id:
                return replace(_UNKNOWN_KEY, reason="the key's run was erased while this invocation ran")
            if row.state is None:
                return await self._finalized(row)
            earlier = from_json(row.state, Turns)
            row = replace(row, subject=row.subject or journal.identity.subject)
            whole, turns = self._journal(row, joined(earlier, turn, OPENING_TURNS))
            whole.embedded = journal.embedded
            run = whole.finished(self._runtime.now(), ending, turns.result, journal.recorder.text(error))
            evaluation = await self._judge(verify, run)
            if evaluation is not None and evaluation.outcome.status is Verification.VERIFIED:
                if outcome := await self._close(row, whole, run, evaluation):
                    return outcome
                continue
            if evaluation is not None:  # Only the verdict itself is kept for the deadline.
                turns = replace(turns, evaluation=rewritten(evaluation, lambda _: None))
            # A secret that this invocation revealed is taken out of the earlier ones too.
            turns = replace(turns, requests=tuple(whole.requests()), calls=run.calls, result=run.result)
            state = encoded(turns, self._runtime.settings.keyed)
            if await self._store.swap_run(self._access, replace(row, version=row.version + 1, state=state)):
                return Finalization(FinalizeOutcome.OPEN, Stage.EVALUATE)

    async def settle(self, key: str, passed: bool, check: str) -> Finalization:
        require_key(key)
        verify = stated(passed, check)
        if not self._access.permitted:
            return _NOT_AUTHORIZED
        while (row := await self._store.read_run(self._access, key)) is not None:
            if row.state is None:
                known = await self._finalized(row)
                return known if passed else await self._withdrawn(known, check)
            whole, turns = self._journal(row, from_json(row.state, Turns))
            run = whole.finished(self._runtime.now(), Ending.COMPLETED, turns.result, None)
            evaluation = await self._judge(verify, run)
            assert evaluation is not None
            if outcome := await self._close(row, whole, run, evaluation):
                return outcome
        return _UNKNOWN_KEY

    async def sweep(self) -> Counter[str]:
        """Finalize each run that is past its deadline, and count the outcomes."""
        counts: Counter[str] = Counter()
        now, after = self._runtime.now(), ""
        while self._access.permitted and (
            rows := await self._store.open_runs(self._access, due=now, after=after, limit=_PAGE)
        ):
            for listed in rows:
                row: KeyedRun | None = listed
                while row is not None and row.state is not None and row.deadline <= now:
                    whole, turns = self._journal(row, from_json(row.state, Turns))
                    run = whole.finished(now, Ending.COMPLETED, turns.result, None)
                    unjudged = evaluate(closed_round=None, checks=(), evidence=(), revision="none", at=now)
                    if outcome := await self._close(row, whole, run, turns.evaluation or unjudged):
                        counts[outcome.outcome] += 1
                        break
                    row = await self._store.read_run(self._access, listed.key)
            after = rows[-1].key
        return counts

    async def listed(self, after: str, limit: int, due: bool) -> list[OpenRun]:
        if not 1 <= limit <= 500:
            raise UsageError("limit must be from 1 to 500")
        if not self._access.permitted:
            return []
        now = self._runtime.now() if due else None
        rows = await self._store.open_runs(self._access, due=now, after=after, limit=limit)
        return [
            OpenRun(
                key=row.key,
                run_id=row.run_id,
                task_id=row.task_id,
                started_at=(turns := from_json(row.state or "", Turns)).started_at,
                deadline=row.deadline,
                invocations=turns.count,
                calls=len(turns.calls),
            )
            for row in rows
        ]

    def _opened(self, journal: Journal, version: int) -> KeyedRun:
        policy = self._runtime.settings.keyed
        turns = Turns(
            started_at=journal.started_at, source=journal.source, correlation_id=journal.correlation_id
        )
        return KeyedRun(
            key=journal.key or "",
            version=version + 1,
            run_id=journal.id,
            task_id=journal.task_id,
            subject=journal.identity.subject,
            deadline=Instant(journal.started_at + Duration.of(timedelta(policy.deadline_days))).truncated(),
            state=encoded(turns, policy),
        )

    def _journal(self, row: KeyedRun, turns: Turns) -> tuple[Journal, Turns]:
        recorder = Recorder(self._runtime.settings.prepare)
        recorder.watch_for(turns.marks)
        recorder.extend(turns.calls)
        journal = Journal(
            id=row.run_id,
            task_id=row.task_id,
            identity=Identity(principal="keyed", scope=self._access.scope, subject=row.subject),
            recorder=recorder,
            started_at=turns.started_at,
            source=turns.source,
            correlation_id=turns.correlation_id,
            metadata=turns.metadata,
            model=turns.model,
            tools={tool.name: tool for tool in turns.tools},
            exposures=list(turns.exposures),
            attempt_errors=list(turns.attempt_errors),
            earlier=turns.requests,
            sanitized=True,
        )
        return journal, turns

    async def _judge(self, verify: AnyVerifier | None, run: FinishedRun) -> Evaluation | None:
        at, policy = self._runtime.now().truncated(), self._runtime.settings.verify
        return await judge(verify, run, at=at, policy=policy) if verify else None

    async def _close(
        self, row: KeyedRun, journal: Journal, run: FinishedRun, evaluation: Evaluation
    ) -> Finalization | None:
        """Write the record and close the row together. Return None if another worker moved first."""
        runtime = self._runtime
        judged = await journal.judged(runtime, run, evaluation, runtime.now().truncated())
        drafted = await draft(runtime, self._access, judged)
        if isinstance(drafted, Finalization) and drafted.failed:
            return drafted
        entry = drafted.entry if isinstance(drafted, Draft) else None
        if not await self._store.swap_run(
            self._access, replace(row, version=row.version + 1, state=None), entry
        ):
            return None
        if not isinstance(drafted, Draft):
            return drafted
        await index_soon(runtime, self._access, drafted.entry.record, journal.embedded)
        return committed(drafted.entry, drafted.reflection_fault)

    async def _finalized(self, row: KeyedRun) -> Finalization:
        known = await finalize_stored(self._runtime, self._access, row.run_id)
        return known if known.id else replace(known, reason="the key's run has ended, and has no record")

    async def _withdrawn(self, known: Finalization, check: str) -> Finalization:
        if known.id is None or known.status in ("Quarantined", "Revoked"):
            return known
        reason = f"The run was settled as failed by the check {check}."
        revoked = await Lifecycle(self._runtime, self._access).revoke(known.id, reason=reason, copies=False)
        now = await self._store.get(self._access, [known.id])
        if known.id not in now:
            return _UNKNOWN_KEY
        record = now[known.id].record
        outcome = FinalizeOutcome.REVOKED if revoked.outcome == "Committed" else known.outcome
        return replace(known, outcome=outcome, status=record.status, revision=record.revision)
