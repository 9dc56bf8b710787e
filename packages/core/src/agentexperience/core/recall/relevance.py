"""How closely a stored request matches the one being asked."""

import math
from collections.abc import Mapping, Sequence
from uuid import UUID

from agentexperience.core.record.index import Candidate, Matches, TextQuery

_FULL_LISTS = 4
"""A search reads its rarest terms first, up to this many full lists of postings."""
_BEST_READING = 0.75
"""The share of a long request's relevance that comes from its best reading; the rest is its whole text's."""


def weight(frequency: int, wordings: int) -> float:
    """Return how telling a term is. Unlike BM25's weight, it stays positive when every request has it."""
    return math.log((wordings + 1) / (frequency + 1)) + 1


def overlaps(terms: Sequence[str], matches: Matches) -> list[tuple[float, Candidate]]:
    """Score each candidate by the weighted Dice overlap of its terms with the request's."""
    weights = {term: weight(matches.frequencies.get(term, 0), matches.wordings) for term in terms}
    asked = sum(weights.values())
    usual = asked / len(weights)
    scored = []
    for candidate in matches.candidates:
        stored = candidate.terms.split(" ")
        shared = [weights[term] for term in stored if term in weights]
        common = sum(shared)
        scored.append((2 * common / (asked + common + usual * (len(stored) - len(shared))), candidate))
    return scored


def combined(readings: Sequence[Sequence[tuple[float, Candidate]]]) -> list[tuple[float, Candidate]]:
    """Give each record one relevance over all readings of a request, the first being its whole text."""
    best: dict[UUID, tuple[float, Candidate]] = {}
    whole: dict[UUID, float] = {}
    for position, reading in enumerate(readings):
        for relevance, candidate in reading:
            if candidate.id not in best or relevance > best[candidate.id][0]:
                best[candidate.id] = relevance, candidate
                if position == 0:
                    whole[candidate.id] = relevance
    if len(readings) == 1:
        return list(best.values())
    return [
        (_BEST_READING * relevance + (1 - _BEST_READING) * whole.get(id, 0), candidate)
        for id, (relevance, candidate) in best.items()
    ]


def probe(query: TextQuery, frequencies: Mapping[str, int], wordings: int) -> tuple[dict[str, float], float]:
    """Return the weights of the terms whose postings are worth reading, and the whole query's weight."""
    weights = {term: weight(frequencies.get(term, 0), wordings) for term in query.terms}
    budget = query.postings * _FULL_LISTS
    read = {}
    for term in sorted(frequencies, key=frequencies.__getitem__):
        if budget > 0:
            read[term] = weights[term]
        budget -= min(frequencies[term], query.postings)
    return read, sum(weights.values())
