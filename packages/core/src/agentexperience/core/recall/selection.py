"""Choosing the few lessons worth showing from a search's candidates, or none."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Literal
from uuid import UUID

import msgspec

from agentexperience.core.block.ranked import Component
from agentexperience.core.errors import UsageError
from agentexperience.core.recall.ranking import score
from agentexperience.core.recall.steering import HARMFUL, Steering, lifted
from agentexperience.core.record.index import Candidate

type Scored = tuple[float, Candidate]
"""A candidate, after its relevance."""


class SelectionPolicy(msgspec.Struct, frozen=True, kw_only=True):
    min_relevance: float = 0.24
    """A weaker match is no lesson, even if nothing better is stored."""
    share_of_best: float = 0.86
    """A match below this share of the best one's relevance is left out."""
    near_equal: float = 0.93
    """Matches within this share of each other are ordered by score; otherwise the closer one leads."""
    fold: bool = True
    """Show lessons with the same steps as one entry."""
    prefer_fixes: bool = True
    drop_mostly_failed: bool = True
    merge: Literal["fused", "higher"] = "fused"
    """How text and vectors are joined. "higher" is the contract's way."""
    min_vector_relevance: float | None = None
    """With "higher", the floor for a vector's match."""
    candidates: int = 28

    def __post_init__(self) -> None:
        if not all(0 <= share <= 1 for share in (self.min_relevance, self.share_of_best, self.near_equal)):
            raise UsageError("min_relevance, share_of_best and near_equal must be from 0 to 1")
        if not 1 <= self.candidates <= 199:
            raise UsageError("candidates must be from 1 to 199")


class Omission(msgspec.Struct, frozen=True):
    """A record that was found and not shown."""

    id: UUID
    reason: str
    detail: str | None = None
    relevance: float | None = None


class Choice(msgspec.Struct, frozen=True):
    candidate: Candidate
    score: float
    components: tuple[Component, ...]


class Selection(msgspec.Struct, frozen=True):
    chosen: list[Choice]
    omitted: list[Omission]
    bar: float
    """The relevance that a lesson had to reach."""


def select(
    scored: Iterable[Scored],
    *,
    limit: int,
    excluded: Callable[[Candidate], str | None],
    rank: Callable[[Candidate, float], tuple[Component, ...]],
    policy: SelectionPolicy,
    delivered: Callable[[Candidate], bool] | None = None,
    steering: Steering | None = None,
    window: int | None = None,
) -> Selection:
    """Drop what is ineligible or weak, fold equal lessons, and order the rest.

    What is `delivered` takes no slot but still sets the bar, or each turn would bring weaker matches.
    What `steering` finds harmful does neither. Past the first `window`, lessons only fill its places.
    """
    omitted: list[Omission] = []
    strong: list[Scored] = []
    bar, steered = policy.min_relevance, False
    for relevance, candidate in sorted(scored, key=itemgetter(0), reverse=True):
        if not relevance:
            break
        if relevance < bar:
            reason: str | None = "WeakMatch"
        elif policy.drop_mostly_failed and candidate.failed_runs > candidate.verified_runs:
            reason = "MostlyFailed"
        else:
            reason = excluded(candidate)
        if reason:
            omitted.append(Omission(candidate.id, reason, None, relevance))
            continue
        if steering is not None:
            if steering.harm(candidate):
                strong.append((relevance, candidate))
                steered = True
                continue
            steered = steered or steering.helps(candidate)
        bar = max(bar, relevance * policy.share_of_best)
        if delivered is not None and delivered(candidate):
            omitted.append(Omission(candidate.id, "AlreadyDelivered", None, relevance))
        else:
            strong.append((relevance, candidate))

    best, rest = _best(strong, len(strong) if steered else limit, rank, policy, omitted)
    if steering is not None and steered:
        harms = {candidate.id: why for _, candidate in strong if (why := steering.harm(candidate))}
        omitted = [
            Omission(each.id, HARMFUL, harms[each.id], each.relevance) if each.id in harms else each
            for each in omitted
        ]
        return Selection(_steered(best, limit, window, steering, policy.near_equal, omitted), omitted, bar)
    omitted += (Omission(candidate.id, "OverRecordLimit", None, relevance) for relevance, candidate in rest)
    return Selection([choice for _, choice in best], omitted, bar)


def _best(
    strong: list[Scored],
    limit: int,
    rank: Callable[[Candidate, float], tuple[Component, ...]],
    policy: SelectionPolicy,
    omitted: list[Omission],
) -> tuple[list[tuple[float, Choice]], list[Scored]]:
    """Return the first `limit` in order, and the rest. Their copies are added to `omitted`."""
    chosen: list[tuple[float, Choice]] = []
    # The candidates that are about as relevant as the best one not yet chosen.
    near: list[tuple[bool, float, int, float, Choice]] = []
    strong = strong[::-1]
    while len(chosen) < limit and (near or strong):
        closest = max([each[3] for each in near] or [strong[-1][0]])
        while strong and strong[-1][0] >= closest * policy.near_equal:
            relevance, candidate = strong.pop()
            parts = rank(candidate, relevance)
            choice = Choice(candidate, score(parts), parts)
            lacks_fix = policy.prefer_fixes and not candidate.has_fix
            near.append((lacks_fix, -choice.score, candidate.id.int, relevance, choice))
        near.sort()
        chosen.append(near.pop(0)[3:])
        if policy.fold:
            lesson = chosen[-1][1].candidate.lesson
            rest = [*((each[3], each[4].candidate) for each in near), *strong]
            if copies := [Omission(c.id, "SameLesson", None, r) for r, c in rest if c.lesson == lesson]:
                omitted += copies
                near = [each for each in near if each[4].candidate.lesson != lesson]
                strong = [each for each in strong if each[1].lesson != lesson]
    return chosen, [*((each[3], each[4].candidate) for each in near), *reversed(strong)]


def _steered(
    ranked: list[tuple[float, Choice]],
    limit: int,
    window: int | None,
    steering: Steering,
    near_equal: float,
    omitted: list[Omission],
) -> list[Choice]:
    """Walk the whole ranking with helpful lessons first. Those that are left out are added to `omitted`."""
    chosen: list[Choice] = []
    scored = [(relevance, choice.candidate) for relevance, choice in ranked]
    for index, place in enumerate(lifted(scored, steering, near_equal, window)):
        relevance, choice = ranked[place]
        if detail := steering.harm(choice.candidate):
            reason = HARMFUL
        elif len(chosen) < limit:
            chosen.append(choice)
            continue
        else:
            reason = "OverRecordLimit"
            detail = f"Ranked {index + 1} of {len(ranked)}, beyond the limit of {limit} records."
        if window is None or index < window:
            omitted.append(Omission(choice.candidate.id, reason, detail, relevance))
    return chosen
