"""Cosines as relevance, on a scale that holds for any embedding model.

Models disagree on what a cosine of 0.8 means. They agree far better on how much of the way a record lies
from the request's usual similarity to this scope, its background, to a perfect match.
"""

from collections.abc import Iterable, Mapping
from uuid import UUID

from agentexperience.core.recall.selection import Scored

UNRELATED = (
    "Roast the chestnuts until their shells split open",
    "Which moon of Saturn has lakes of methane?",
    "The cellist tuned her strings before the second movement",
    "Prune the apple trees late in winter",
    "Who won the sculling final at the regatta?",
    "Explain why glaciers carve rounded valleys",
    "Knit two rows and cast off the remaining stitches",
    "Translate this Latin epitaph for the museum",
)
"""Texts that stand in for a background where a scope is too small or too uniform to have one."""

_ENOUGH = 32
_STAND_INS = 4
_MOST_UNIFORM = 0.4
_FROM_VECTOR = 0.6
_CURVE = 1.6


def needs_stand_ins(background: float, sampled: int) -> bool:
    return sampled < _ENOUGH or background > _MOST_UNIFORM


def usual(background: float, sampled: int, unrelated: float | None) -> float:
    """Return the cosine that means nothing. `unrelated` is the request's mean cosine to `UNRELATED`."""
    if unrelated is None:
        return background
    if sampled < _ENOUGH:
        others = max(sampled - 1, 0)  # One of the sampled records is the match itself.
        share = others / (others + _STAND_INS)
        background = share * background + (1 - share) * unrelated
    return min(background, unrelated + _MOST_UNIFORM * (1 - unrelated))


def fused(
    overlaps: Iterable[Scored], cosines: Mapping[UUID, float], usual: float, *, partly_seen: bool
) -> list[Scored]:
    """Weigh each record's closeness with its overlap. Without a vector, or with a zero one, overlap decides.

    If the request was `partly_seen` by the model, closeness can only add.
    """
    scored = []
    for overlap, candidate in overlaps:
        relevance = overlap
        if (cosine := cosines.get(candidate.id)) and usual < 0.999:
            closeness = min(max(cosine - usual, 0) / (1 - usual), 1) ** _CURVE
            relevance = _FROM_VECTOR * closeness + (1 - _FROM_VECTOR) * overlap
        scored.append((max(relevance, overlap) if partly_seen else relevance, candidate))
    return scored
