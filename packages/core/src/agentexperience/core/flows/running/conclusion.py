"""The end of an invocation: its verdict and its record, within the time limit, and safe to retry."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from agentexperience.core.errors import UsageError
from agentexperience.core.flows.running.holdout import record_end
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.running.keyed import Keyed
from agentexperience.core.flows.running.reuse import credit, credit_soon
from agentexperience.core.flows.running.turns import turn_of
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.storing.finalize import (
    Draft,
    Finalization,
    FinalizeOutcome,
    Stage,
    commit,
    draft,
    model_asked,
)
from agentexperience.core.flows.storing.index import index_new, index_soon
from agentexperience.core.observer import Operation, observe, observe_each
from agentexperience.core.ports import Access
from agentexperience.core.record.open_runs import Turns
from agentexperience.core.record.runs import Ending, Evaluation, FinishedRun
from agentexperience.core.verify.verifiers import AnyVerifier, judge


class Conclusion:
    def __init__(
        self, runtime: Runtime, access: Access, journal: Journal, verify: AnyVerifier | None
    ) -> None:
        self._runtime, self._access, self._journal = runtime, access, journal
        self._end: tuple[Ending, object, object] | None = None
        self._finished: FinishedRun | None = None
        self._drafted: Draft | None = None
        self._turn: Turns | None = None
        self._stage = Stage.LOAD
        self._task: asyncio.Task[Finalization] | None = None
        self._released = asyncio.Event()
        self._stored_late: Finalization | None = None
        self._hosts_own = False
        self._counted = False
        self.verify = verify
        self.outcome: Finalization | None = None

    async def reach(self, ending: Ending, result: object, error: object) -> Finalization:
        """Only the first ending counts. A later call retries a write that failed."""
        if self._hosts_own:  # Writing it again would store a run whose transaction was rolled back.
            return self.outcome or Finalization(FinalizeOutcome.FAILED, Stage.CREATE_RECORD)
        if self._stored_late:
            return self._stored_late
        self._end = self._end or (ending, result, error)
        self._journal.leave_thread(self._end[0])
        lost = self.outcome is None or self.outcome.outcome in _RETRYABLE
        if self._task is None or (self._task.done() and lost and (self._drafted or self._turn)):
            released = self._released = asyncio.Event()
            self._task = self._runtime.tasks.spawn(self._conclude())
            self._task.add_done_callback(lambda _: released.set())
        # The task is not awaited itself: the caller's cancellation must not cost the record.
        await self._released.wait()
        return self._task.result() if self._task.done() else self.outcome or _PENDING

    async def again(self) -> Finalization:
        if self._end is None:
            return Finalization(FinalizeOutcome.RUN_NOT_FINISHED, Stage.LOAD)
        self._hosts_own = False
        outcome = await self.reach(*self._end)
        if self._task is None or outcome is not _PENDING:
            return outcome
        await asyncio.wait([task := self._task])
        return task.result()

    @staticmethod
    async def together(runtime: Runtime, access: Access, all: Sequence[Conclusion]) -> list[Finalization]:
        """End the runs and store them in one transaction, raising if the store fails."""
        if any(each._access != replace(access, transaction=None) for each in all):
            raise UsageError("runs that are finalized together must come from the same acting_as()")
        if any(each._journal.key is not None for each in all):
            raise UsageError(
                "a keyed run is finalized by its verifier or by settle(), in a transaction of its own"
            )
        facts = ({"run_id": each._journal.id, "stage": Stage.LOAD} for each in all)
        with observe_each("finalize", facts) as operations:
            return await Conclusion._together(runtime, access, all, operations)

    @staticmethod
    async def _together(
        runtime: Runtime, access: Access, all: Sequence[Conclusion], operations: Sequence[Operation]
    ) -> list[Finalization]:
        drafts = []
        for each, operation in zip(all, operations, strict=True):
            with operation.resumed():
                drafts.append(await each._draft())
            operation.note(stage=Stage.CREATE_RECORD)
        ready = [each for each in drafts if isinstance(each, Draft)]
        for each in all:
            each._hosts_own = access.transaction is not None
        written = iter(await commit(runtime, access, ready) if ready else ())
        outcomes = [next(written) if isinstance(each, Draft) else each for each in drafts]
        for each, outcome, operation in zip(all, outcomes, operations, strict=True):
            with operation.resumed():
                each._settle(outcome)
        if runtime.vectors is not None:
            new = {each.id for each in outcomes if each.outcome is FinalizeOutcome.VALIDATED}
            await index_new(runtime, access, [d.entry.record for d in ready if d.entry.record.id in new], {})
        if access.transaction is None:
            for outcome, operation in zip(outcomes, operations, strict=True):
                if outcome.id:
                    with operation.resumed():
                        await credit(runtime, access, outcome.id)
            if waiting := [task for each in all for task in each._journal.bookkeeping if not task.done()]:
                await asyncio.wait(waiting)
        return outcomes

    async def _conclude(self) -> Finalization:
        journal, loop = self._journal, asyncio.get_running_loop()
        deadline = loop.time() + self._runtime.settings.timeouts.finalize
        with observe("finalize", run_id=journal.id, stage=self._stage):
            outcome = await self._finalize()
        # A script may never close its memory, so these get what is left of the time.
        if waiting := [task for task in journal.bookkeeping if not task.done()]:
            await asyncio.wait(waiting, timeout=max(deadline - loop.time(), 0))
        return outcome

    async def _finalize(self) -> Finalization:
        runtime, journal = self._runtime, self._journal
        seconds = runtime.settings.timeouts.finalize
        loop = asyncio.get_running_loop()
        asked: asyncio.Future[None] = loop.create_future()
        model_asked.set(asked)
        work = loop.create_task(self._store() if journal.key is None else self._add())
        try:
            # A keyed run's next invocation should find this one stored, so it waits as long as it may.
            awaited: list[asyncio.Future[Any]] = [work, asked] if journal.key is None else [work]
            await asyncio.wait(awaited, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if asked.done() and not work.done():
                self.outcome = _PENDING
                self._released.set()
                seconds += runtime.settings.timeouts.model_reflect
                await asyncio.wait([work], timeout=seconds)
            if not work.done() and (self._drafted or self._turn) and not runtime.late.full:
                journal.late_since = journal.late_since or runtime.now()
                runtime.late.add(runtime.tasks.spawn(self._see_out(work)), (self._access.scope, journal.key))
                raise TimeoutError
            outcome = await runtime.tasks.finish(work, 0)
        except TimeoutError:
            lost = FinalizeOutcome.UNKNOWN if self._drafted or self._turn else FinalizeOutcome.FAILED
            outcome = Finalization(lost, self._stage, reason=f"no answer within {seconds:g} s")
        except Exception as fault:
            outcome = Finalization(FinalizeOutcome.FAILED, self._stage, reason=cause(fault))
        except asyncio.CancelledError:
            runtime.tasks.abandon(work)
            self._settle(
                Finalization(FinalizeOutcome.UNKNOWN, self._stage, reason="the event loop stopped first")
            )
            raise
        self._count(None)
        self._settle(outcome)
        await self._follow_up(outcome)
        return outcome

    async def _see_out(self, work: asyncio.Task[Finalization]) -> None:
        """Let a write that was reported as unknown go on, and report it again if it gets an answer."""
        runtime = self._runtime
        try:
            outcome = await runtime.tasks.finish(work, runtime.settings.timeouts.late)
        except TimeoutError:
            return
        except Exception as fault:
            outcome = Finalization(FinalizeOutcome.FAILED, self._stage, reason=cause(fault))
        if outcome.outcome not in _RETRYABLE:
            self._stored_late = outcome
        with observe("finalize", run_id=self._journal.id, stage=self._stage):
            self._settle(outcome)
            await self._follow_up(outcome)

    async def _follow_up(self, outcome: Finalization) -> None:
        if self._drafted and outcome.outcome is FinalizeOutcome.VALIDATED:
            await index_soon(self._runtime, self._access, self._drafted.entry.record, self._journal.embedded)
        if self._drafted and outcome.id:
            await credit_soon(self._runtime, self._access, outcome.id)

    async def _store(self) -> Finalization:
        drafted = await self._draft()
        if isinstance(drafted, Finalization):
            return drafted
        self._stage = Stage.CREATE_RECORD
        return (await commit(self._runtime, self._access, [drafted]))[0]

    async def _add(self) -> Finalization:
        assert self._end is not None
        ending, result, error = self._end
        keyed = Keyed(self._runtime, self._access)
        if self._turn is None:
            self._turn = await turn_of(self._runtime, self._journal, result)
            self._report_changes()
        self._stage = Stage.CREATE_RECORD
        return await keyed.add(self._journal, self._turn, self.verify, ending, error)

    async def _draft(self) -> Draft | Finalization:
        if self._drafted is not None:
            return self._drafted
        runtime, journal = self._runtime, self._journal
        self._end = self._end or (Ending.COMPLETED, None, None)
        journal.leave_thread(self._end[0])
        try:
            at = runtime.now().truncated()
            finished = self._finished = self._finished or journal.finished(at, *self._end)
            self._report_changes()
            self._stage = Stage.EVALUATE
            policy = runtime.settings.verify
            evaluation = await judge(self.verify, finished, at=at, policy=policy) if self.verify else None
            self._count(evaluation)
            if evaluation is None:
                return Finalization(FinalizeOutcome.NO_VERDICT, self._stage)
            self._stage = Stage.LOAD
            judged = await journal.judged(runtime, finished, evaluation, at)
            self._stage = Stage.REFLECT
            drafted = await draft(runtime, self._access, judged)
        except Exception as fault:
            self._count(None)
            return Finalization(FinalizeOutcome.FAILED, self._stage, reason=cause(fault))
        if isinstance(drafted, Draft):
            self._drafted = drafted
        return drafted

    def _count(self, evaluation: Evaluation | None) -> None:
        """Give the holdout the run's outcome. A keyed run's is written when its key is closed."""
        if self._journal.key is None and (evaluation is not None or not self._counted):
            self._counted = True
            record_end(self._runtime, self._access, self._journal, evaluation)

    def _report_changes(self) -> None:
        for change in self._journal.recorder.changes:
            self._journal.report(self._runtime, "capture", "Adjusted", reason=change)

    def _settle(self, outcome: Finalization) -> None:
        self.outcome = self._stored_late or outcome
        self._journal.report(
            self._runtime,
            "finalize",
            outcome.outcome,
            failed=outcome.failed,
            stage=outcome.stage,
            reason=outcome.reason,
            experience_ids=(outcome.id,) if outcome.id else (),
        )


_PENDING = Finalization(FinalizeOutcome.PENDING, Stage.REFLECT)
_RETRYABLE = (FinalizeOutcome.FAILED, FinalizeOutcome.UNKNOWN)
