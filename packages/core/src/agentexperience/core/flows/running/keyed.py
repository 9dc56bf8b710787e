"""Runs that span invocations and workers, and verdicts that come later.

Each change reads the key's row, decides, and writes only if the row is still the same. Otherwise it repeats.
"""

from collections import Counter
from collections.abc import Coroutine
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.capture.turns import encoded, tools_of
from agentexperience.core.errors import FormatError, StoreError, UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.governing.lifecycle import Lifecycle
from agentexperience.core.flows.running.holdout import ended
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.running.reuse import credit_soon
from agentexperience.core.flows.running.turns import extended, journal_of, opened
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.sanitize import rewritten, sanitized
from agentexperience.core.flows.storing.finalize import (
    Draft,
    Finalization,
    FinalizeOutcome,
    Stage,
    committed,
    draft,
    finalize_stored,
    observed,
)
from agentexperience.core.flows.storing.index import index_soon
from agentexperience.core.identity import require_name
from agentexperience.core.observer import current
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import from_json
from agentexperience.core.record.ids import experience_id, new_id
from agentexperience.core.record.open_runs import KeyedRun, Turns
from agentexperience.core.record.runs import Ending, Evaluation, FinishedRun
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Usage
from agentexperience.core.record.values import Verification
from agentexperience.core.reflect.model import ModelReflector
from agentexperience.core.verify.evaluate import evaluate
from agentexperience.core.verify.verifiers import AnyVerifier, judge, refuted_by, stated, strict_tools

_LONGEST_KEY = 256
_PAGE = 100
_NOT_AUTHORIZED = Finalization(
    FinalizeOutcome.NOT_AUTHORIZED, Stage.AUTHORIZE, reason="the authorization does not permit this scope"
)
_OPEN = Finalization(FinalizeOutcome.OPEN, Stage.EVALUATE)
_OVERTAKEN = Finalization(
    FinalizeOutcome.FAILED, Stage.CREATE_RECORD, reason="a later turn of the run was stored first"
)
_UNKNOWN_KEY = Finalization(
    FinalizeOutcome.RUN_NOT_FOUND, Stage.LOAD, reason="no run in this scope has that key"
)


class OpenRun(msgspec.Struct, frozen=True, kw_only=True):
    """A keyed run that waits for its verdict."""

    key: str
    run_id: UUID
    task_id: str
    started_at: Instant | None
    """None, with no invocations or calls, if what is stored of the run cannot be read."""
    deadline: Instant
    invocations: int
    calls: int


def require_key(key: str) -> None:
    require_name("the key", key)
    if len(key) > _LONGEST_KEY:
        raise UsageError(f"a key has at most {_LONGEST_KEY} characters")


