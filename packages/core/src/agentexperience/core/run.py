"""One run of an agent on one task: it is given lessons, records its calls, and leaves a record."""

from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Self
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.benefit.assign import require_provider_key
from agentexperience.core.block.frame import without_blocks
from agentexperience.core.capture.prepare import OpenCall
from agentexperience.core.capture.schemas import from_function
from agentexperience.core.capture.wrap import recorded
from agentexperience.core.flows.recalling.request import Recalled, Request
from agentexperience.core.flows.recalling.thread import Thread
from agentexperience.core.flows.running.conclusion import Conclusion
from agentexperience.core.flows.running.deliver import deliver
from agentexperience.core.flows.running.hints import hint
from agentexperience.core.flows.running.holdout import provider_arm
from agentexperience.core.flows.running.journal import Journal, Paused
from agentexperience.core.flows.running.keyed import Keyed
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.storing.finalize import Finalization, FinalizeOutcome
from agentexperience.core.observer import current, observe
from agentexperience.core.ports import Access
from agentexperience.core.record import codec
from agentexperience.core.record.runs import Call, Ending
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.trials import Arm
from agentexperience.core.verify.verifiers import AnyVerifier, stated

_MOST_TOKENS = 10**12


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
        self._recall = recall
        self._conclusion = Conclusion(runtime, access, journal, verify)
        self._started = self._join_failed = False
        self.recalled: Recalled | None = None
        """What the look-up found, once it has been made."""

    @property
    def finalization(self) -> Finalization | None:
        """What became of the run, once it has ended."""
        return self._conclusion.outcome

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
    def shown(self) -> tuple[UUID, ...]:
        """The records that the run has been given, in its block or as hints."""
        return tuple(each.experience_id for each in self._journal.exposures)

    @property
    def calls(self) -> tuple[Call, ...]:
        """The calls recorded so far, redacted."""
        return self._journal.recorder.calls(self._runtime.now())

    @property
    def tokens(self) -> int | None:
        """The sum of `add_usage`, or None if there was none."""
        return self._journal.tokens

    @property
    def arm(self) -> Arm | None:
        """The run's arm of the holdout, once it has been due a lesson."""
        return self._journal.arm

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

    async def start(self, task: str | None = None, *, thread: dict[str, Any] | None = None) -> None:
        """Look for lessons, once. `task` replaces the request that the run was made with.

        Where earlier blocks stay in the model's context, pass the conversation's own dict as `thread`.
        """
        journal, runtime = self._journal, self._runtime
        if task is not None:
            journal.task = without_blocks(task)
        if self._started:
            return
        self._started = True
        if thread is not None:
            journal.thread = Thread(runtime, self._access, thread)
            self._recall = self._recall and replace(self._recall, thread=journal.thread)
        with observe("capture.start_run", run_id=journal.id) as operation:
            if joined := await self.join():
                operation.ended(
                    "Continued" if journal.resumed or journal.earlier else "Started", run_id=journal.id
                )
        if not joined:  # Without its opening and its arm, the run gets no lessons.
            return
        if self._recall is not None and not journal.resumed:
            self.recalled = await deliver(runtime, self._access, journal, self._recall)

    async def join(self) -> bool:
        """Read a keyed run's earlier turns and its ID, once, and say whether that worked. `start` does it."""
        journal, runtime = self._journal, self._runtime
        if journal.key is not None and not journal.joined and not self._join_failed:
            try:
                await runtime.tasks.within(
                    runtime.settings.timeouts.join, Keyed(runtime, self._access).join(journal)
                )
            except Exception as error:
                self._join_failed = True
                current("capture.start_run").survived(error)
                journal.report(runtime, "join", "Failed", failed=True, reason=cause(error))
        return not self._join_failed

    async def hint(self) -> str:
        """Return an earlier run's fix for a failure since the last look, as a user message; or else ""."""
        journal = self._journal
        text = await hint(self._runtime, self._access, journal, self._recall)
        if text and journal.thread is not None:
            return journal.thread.hinted(journal.exposures[-1].experience_id, text)
        return text

    def declare(self, *tools: ToolSpec, complete: bool = False) -> None:
        """Name the tools, arguments and closed sets that a `safe` lesson may show.

        With `complete` these are all the agent's tools, so a lesson that needs another one is left out.
        """
        if (recall := self._recall) is not None and (complete or recall.tools is not None):
            known = frozenset() if complete else recall.tools or frozenset()
            self._recall = replace(recall, tools=known | {tool.name for tool in tools})
        self._journal.tools.update((tool.name, tool) for tool in tools)

    def set_model(self, name: str | None) -> None:
        self._journal.model = name

    def add_usage(self, tokens: int) -> None:
        """Count tokens that the run has spent, for the holdout's comparison."""
        journal = self._journal
        total = (journal.tokens or 0) + tokens if type(tokens) is int and tokens >= 0 else None
        if total is None or total > _MOST_TOKENS:
            reason = f"tokens must be whole numbers from 0 that add up to at most {_MOST_TOKENS:,}"
            journal.report(self._runtime, "capture", "Adjusted", failed=True, reason=reason)
        else:
            journal.tokens = total

    def provider_arm(self, key: str) -> Arm | None:
        """Enter the run in the holdout of another source of context, which has something to add to it.

        None means that the run is not measured: there is no holdout, or a keyed run has not joined.
        """
        return provider_arm(self._runtime, self._access, self._journal, require_provider_key(key))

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

    def tool[Function: Callable[..., Any]](self, function: Function, *, name: str | None = None) -> Function:
        """Wrap a sync or async function to record its calls. Its annotations give the closed sets."""
        spec = from_function(function, name)
        self.declare(spec)
        return recorded(function, lambda arguments: self.begin_call(spec.name, arguments))

    def next_attempt(self, error: str | BaseException | None = None) -> None:
        """End the current attempt, as failed if `error` is given. Later calls belong to a new one."""
        self._journal.attempt_errors.append(self._journal.recorder.text(error))

    def verdict(self, passed: bool, check: str = "host") -> None:
        """State the outcome yourself, in place of the run's verifier."""
        self._conclusion.verify = stated(passed, check)

    def delivered(self) -> None:
        """Say that the thread holds this run's block, however the invocation ends."""
        self._journal.leave_thread(Ending.COMPLETED)

    def pause(self) -> dict[str, Any]:
        """Return the run so far as redacted JSON values, for `resume` in any process."""
        self.delivered()
        self._journal.suspended = True
        state: dict[str, Any] = codec.to_builtins(self._journal.paused(self._runtime.now()))
        return state

    async def suspend(self) -> dict[str, Any]:
        """Do as `pause` does. A keyed run first stores what it has done so far, and is not judged."""
        state = self.pause()
        if self._journal.key is not None:
            self._conclusion.verify = None
            if (await self.finish()).outcome is FinalizeOutcome.OPEN:
                return state | {"task": None, "calls": [], "attempt_errors": [], "tokens": None}
            state["task"] = self._journal.task and self._journal.recorder.request(self._journal.task)
        return state

    def resume(self, state: Mapping[str, Any]) -> None:
        """Continue a paused run, which keeps its request, its calls and its block."""
        try:
            self._journal.resume(codec.convert(state, Paused))
            self._journal.resumed = True
        except Exception as error:
            self._journal.report(self._runtime, "resume", "Failed", failed=True, reason=cause(error))

    async def finish(
        self,
        ending: Ending = Ending.COMPLETED,
        *,
        result: object = None,
        error: BaseException | str | None = None,
    ) -> Finalization:
        """End the run, verify it and store its record. Calling it again retries one that failed."""
        return await self._conclusion.reach(ending, result, error)
