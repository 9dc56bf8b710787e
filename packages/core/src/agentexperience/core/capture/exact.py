"""The contract's capture rules: what a run keeps of the attempts and exposures that it is given."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec
from msgspec.structs import astuple, replace

from agentexperience.core.capture.sanitize import Rejection, SanitizationPolicy, exceeds, sanitize_arguments
from agentexperience.core.errors import UsageError
from agentexperience.core.identity import require_name
from agentexperience.core.observer import observe
from agentexperience.core.record.runs import CapturedRun, Ending
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Attempt, Exposure, ToolCall
from agentexperience.core.text import prefix

TRUNCATED = "[truncated: value exceeded the configured limit]"


class CaptureOutcome(StrEnum):
    RECORDED = "Recorded"
    CAPACITY_EXCEEDED = "CapacityExceeded"
    SANITIZATION_REJECTED = "SanitizationRejected"


class CaptureLimits(msgspec.Struct, frozen=True, kw_only=True):
    """How much one run keeps."""

    attempts: int = 10
    calls: int = 50
    """In each attempt."""
    text: int = 4000
    """Of a result or an error, in UTF-16 units."""
    exposures: int = 256
    excerpt: int = 200

    def __post_init__(self) -> None:
        if min(astuple(self)) < 1:
            raise UsageError("each capture limit must be at least 1")


def capture(
    run: CapturedRun,
    attempts: Sequence[Attempt],
    exposures: Sequence[Exposure],
    ending: Ending,
    ended_at: Instant,
    *,
    sanitization: SanitizationPolicy,
    limits: CaptureLimits,
) -> tuple[CapturedRun, tuple[CaptureOutcome, ...]]:
    """Fill a run that is still empty. Return it completed, with the reason for each part left out."""
    if not run.id.int:
        raise UsageError("a run ID must not be the nil UUID")
    require_name("the task ID", run.task_id)
    outcomes = []
    exposed = _earliest(exposures)
    if len(exposed) > limits.exposures:
        outcomes.append(CaptureOutcome.CAPACITY_EXCEEDED)
        exposed = ()
    kept: list[Attempt] = []
    for attempt in attempts:
        with observe("capture.append_attempt", run_id=run.id, attempt_id=attempt.attempt_id) as operation:
            outcomes.append(_append(kept, attempt, sanitization, limits))
            operation.ended(outcomes[-1])
    with observe("capture.complete_run", run_id=run.id) as operation:
        provenance = replace(run.provenance, exposed_to=exposed)
        run = replace(run, provenance=provenance, attempts=tuple(kept), ending=ending, ended_at=ended_at)
        operation.ended(CaptureOutcome.RECORDED)
    return run, tuple(outcome for outcome in outcomes if outcome is not CaptureOutcome.RECORDED)


def _append(
    kept: list[Attempt], attempt: Attempt, sanitization: SanitizationPolicy, limits: CaptureLimits
) -> CaptureOutcome:
    if len(kept) >= limits.attempts:
        return CaptureOutcome.CAPACITY_EXCEEDED
    if (clean := _sanitized(attempt, len(kept), sanitization, limits)) is None:
        return CaptureOutcome.SANITIZATION_REJECTED
    kept.append(clean)
    return CaptureOutcome.RECORDED


def _sanitized(
    attempt: Attempt, number: int, sanitization: SanitizationPolicy, limits: CaptureLimits
) -> Attempt | None:
    # Text this short is within both limits even if every character takes two units.
    short = min(limits.text, sanitization.max_text) // 2
    calls = []
    for position, call in enumerate(attempt.tool_calls[: limits.calls]):
        arguments = sanitize_arguments(call.arguments, sanitization)
        if isinstance(arguments, Rejection):
            return None
        call = replace(call, sequence_number=position, arguments=arguments)
        if len(call.result or "") > short or len(call.error or "") > short:
            if _refused(call, sanitization):
                return None
            call = replace(call, result=_bounded(call.result, limits), error=_bounded(call.error, limits))
        excerpt = call.recipe_excerpt
        if excerpt is not None and (call.error is not None or exceeds(excerpt, limits.excerpt)):
            call = replace(call, recipe_excerpt=None)
        calls.append(call)
    if _refused(attempt, sanitization):
        return None
    return replace(
        attempt,
        sequence_number=number,
        tool_calls=tuple(calls),
        result=_bounded(attempt.result, limits),
        error=_bounded(attempt.error, limits),
    )


def _refused(step: Attempt | ToolCall, policy: SanitizationPolicy) -> bool:
    return exceeds(step.result or "", policy.max_text) or exceeds(step.error or "", policy.max_text)


def _bounded(text: str | None, limits: CaptureLimits) -> str | None:
    return prefix(TRUNCATED, limits.text) if text and exceeds(text, limits.text) else text


def _earliest(exposures: Sequence[Exposure]) -> tuple[Exposure, ...]:
    """Keep each record's lowest revision, in order of ID."""
    if any(not exposure.experience_id.int or exposure.revision < 0 for exposure in exposures):
        raise UsageError("an exposure needs an ID that is not nil, and a revision of 0 or more")
    # A UUID's integer sorts as its text does.
    ordered = sorted(exposures, key=lambda each: (each.experience_id.int, -each.revision))
    return tuple({each.experience_id: each for each in ordered}.values())
