"""How closely a stored request matches the one being asked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

from agentexperience.core.record.index import Candidate

_UNSEEN = 0.7
_PASTED = 0.2
"""The share of a long request's relevance that comes from its whole text; the rest is from what was asked."""
_PASTED_ALONE = 0.6
"""How far the whole text stands in for a question that matches less well."""


def weights(terms: Sequence[str], frequencies: Mapping[str, int], wordings: int) -> dict[str, float]:
    """Return how telling each term is. Unlike BM25's weight, it stays positive when every request has it."""
    # A term that nothing stored holds is as often a name or a typo as a sign of another subject.
    unseen = _UNSEEN * (math.log(wordings + 1) + 1) ** 2
    return {
        term: (math.log((wordings + 1) / (frequency + 1)) + 1) ** 2
        if (frequency := frequencies.get(term))
        else unseen
        for term in terms
    }


def overlaps(asked: Mapping[str, float], candidates: Iterable[Candidate]) -> list[tuple[float, Candidate]]:
    """Score each candidate by the weighted Dice overlap of its terms with the request's."""
    total = sum(asked.values())
    usual = total / len(asked)
    held, weight = asked.__contains__, asked.__getitem__
    scored = []
    for candidate in candidates:
        stored = candidate.terms.split(" ")
        shared = list(filter(held, stored))
        common = sum(map(weight, shared))
        scored.append((2 * common / (total + common + usual * (len(stored) - len(shared))), candidate))
    return scored


def combined(readings: Sequence[Sequence[tuple[float, Candidate]]]) -> list[tuple[float, Candidate]]:
    """Give each record one relevance over all readings of a request, the first being its whole text."""
    whole, *parts = (_best_of_each(reading) for reading in readings)
    if not parts:
        return list(whole.values())
    asked = _best_of_each(each for part in parts for each in part.values())
    scored = []
    for id, (_, candidate) in (whole | asked).items():
        pasted, written = (reading[id][0] if id in reading else 0 for reading in (whole, asked))
        scored.append(((1 - _PASTED) * max(written, _PASTED_ALONE * pasted) + _PASTED * pasted, candidate))
    return scored


def _best_of_each(scored: Iterable[tuple[float, Candidate]]) -> dict[int, tuple[float, Candidate]]:
    return {each[1].id.int: each for each in sorted(scored, key=itemgetter(0))}
