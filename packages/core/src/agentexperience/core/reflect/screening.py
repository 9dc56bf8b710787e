"""What every reflection passes before it is stored, whoever wrote it."""

from enum import StrEnum
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.capture.sanitize import exceeds
from agentexperience.core.record.ids import reflection_id
from agentexperience.core.record.runs import CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Reflection
from agentexperience.core.record.visible import visible
from agentexperience.core.text import is_blank
from agentexperience.core.verify.evaluate import RULE_VERSION

MAX_PROSE = 4000
MAX_ITEM = 1000
MAX_ITEMS = 32
MAX_PRODUCER = 200
PROSE_FIELDS = (
    "lesson",
    "successful_approaches",
    "failed_approaches",
    "preconditions",
    "warnings",
    "reuse_guidance",
)


class Refusal(StrEnum):
    """Why a reflection was not stored, which leaves its record quarantined."""

    MISMATCHED = "Mismatched"
    """It names another run, time, verdict or evidence than it was asked about."""
    OVER_LIMIT = "OverLimit"
    MISSING_LESSON = "MissingLesson"
    MISSING_PRODUCER = "MissingProducer"
    MISSING_FIELD = "MissingField"
    UNREADABLE = "Unreadable"
    SANITIZER_FAILED = "SanitizerFailed"
    SANITIZER_TIMED_OUT = "SanitizerTimedOut"
    UNSAFE_CONTENT = "UnsafeContent"
    UNDEFINED_AUTHORSHIP = "UndefinedAuthorship"


def evidence_ids(evaluation: Evaluation) -> tuple[UUID, ...]:
    """Return the IDs that a reflection must cite: each once, in order."""
    return tuple({item.evidence_id.int: item.evidence_id for item in evaluation.outcome.evidence}.values())


def screen(
    reflection: Reflection, run: CapturedRun, evaluation: Evaluation, at: Instant
) -> Reflection | Refusal:
    """Remove what a reader could not see. A reflection over a limit is refused, never cut."""
    if not isinstance(reflection, Reflection):
        return Refusal.UNREADABLE
    if not isinstance(reflection.evidence_ids, (tuple, list)):
        return Refusal.MISSING_FIELD
    if not _answers(reflection, run, evaluation, at):
        return Refusal.MISMATCHED
    if reflection.authorship not in ("Deterministic", "Model"):
        return Refusal.UNDEFINED_AUTHORSHIP
    try:
        lesson = _cleaned(reflection.lesson, MAX_PROSE)
        producer = _cleaned(reflection.producer, MAX_PRODUCER)
        if lesson is None:
            return Refusal.MISSING_LESSON
        if producer is None:
            return Refusal.MISSING_PRODUCER
        return replace(
            reflection,
            lesson=lesson,
            producer=producer,
            successful_approaches=_items(reflection.successful_approaches),
            failed_approaches=_items(reflection.failed_approaches),
            preconditions=_items(reflection.preconditions),
            warnings=_items(reflection.warnings),
            reuse_guidance=_cleaned(reflection.reuse_guidance, MAX_PROSE),
            evidence_ids=tuple(reflection.evidence_ids),
        )
    except _Refused as refused:
        return Refusal(refused.args[0])


class _Refused(Exception):
    pass


def _answers(reflection: Reflection, run: CapturedRun, evaluation: Evaluation, at: Instant) -> bool:
    return (
        reflection.experience_run_id == run.id
        and reflection.reflection_id == reflection_id(run.id)
        and isinstance(reflection.created_at, Instant)
        and reflection.created_at == at.truncated()
        and reflection.verification_status == evaluation.outcome.status
        and reflection.completion_score == evaluation.completion_score
        and reflection.verification_rule_version == RULE_VERSION
        and tuple(reflection.evidence_ids) == evidence_ids(evaluation)
    )


def _cleaned(text: object, limit: int) -> str | None:
    """Return the visible text, or None if that is blank."""
    if text is None:
        return None
    if not isinstance(text, str):
        raise _Refused(Refusal.UNREADABLE)
    shown = visible(text, deleting=True)
    if is_blank(shown):
        return None
    if exceeds(shown, limit):
        raise _Refused(Refusal.OVER_LIMIT)
    return shown


def _items(items: object) -> tuple[str, ...]:
    if not isinstance(items, (tuple, list)):
        raise _Refused(Refusal.MISSING_FIELD if items is None else Refusal.UNREADABLE)
    kept = [text for item in items if (text := _cleaned(item, MAX_ITEM)) is not None]
    if len(kept) > MAX_ITEMS:
        raise _Refused(Refusal.OVER_LIMIT)
    return tuple(kept)
