"""A recall with the reason for each of its decisions."""

from collections import Counter
from uuid import UUID

import msgspec
from msgspec.structs import asdict

from agentexperience.core.flows.recalling.request import Lesson, Recalled, RecallOutcome
from agentexperience.core.recall.explain import why_chosen, why_nothing, why_omitted, why_text_alone

_NEAR_MISSES = 10


class ChosenLesson(Lesson, frozen=True, kw_only=True):
    why: str
    """It completes "Chosen because …"."""


class NearMiss(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    reason: str
    relevance: float | None
    why: str
    """It completes "Left out because …"."""


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Only `block` is neutralized: whoever shows the other text must escape it."""

    outcome: RecallOutcome
    reason: str | None
    """Why it did not complete."""
    block: str
    bar: float
    lessons: tuple[ChosenLesson, ...]
    near_misses: tuple[NearMiss, ...]
    """The ten closest of the records that were left out."""
    left_out: dict[str, int]
    """How many were left out for each reason, the commonest first."""
    remarks: tuple[str, ...]
    """Sentences on the search as a whole."""


def explained(found: Recalled, min_relevance: float) -> Explanation:
    remarks = []
    if found.outcome is RecallOutcome.COMPLETED and not found.lessons and not found.omitted:
        remarks.append(why_nothing(found.fallback))
    if found.fallback:
        remarks.append(f"Matched by words alone, because {why_text_alone(found.fallback)}.")
    closest = sorted(found.omitted, key=lambda omission: -(omission.relevance or 0))[:_NEAR_MISSES]
    return Explanation(
        outcome=found.outcome,
        reason=found.reason,
        block=found.block,
        bar=found.bar,
        lessons=tuple(
            ChosenLesson(
                **asdict(each),
                why=why_chosen(each.components[0].value, found.bar, each.shared_terms, each.cosine),
            )
            for each in found.lessons
        ),
        near_misses=tuple(
            NearMiss(
                id=each.id,
                reason=each.reason,
                relevance=each.relevance,
                why=why_omitted(each, found.bar, min_relevance),
            )
            for each in closest
        ),
        left_out=dict(Counter(each.reason for each in found.omitted).most_common()),
        remarks=tuple(remarks),
    )
