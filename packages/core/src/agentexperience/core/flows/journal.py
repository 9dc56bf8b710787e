"""What one run has done so far, and the steps that turn it into a judged, captured run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.capture.environment import environment
from agentexperience.core.capture.exact import capture
from agentexperience.core.capture.prepare import Recorder
from agentexperience.core.capture.trim import keep, to_attempts
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.finalize import Judged
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.sanitize import rewritten, sanitized
from agentexperience.core.identity import Identity
from agentexperience.core.record.runs import Call, CapturedRun, Ending, Evaluation, FinishedRun
from agentexperience.core.record.time import Instant
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.values import Exposure, Provenance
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

    def request(self) -> str | None:
        """Return the request, less every secret that has been seen so far."""
        return None if self.task is None else self.recorder.request(self.task)

    def paused(self, at: Instant) -> Paused:
        return Paused(
            id=self.id,
            task=self.request(),
            calls=self.recorder.calls(at),
            started_at=self.started_at,
            attempt_errors=tuple(map(self.recorder.text, self.attempt_errors)),
            exposures=tuple(self.exposures),
            block=self.block,
        )

    def resume(self, paused: Paused) -> None:
        self.id, self.started_at, self.block = paused.id, paused.started_at, paused.block
        self.task = paused.task or self.task
        self.attempt_errors = list(paused.attempt_errors)
        self.exposures = list(paused.exposures)
        self.recorder.extend(paused.calls)

    def finished(self, at: Instant, ending: Ending, result: object, error: object) -> FinishedRun:
        # Each of these texts may reveal a secret that another one, or a call, repeats.
        self.request()
        self.recorder.text(error)
        answer, fault = self.recorder.text(result), self.recorder.text(error)
        return FinishedRun(
            id=self.id,
            task_id=self.task_id,
            task=self.request(),
            calls=self.recorder.calls(at),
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
        notice: Callable[[str], None],
    ) -> Judged:
        """Cut the run down to what a record keeps, and pass it through the contract's capture rules."""
        settings = runtime.settings
        run = replace(run, calls=keep(run.calls, settings.kept_calls or len(run.calls)))
        errors = tuple(map(self.recorder.text, self.attempt_errors))
        evaluation = rewritten(evaluation, self.recorder.text)
        if runtime.sanitizer is not None:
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
            notice(refusal)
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