def _require_subject(row: KeyedRun, journal: Journal) -> None:
    if row.subject is not None and journal.identity.subject not in (None, row.subject):
        raise UsageError("this key's run belongs to another subject")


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
                row = opened(self._runtime, journal, row.version if row else 0)
                if not await self._store.swap_run(self._access, row):
                    continue
            _require_subject(row, journal)
            journal.id, journal.joined = row.run_id, True
            journal.holdout, journal.deadline, journal.closed = row.holdout, row.deadline, row.state is None
            if row.state is not None:
                turns = from_json(row.state, Turns)
                journal.earlier, journal.arm = turns.requests, turns.arm or journal.arm
                journal.hinted = list(dict.fromkeys((*turns.hinted, *journal.hinted)))
                journal.recorder.watch_for(turns.marks)

    async def add(
        self, journal: Journal, turn: Turns, verify: AnyVerifier | None, ending: Ending, error: object
    ) -> Finalization:
        """Add an invocation to its run, and finalize the run if the verifier now passes it."""
        if not self._access.permitted:
            return _NOT_AUTHORIZED
        runtime, refuted = self._runtime, refuted_by(verify)
        if runtime.settings.verify.require_completed and (ending != Ending.COMPLETED or error is not None):
            turn = replace(turn, doubted=tools_of(turn.calls))
        await runtime.late.wait_for((self._access.scope, journal.key))
        await self.join(journal)
        assert journal.key is not None
        added = False
        while True:
            row = await self._store.read_run(self._access, journal.key)
            if row is None or row.run_id != journal.id:
                return replace(_UNKNOWN_KEY, reason="the key's run was erased while this invocation ran")
            _require_subject(row, journal)
            if row.state is None:
                known = await self._finalized(row)
                if not added and known.status == "Quarantined" and row.deadline <= journal.started_at:
                    # The sweep took the run from under a turn that belongs to the key's next one.
                    # It had the old run's arm, so the new one stays out of the holdout.
                    journal.id, journal.joined, journal.holdout = new_id(), False, 0.0
                    await self.join(journal)
                    continue
                return await self._withdrawn(row, known, refuted) if refuted else known
            row = replace(row, subject=row.subject or journal.identity.subject, began=journal.started_at)
            whole, turns = extended(runtime, self._access.scope, row, turn)
            if journal.late_since and turns.last_began and turns.last_began > journal.late_since:
                return _OVERTAKEN  # Its calls and its verdict must not pass for the last word.
            whole.embedded = journal.embedded
            if refuted:
                turns = replace(turns, doubted=tools_of(turns.calls))
            # It is stored before it is judged, so that a fault in a host's hook costs no call.
            if not added:
                if not await self._save(row, turns):
                    continue
                added, row = True, replace(row, version=row.version + 1)
            if verify is None:
                return _OPEN
            fault = journal.recorder.text(error)
            if fault is not None and runtime.sanitizer is not None:
                fault = await sanitized(fault, runtime.sanitizer)
            run = whole.finished(runtime.now(), ending, turns.result, fault)
            if (evaluation := await self._judge(verify, run)) is None:
                return _OPEN
            if evaluation.outcome.status is not Verification.VERIFIED:
                # Only the verdict itself is kept for the deadline.
                if await self._save(row, replace(turns, evaluation=rewritten(evaluation, lambda _: None))):
                    return _OPEN
            elif not strict_tools(verify).isdisjoint(turns.doubted):
                return _OPEN
            elif outcome := await self._close(row, whole, run, turns.usage, evaluation):
                return outcome

    async def settle(self, key: str, passed: bool, check: str) -> Finalization:
        require_key(key)
        verify = stated(passed, check)
        return await self._in_time(self._settle(key, verify)) if self._access.permitted else _NOT_AUTHORIZED

    async def _settle(self, key: str, verify: AnyVerifier) -> Finalization:
        await self._runtime.late.wait_for((self._access.scope, key))
        while (row := await self._store.read_run(self._access, key)) is not None:
            current("finalize").note(run_id=row.run_id)
            if row.state is None:
                known, refuted = await self._finalized(row), refuted_by(verify)
                return await self._withdrawn(row, known, refuted) if refuted else known
            turns = from_json(row.state, Turns)
            whole = journal_of(self._runtime, self._access.scope, row, turns)
            run = whole.finished(self._runtime.now(), Ending.COMPLETED, turns.result, None)
            evaluation = await self._judge(verify, run)
            assert evaluation is not None
            if outcome := await self._close(row, whole, run, turns.usage, evaluation):
                return outcome
        return _UNKNOWN_KEY

    async def sweep(self) -> Counter[str]:
        """Finalize each run that is past its deadline, and count the outcomes. One that fails stays open."""
        counts: Counter[str] = Counter()
        now, after = self._runtime.now(), ""
        while self._access.permitted and (rows := await self._page(now, after, _PAGE)):
            for row in rows:
                after = row.key
                try:
                    outcome = await observed(self._in_time(self._expire(row, now)), row.run_id)
                except Exception as error:
                    outcome = Finalization(FinalizeOutcome.FAILED, Stage.LOAD, reason=cause(error))
                counts[outcome.outcome] += 1
                if outcome.failed:
                    self._runtime.report(
                        Event(
                            operation="finalize",
                            outcome=outcome.outcome,
                            failed=True,
                            reason=outcome.reason,
                            run_id=row.run_id,
                        )
                    )
                    break  # Listing again ends the sweep if the fault is the store's.
        return counts

    async def _expire(self, listed: KeyedRun, now: Instant) -> Finalization:
        row: KeyedRun | None = listed
        while row is not None and row.state is not None and row.run_id == listed.run_id:
            turns = from_json(row.state, Turns)
            whole = journal_of(self._runtime, self._access.scope, row, turns)
            run = whole.finished(now, Ending.COMPLETED, turns.result, None)
            unjudged = evaluate(closed_round=None, checks=(), evidence=(), revision="none", at=now)
            if outcome := await self._close(row, whole, run, turns.usage, turns.evaluation or unjudged):
                return outcome
            row = await self._store.read_run(self._access, listed.key)
        return await self._finalized(listed)

    async def _in_time(self, work: Coroutine[Any, Any, Finalization]) -> Finalization:
        runtime, timeouts = self._runtime, self._runtime.settings.timeouts
        seconds = timeouts.finalize + timeouts.model_reflect * isinstance(runtime.reflector, ModelReflector)
        try:
            return await runtime.tasks.within(seconds, work)
        except TimeoutError:
            reason = f"no answer within {seconds:g} s, and it is safe to repeat"
            return Finalization(FinalizeOutcome.UNKNOWN, Stage.CREATE_RECORD, reason=reason)

    async def _page(self, due: Instant | None, after: str, limit: int) -> list[KeyedRun]:
        seconds = self._runtime.settings.timeouts.finalize
        work = self._store.open_runs(self._access, due=due, after=after, limit=limit)
        try:
            return await self._runtime.tasks.within(seconds, work)
        except TimeoutError:
            raise StoreError(f"the store did not list its open runs within {seconds:g} s") from None

    async def listed(self, after: str, limit: int, due: bool) -> list[OpenRun]:
        if not 1 <= limit <= 500:
            raise UsageError("limit must be from 1 to 500")
        if not self._access.permitted:
            return []
        now = self._runtime.now() if due else None
        return list(map(self._described, await self._page(now, after, limit)))

    def _described(self, row: KeyedRun) -> OpenRun:
        try:
            turns = from_json(row.state or "", Turns)
        except FormatError as error:  # One damaged row must not hide the others.
            turns = None
            self._runtime.report(
                Event(
                    operation="open_runs",
                    outcome="Unreadable",
                    failed=True,
                    reason=cause(error),
                    run_id=row.run_id,
                )
            )
        return OpenRun(
            key=row.key,
            run_id=row.run_id,
            task_id=row.task_id,
            started_at=turns.started_at if turns else None,
            deadline=row.deadline,
            invocations=turns.count if turns else 0,
            calls=len(turns.calls) if turns else 0,
        )

    async def _save(self, row: KeyedRun, turns: Turns) -> bool:
        state = encoded(turns, self._runtime.settings.keyed)
        return await self._store.swap_run(self._access, replace(row, version=row.version + 1, state=state))

    async def _judge(self, verify: AnyVerifier | None, run: FinishedRun) -> Evaluation | None:
        at, policy = self._runtime.now().truncated(), self._runtime.settings.verify
        return await judge(verify, run, at=at, policy=policy) if verify else None

    async def _close(
        self, row: KeyedRun, journal: Journal, run: FinishedRun, usage: Usage, evaluation: Evaluation
    ) -> Finalization | None:
        """Write the record and close the row together. Return None if another worker moved first."""
        runtime = self._runtime
        judged = await journal.judged(runtime, run, evaluation, runtime.now().truncated())
        drafted = await draft(runtime, self._access, judged)
        if isinstance(drafted, Finalization) and drafted.failed:
            return drafted
        # An erasure takes the key's row, so the row alone says whether the record may be written.
        entry = replace(drafted.entry, began=None) if isinstance(drafted, Draft) else None
        end = ended(runtime, journal, usage, evaluation) if row.holdout else None
        if not await self._store.swap_run(
            self._access, replace(row, version=row.version + 1, state=None), entry, end
        ):
            return None
        if not isinstance(drafted, Draft):
            return drafted
        await index_soon(runtime, self._access, drafted.entry.record, journal.embedded)
        await credit_soon(runtime, self._access, drafted.entry.record.id)
        return committed(drafted.entry, drafted.reflection_fault)

    async def _finalized(self, row: KeyedRun) -> Finalization:
        known = await finalize_stored(self._runtime, self._access, row.run_id)
        if known.id or known.reason:
            return known
        return replace(known, reason="the key's run has ended, and has no record")

    async def _withdrawn(self, row: KeyedRun, known: Finalization, check: str) -> Finalization:
        if row.holdout:
            await self._store.trials.refute(self._access, row.run_id)
        if known.failed:  # A record that no signature vouches for is withdrawn like any other.
            id = experience_id(row.run_id, self._access.scope)
            if noted := (await self._store.get(self._access, [id])).get(id):
                known = replace(known, id=id, status=noted.record.status)
        if known.id is None or known.status in ("Quarantined", "Revoked"):
            return known
        reason = f"The run was settled as failed by the check {check}."
        revoked = await Lifecycle(self._runtime, self._access).revoke(known.id, reason=reason, copies=False)
        now = await self._store.get(self._access, [known.id])
        if known.id not in now:
            return _UNKNOWN_KEY
        record = now[known.id].record
        if revoked.outcome == "Committed":
            known = replace(known, outcome=FinalizeOutcome.REVOKED, reason=None)
        return replace(known, status=record.status, revision=record.revision)
