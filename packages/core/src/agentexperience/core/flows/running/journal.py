"""What one run has done so far, and the steps that turn it into a judged, captured run."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.capture.environment import environment
from agentexperience.core.capture.exact import capture
from agentexperience.core.capture.prepare import Recorder
from agentexperience.core.capture.trim import keep, to_attempts
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.recalling.thread import Thread
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.sanitize import rewritten, sanitized
from agentexperience.core.flows.storing.finalize import Judged
from agentexperience.core.identity import Identity
from agentexperience.core.recall.opening import OPENING_TURNS, opening
from agentexperience.core.record.runs import Call, CapturedRun, Ending, Evaluation, FinishedRun
from agentexperience.core.record.time import Instant
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.trials import Arm
from agentexperience.core.record.values import Exposure, Provenance
from agentexperience.core.record.vectors import Vector
from agentexperience.core.version import VERSION


class Paused(msgspec.Struct, frozen=True, kw_only=True):
    """A journal as plain data: prepared and redacted, so that it may be kept outside the process."""

    id: UUID
    task: str | None
    started_at: Instant
    calls: tuple[Call, ...]
    attempt_errors: tuple[str | None, ...]
    exposures: tuple[Exposure, ...]
    block: str
    marks: tuple[int, ...] = ()
    hinted: tuple[str, ...] = ()
    holdout: float = 0.0
    arm: Arm | None = None
    measured: bool = False
    tokens: int | None = None


@dataclass(kw_only=True, slots=True)
class Journal:
    id: UUID
    task_id: str
    identity: Identity
    recorder: Recorder
    started_at: Instant
    source: str
    correlation_id: str | None
    metadata: Mapping[str, str]
    task: str | None = None
    model: str | None = None
    block: str = ""
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    exposures: list[Exposure] = field(default_factory=list)
    attempt_errors: list[str | None] = field(default_factory=list)
    """How each attempt before the current one ended."""

    hinted: list[str] = field(default_factory=list)
    """The failures for which a hint has been looked up."""
    bookkeeping: list[asyncio.Task[None]] = field(default_factory=list)
    embedded: dict[str, Vector] = field(default_factory=dict)
    key: str | None = None
    joined: bool = False
    """Whether the key's row is known to have existed."""
    earlier: tuple[str, ...] = ()
    """The requests of the key's earlier invocations."""
    resumed: bool = False
    thread: Thread | None = None
    sanitized: bool = False

    holdout: float = 0.0
    """The rate when the run began."""
    arm: Arm | None = None
    measured: bool = False
    """Whether the run has been given an arm, for our lessons or for a provider."""
    tokens: int | None = None
    deadline: Instant | None = None
    """That of the key's run."""
    closed: bool = False
    """Whether the key's run had its outcome before this invocation."""
    suspended: bool = False
    late_since: Instant | None = None
    """When the agent stopped waiting for a write that is still going on."""

    def requests(self) -> list[str]:
        """Return the user's turns, less every secret that has been seen so far."""
        turns = self.earlier if self.task is None else (*self.earlier, self.task)
        return [self.recorder.request(turn) for turn in turns[:OPENING_TURNS]]

    def request(self) -> str | None:
        turns = self.requests()
        return turns[0] if len(turns) == 1 else opening(turns, self.recorder.request_units)

    def report(self, runtime: Runtime, operation: str, outcome: str, **details: Any) -> None:
        details |= {"run_id": self.id, "correlation_id": self.correlation_id}
        runtime.report(Event(operation=operation, outcome=outcome, **details))

    def leave_thread(self, ending: Ending) -> None:
        """Tell the conversation's state how this invocation ended."""
        if self.thread is not None:
            self.thread.settle(ending)

    def paused(self, at: Instant) -> Paused:
        return Paused(
            id=self.id,
            task=self.request(),
            calls=self.recorder.calls(at),
            started_at=self.started_at,
            attempt_errors=tuple(map(self.recorder.text, self.attempt_errors)),
            exposures=tuple(self.exposures),
            block=self.block,
            marks=self.recorder.marks,
            hinted=tuple(self.hinted),
            holdout=self.holdout,
            arm=self.arm,
            measured=self.measured,
            tokens=self.tokens,
        )

    def resume(self, paused: Paused) -> None:
        self.id, self.started_at, self.block = paused.id, paused.started_at, paused.block
        self.task = paused.task or (None if self.key else self.task)
        self.attempt_errors = list(paused.attempt_errors)
        self.exposures = list(paused.exposures)
        self.hinted = list(paused.hinted)
        self.holdout, self.arm, self.measured = paused.holdout, paused.arm, paused.measured
        self.tokens = paused.tokens
        self.recorder.watch_for(paused.marks)
        self.recorder.extend(paused.calls)

    def finished(self, at: Instant, ending: Ending, result: object, error: object) -> FinishedRun:
        # Each of these texts may reveal a secret that another one, or a call, repeats.
        self.request()
        self.recorder.text(error)
        answer, fault = self.recorder.text(result), self.recorder.text(error)
        calls = self.recorder.calls(at)
        for tool in {call.tool for call in calls} - self.tools.keys():
            # A catch-all's names are declared with it, and travel with a keyed run as any tool does.
            if (owner := self.recorder.outcomes.owner(tool)) and owner.tool in self.tools:
                self.tools[tool] = replace(self.tools[owner.tool], name=tool)
        return FinishedRun(
            id=self.id,
            task_id=self.task_id,
            task=self.request(),
            calls=calls,
            ending=ending,
            result=answer,
            error=fault,
        )

    async def judged(
        self,
        runtime: Runtime,
        run: FinishedRun,
        evaluation: Evaluation,
        at: Instant,
    ) -> Judged:
        """Cut the run down to what a record keeps, and pass it through the contract's capture rules."""
        settings = runtime.settings
        run = replace(run, calls=keep(run.calls, settings.kept_calls or len(run.calls)))
        errors = tuple(map(self.recorder.text, self.attempt_errors))
        evaluation = rewritten(evaluation, self.recorder.text)
        # The calls were sanitized when they were stored, and a second pass might change them.
        if runtime.sanitizer is not None and self.sanitized:
            evaluation = await sanitized(evaluation, runtime.sanitizer)
        elif runtime.sanitizer is not None:
            run, errors, evaluation = await sanitized((run, errors, evaluation), runtime.sanitizer)
        attempts = to_attempts(
            run.calls,
            started_at=self.started_at,
            ended_at=at,
            result=run.result,
            error=run.error,
            attempt_errors=dict(enumerate(errors)),
            limit=settings.limits.attempts,
        )
        opened = CapturedRun(
            id=run.id,
            task_id=run.task_id,
            task=run.task,
            scope=self.identity.scope,
            environment=environment(runtime.application_version, self.metadata, self.model),
            provenance=Provenance(
                source=self.source, source_version=VERSION, recorded_at=at, correlation_id=self.correlation_id
            ),
            started_at=self.started_at,
        )
        captured, refusals = capture(
            opened,
            attempts,
            self.exposures,
            run.ending,
            at,
            sanitization=settings.sanitization,
            limits=settings.limits,
        )
        if len(captured.attempts) < len(attempts):
            raise UsageError(f"capture refused the run: {', '.join(refusals)}")
        for refusal in refusals:
            self.report(runtime, "capture", refusal)
        # The note may show only what capture kept, so it gets the stored arguments.
        stored = (call for attempt in captured.attempts for call in attempt.tool_calls)
        calls = [
            replace(call, arguments=kept.arguments) for call, kept in zip(run.calls, stored, strict=False)
        ]
        return Judged(
            run=captured,
            evaluation=evaluation,
            calls=calls,
            tools=self.tools,
            subject=self.identity.subject,
            at=at,
        )
