"""One run of an agent on one task: it is given lessons, records its calls, and leaves a record."""

import asyncio
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.block.frame import without_blocks
from agentexperience.core.capture.prepare import OpenCall
from agentexperience.core.capture.schemas import from_function
from agentexperience.core.capture.wrap import Function, recorded
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.deliver import injection_event, record_injection
from agentexperience.core.flows.finalize import Draft, Finalization, FinalizeOutcome, Stage, commit, draft
from agentexperience.core.flows.index import index_new
from agentexperience.core.flows.journal import Journal, Paused
from agentexperience.core.flows.retrieve import Recalled, Request, retrieve
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.ports import Access
from agentexperience.core.record import codec
from agentexperience.core.record.runs import Ending, FinishedRun
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.values import Exposure
from agentexperience.core.record.vectors import Vector
from agentexperience.core.text import is_blank
from agentexperience.core.verify.verifiers import AnyVerifier, judge, stated

_INDEXING_GRACE = 0.05
"""A vector is usually stored in this time, and so survives a script that never closes its memory."""


class PendingCall:
    """A tool call that has begun, and so holds its place in the run."""

    __slots__ = ("_call", "_runtime")

    def __init__(self, call: OpenCall, runtime: Runtime) -> None:
        self._call, self._runtime = call, runtime

    def end(
        self, *, result: object = None, error: str | BaseException | type[BaseException] | None = None
    ) -> None:
        """Record what the tool returned, or how it failed. Of an exception only the type is kept."""
        self._call.end(self._runtime.now(), result=result, error=error)

    def discard(self) -> None:
        """Forget a call that never ran."""
        self._call.discard()


