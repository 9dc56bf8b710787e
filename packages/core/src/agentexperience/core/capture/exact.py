"""The contract's capture rules: what a run keeps of the attempts and exposures that it is given."""

from collections.abc import Sequence
from enum import StrEnum
from hashlib import sha256
from uuid import UUID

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
    STARTED = "Started"
    CONTINUED = "Continued"
    RECORDED = "Recorded"
    DUPLICATE = "DuplicateNoOp"
    CONFLICT = "Conflict"
    CAPACITY_EXCEEDED = "CapacityExceeded"
    SANITIZATION_REJECTED = "SanitizationRejected"
    RUN_NOT_FOUND = "RunNotFound"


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
    """Capture a whole run at once. Return it completed, with every outcome other than `Recorded`."""
    _require_identifiers(run)
    outcomes = []
    if exposures:
        outcome, run = _expose(run, exposures, limits)
        outcomes.append(outcome)
    recorded: dict[UUID, Attempt] = {}
    for attempt in attempts:
        earlier = recorded.get(attempt.attempt_id)
        replayed = earlier is not None and _digest(earlier) == _digest(attempt)
        with observe("capture.append_attempt", run_id=run.id, attempt_id=attempt.attempt_id) as operation:
            outcome, run = _append(run, attempt, replayed, sanitization, limits)
            operation.ended(outcome)
        outcomes.append(outcome)
        if outcome is CaptureOutcome.RECORDED:
            recorded[attempt.attempt_id] = attempt
    with observe("capture.complete_run", run_id=run.id) as operation:
        outcome, run = _complete(run, ending, ended_at, replayed=True)
        operation.ended(outcome)
    outcomes.append(outcome)
    return run, tuple([outcome for outcome in outcomes if outcome is not CaptureOutcome.RECORDED])


class CaptureLog:
    """Runs that are captured step by step, where any step may be sent twice."""

    def __init__(self, sanitization: SanitizationPolicy, limits: CaptureLimits) -> None:
        self._sanitization = sanitization
        self._limits = limits
        self._runs: dict[UUID, CapturedRun] = {}
        # Digests, because raw content holds the secrets that sanitization removed.
        self._digests: dict[tuple[UUID, UUID], bytes] = {}
        self._completions: dict[UUID, UUID] = {}

    def get(self, run_id: UUID) -> CapturedRun | None:
        return self._runs.get(run_id)

    def start(self, run: CapturedRun) -> CaptureOutcome:
        """Open a run. Starting it again overwrites nothing."""
        _require_identifiers(run)
        if run.attempts or run.provenance.exposed_to or run.ending is not None:
            raise UsageError("a run starts open, with no attempts and no exposures")
        known = self._runs.get(run.id)
        if known is None:
            self._runs[run.id] = run
            return CaptureOutcome.STARTED
        same = known.ending is None and known.task_id == run.task_id and known.scope == run.scope
        return CaptureOutcome.CONTINUED if same else CaptureOutcome.CONFLICT

    def append(self, run_id: UUID, attempt: Attempt) -> CaptureOutcome:
        """Add an attempt. One that is refused leaves its ID free."""
        if (run := self._runs.get(run_id)) is None:
            return CaptureOutcome.RUN_NOT_FOUND
        key, digest = (run_id, attempt.attempt_id), _digest(attempt)
        replayed = self._digests.get(key) == digest
        outcome, self._runs[run_id] = _append(run, attempt, replayed, self._sanitization, self._limits)
        if outcome is CaptureOutcome.RECORDED:
            self._digests[key] = digest
        return outcome

    def expose(self, run_id: UUID, exposures: Sequence[Exposure]) -> CaptureOutcome:
        """Note which records a run was shown."""
        if (run := self._runs.get(run_id)) is None:
            return CaptureOutcome.RUN_NOT_FOUND
        outcome, self._runs[run_id] = _expose(run, exposures, self._limits)
        return outcome

    def complete(self, run_id: UUID, event_id: UUID, ending: Ending, ended_at: Instant) -> CaptureOutcome:
        """Close a run, after which it takes nothing more."""
        if (run := self._runs.get(run_id)) is None:
            return CaptureOutcome.RUN_NOT_FOUND
        replayed = self._completions.setdefault(run_id, event_id) == event_id
        outcome, self._runs[run_id] = _complete(run, ending, ended_at, replayed=replayed)
        return outcome