class Run:
    """Use it with `async with`, or call `start` and `finish`. No fault of memory's is raised from it."""

    def __init__(
        self,
        runtime: Runtime,
        access: Access,
        journal: Journal,
        verify: AnyVerifier | None,
        recall: Request | None,
    ) -> None:
        self._runtime, self._access, self._journal = runtime, access, journal
        self._verify, self._recall = verify, recall
        self._finished: FinishedRun | None = None
        self._drafted: Draft | None = None
        self._stage = Stage.LOAD
        self._hosts_own = False
        self._embedded: dict[str, Vector] = {}
        self._conclusion: asyncio.Task[Finalization] | None = None
        self._bookkeeping: list[asyncio.Task[None]] = []
        self.recalled: Recalled | None = None
        """What the look-up found, once it has been made."""
        self.finalization: Finalization | None = None
        """What became of the run, once it has ended."""

    @property
    def id(self) -> UUID:
        return self._journal.id

    @property
    def task(self) -> str | None:
        """The request, redacted."""
        return self._journal.request()

    @property
    def block(self) -> str:
        """The lessons for the model, to send as a user message; empty when nothing applies."""
        return self._journal.block

    @property
    def stored(self) -> Finalization | None:
        """The committed record's `id` and `status`, or None if nothing is known to be stored."""
        known = self.finalization
        return known if known and known.id and known.outcome is not FinalizeOutcome.AWAITING_COMMIT else None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            await self.finish()
        elif isinstance(error, Exception):
            await self.finish(Ending.FAILED, error=error)
        else:
            await self.finish(Ending.CANCELLED)

    async def start(self, task: str | None = None) -> None:
        """Look for lessons, once. `task` replaces the request that the run was made with."""
        journal, runtime = self._journal, self._runtime
        if task is not None:
            journal.task = without_blocks(task)
        request, self._recall = self._recall, None
        if request is None:
            return
        text = journal.request()
        if text is None or is_blank(text):
            self._report("inject", "Skipped", reason="the run has no request")
            return
        found = self.recalled = await retrieve(
            runtime, self._access, replace(request, text=text), self._embedded
        )
        runtime.report(injection_event(found, self.id))
        if found.lessons:
            journal.block = found.block
            journal.exposures += (
                Exposure(experience_id=each.id, revision=each.revision) for each in found.lessons
            )
            ids = tuple(each.id for each in found.lessons)
            self._bookkeeping.append(
                runtime.tasks.spawn(record_injection(runtime, self._access, ids, self.id))
            )

    def declare(self, *tools: ToolSpec) -> None:
        """Name the tools, arguments and closed sets that a `safe` lesson may show."""
        self._journal.tools.update((tool.name, tool) for tool in tools)

    def set_model(self, name: str | None) -> None:
        self._journal.model = name

    def begin_call(self, name: str, arguments: object = None) -> PendingCall:
        """Give a call its place before it runs, so that parallel calls keep their order."""
        journal = self._journal
        call = journal.recorder.begin(name, arguments, self._runtime.now(), len(journal.attempt_errors))
        return PendingCall(call, self._runtime)

    def record_call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        result: object = None,
        error: str | BaseException | None = None,
    ) -> None:
        """Record a call that has already run."""
        self.begin_call(name, arguments).end(result=result, error=error)

    def tool(self, function: Function, *, name: str | None = None) -> Function:
        """Wrap a sync or async function to record its calls. Its annotations give the closed sets."""
        spec = from_function(function, name)
        self.declare(spec)
        return recorded(function, lambda arguments: self.begin_call(spec.name, arguments))

    def next_attempt(self, error: str | BaseException | None = None) -> None:
        """End the current attempt, as failed if `error` is given. Later calls belong to a new one."""
        self._journal.attempt_errors.append(self._journal.recorder.text(error))

    def verdict(self, passed: bool, check: str = "host") -> None:
        """State the outcome yourself, in place of the run's verifier."""
        self._verify = stated(passed, check)

    def pause(self) -> dict[str, Any]:
        """Return the run so far as redacted JSON values, for `resume` in any process."""
        state: dict[str, Any] = codec.to_builtins(self._journal.paused(self._runtime.now()))
        return state

    def resume(self, state: Mapping[str, Any]) -> None:
        """Continue a paused run, which keeps its request, its calls and its block."""
        try:
            self._journal.resume(codec.convert(state, Paused))
            self._recall = None
        except Exception as error:
            self._report("resume", "Failed", failed=True, reason=cause(error))

    async def finish(
        self,
        ending: Ending = Ending.COMPLETED,
        *,
        result: object = None,
        error: BaseException | str | None = None,
    ) -> Finalization:
        """End the run, verify it and store its record. Calling it again retries one that failed."""
        if self._hosts_own:  # Writing it again would store a run whose transaction was rolled back.
            return self.finalization or Finalization(FinalizeOutcome.FAILED, Stage.CREATE_RECORD)
        if self._conclusion is None or (self._conclusion.done() and not self.stored and self._drafted):
            self._conclusion = self._runtime.tasks.spawn(self._conclude(ending, result, error))
        # The caller's cancellation must not cost the record.
        return await asyncio.shield(self._conclusion)

    async def _conclude(self, ending: Ending, result: object, error: object) -> Finalization:
        seconds = self._runtime.settings.timeouts.finalize
        try:
            outcome = await self._runtime.tasks.within(seconds, self._finalize(ending, result, error))
        except TimeoutError:
            lost = FinalizeOutcome.UNKNOWN if self._drafted else FinalizeOutcome.FAILED
            outcome = Finalization(lost, self._stage, reason=f"no answer within {seconds:g} s")
        except Exception as fault:
            outcome = Finalization(FinalizeOutcome.FAILED, self._stage, reason=cause(fault))
        except asyncio.CancelledError:
            self._settle(
                Finalization(FinalizeOutcome.UNKNOWN, self._stage, reason="the event loop stopped first")
            )
            raise
        self._settle(outcome)
        if (
            self._runtime.vectors is not None
            and self._drafted
            and outcome.outcome is FinalizeOutcome.VALIDATED
        ):
            indexing = index_new(self._runtime, self._access, [self._drafted.entry.record], self._embedded)
            await asyncio.wait([self._runtime.tasks.spawn(indexing)], timeout=_INDEXING_GRACE)
        # These began earlier and have the same limit, so waiting adds nothing to a stall.
        if waiting := [task for task in self._bookkeeping if not task.done()]:
            await asyncio.wait(waiting)
        return outcome

    async def _finalize(self, ending: Ending, result: object, error: object) -> Finalization:
        drafted = await self._draft(ending, result, error)
        if isinstance(drafted, Finalization):
            return drafted
        self._stage = Stage.CREATE_RECORD
        return (await commit(self._runtime, self._access, [drafted]))[0]

    async def _draft(
        self, ending: Ending = Ending.COMPLETED, result: object = None, error: object = None
    ) -> Draft | Finalization:
        if self._drafted is not None:
            return self._drafted
        runtime, journal = self._runtime, self._journal
        try:
            at = runtime.now().truncated()
            finished = self._finished = self._finished or journal.finished(at, ending, result, error)
            for change in journal.recorder.changes:
                self._report("capture", "Adjusted", reason=change)
            self._stage = Stage.EVALUATE
            policy = runtime.settings.verify
            evaluation = await judge(self._verify, finished, at=at, policy=policy) if self._verify else None
            if evaluation is None:
                return Finalization(FinalizeOutcome.NO_VERDICT, self._stage)
            self._stage = Stage.LOAD
            judged = await journal.judged(
                runtime, finished, evaluation, at, lambda outcome: self._report("capture", outcome)
            )
            self._stage = Stage.REFLECT
            drafted = await draft(runtime, self._access, judged)
        except Exception as fault:
            return Finalization(FinalizeOutcome.FAILED, self._stage, reason=cause(fault))
        if isinstance(drafted, Draft):
            self._drafted = drafted
        return drafted

    def _settle(self, outcome: Finalization) -> None:
        self.finalization = outcome
        self._report(
            "finalize",
            outcome.outcome,
            failed=outcome.failed,
            stage=outcome.stage,
            reason=outcome.reason,
            experience_ids=(outcome.id,) if outcome.id else (),
        )

    def _report(self, operation: str, outcome: str, **details: Any) -> None:
        correlation_id = self._journal.correlation_id
        self._runtime.report(
            Event(
                operation=operation, outcome=outcome, run_id=self.id, correlation_id=correlation_id, **details
            )
        )


async def finalize_again(run: Run) -> Finalization:
    """Retry a run that has ended."""
    if run._finished is None:
        return Finalization(FinalizeOutcome.RUN_NOT_FINISHED, Stage.LOAD)
    run._hosts_own = False
    return await run.finish()


async def finalize_together(runtime: Runtime, access: Access, runs: list[Run]) -> list[Finalization]:
    """End the runs and store them in one transaction, raising if the store fails."""
    if any(run._access != replace(access, transaction=None) for run in runs):
        raise UsageError("runs that are finalized together must come from the same acting_as()")
    drafts = [await run._draft() for run in runs]
    ready = [each for each in drafts if isinstance(each, Draft)]
    for run in runs:
        run._hosts_own = access.transaction is not None
    committed = iter(await commit(runtime, access, ready) if ready else ())
    outcomes = [next(committed) if isinstance(each, Draft) else each for each in drafts]
    for run, outcome in zip(runs, outcomes, strict=True):
        run._settle(outcome)
    if runtime.vectors is not None:
        new = {each.id for each in outcomes if each.outcome is FinalizeOutcome.VALIDATED}
        await index_new(
            runtime, access, [each.entry.record for each in ready if each.entry.record.id in new], {}
        )
    return outcomes