def _require_identifiers(run: CapturedRun) -> None:
    if not run.id.int:
        raise UsageError("a run ID must not be the nil UUID")
    require_name("the task ID", run.task_id)


def _append(
    run: CapturedRun,
    attempt: Attempt,
    replayed: bool,
    sanitization: SanitizationPolicy,
    limits: CaptureLimits,
) -> tuple[CaptureOutcome, CapturedRun]:
    if run.ending is not None:
        return CaptureOutcome.CONFLICT, run
    for known in run.attempts:
        if known.attempt_id == attempt.attempt_id:
            return CaptureOutcome.DUPLICATE if replayed else CaptureOutcome.CONFLICT, run
    if len(run.attempts) >= limits.attempts:
        return CaptureOutcome.CAPACITY_EXCEEDED, run
    kept = _sanitized(attempt, len(run.attempts), sanitization, limits)
    if kept is None:
        return CaptureOutcome.SANITIZATION_REJECTED, run
    return CaptureOutcome.RECORDED, replace(run, attempts=(*run.attempts, kept))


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


def _digest(attempt: Attempt) -> bytes:
    """Hash raw content, which may be cyclic or not JSON. Member order and host numbering do not count."""
    digest = sha256()
    pending: list[object] = [astuple(replace(attempt, sequence_number=0, tool_calls=()))]
    pending += [astuple(replace(call, sequence_number=0)) for call in attempt.tool_calls]
    visited: dict[int, object] = {}
    # Each container is followed by a mark that takes it off the path, so only a true cycle is cut.
    leave = object()
    while pending:
        value = pending.pop()
        if value is leave:
            visited.popitem()
            continue
        if id(value) in visited:
            token = "cycle"
        elif isinstance(value, (dict, list, tuple)):
            visited[id(value)] = value
            pending.append(leave)
            if isinstance(value, dict):
                token = f"{{{len(value)}"
                pending += sorted(value.items(), key=lambda member: ascii(member[0]))
            else:
                token = f"[{len(value)}"
                pending += value
        else:
            token = hex(value) if type(value) is int else ascii(value)
        digest.update(token.encode() + b"\x00")
    return digest.digest()


def _expose(
    run: CapturedRun, exposures: Sequence[Exposure], limits: CaptureLimits
) -> tuple[CaptureOutcome, CapturedRun]:
    if any(not exposure.experience_id.int or exposure.revision < 0 for exposure in exposures):
        raise UsageError("an exposure needs an ID that is not nil, and a revision of 0 or more")
    if run.ending is not None:
        return CaptureOutcome.CONFLICT, run
    known = run.provenance.exposed_to
    # A UUID's integer sorts as its text does.
    lowest: dict[int, Exposure] = {}
    for exposure in (*known, *exposures):
        if exposure.revision < lowest.setdefault(exposure.experience_id.int, exposure).revision:
            lowest[exposure.experience_id.int] = exposure
    merged = tuple([lowest[key] for key in sorted(lowest)])
    if merged == known:
        return CaptureOutcome.DUPLICATE, run
    if len(merged) > limits.exposures:
        return CaptureOutcome.CAPACITY_EXCEEDED, run
    return CaptureOutcome.RECORDED, replace(run, provenance=replace(run.provenance, exposed_to=merged))


def _complete(
    run: CapturedRun, ending: Ending, ended_at: Instant, *, replayed: bool
) -> tuple[CaptureOutcome, CapturedRun]:
    if run.ending is None:
        return CaptureOutcome.RECORDED, replace(run, ending=ending, ended_at=ended_at)
    same = replayed and run.ending == ending and run.ended_at == ended_at
    return CaptureOutcome.DUPLICATE if same else CaptureOutcome.CONFLICT, run
