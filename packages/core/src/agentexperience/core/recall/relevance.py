"""How closely a stored request matches the one being asked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from uuid import UUID

from agentexperience.core.record.index import Candidate, Matches, TextQuery

_FULL_LISTS = 4
"""A search reads its rarest terms first, up to this many full lists of postings."""
_PASTED = 0.2
"""The share of a long request's relevance that comes from its whole text; the rest is from what was asked."""
_PASTED_ALONE = 0.6
"""How far the whole text stands in for a question that matches less well."""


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
    whole, *parts = (_best_of_each(reading) for reading in readings)
    if not parts:
        return list(whole.values())
    asked = _best_of_each(each for part in parts for each in part.values())
    scored = []
    for id, (_, candidate) in (whole | asked).items():
        pasted, written = (reading[id][0] if id in reading else 0 for reading in (whole, asked))
        scored.append(((1 - _PASTED) * max(written, _PASTED_ALONE * pasted) + _PASTED * pasted, candidate))
    return scored


def _best_of_each(scored: Iterable[tuple[float, Candidate]]) -> dict[UUID, tuple[float, Candidate]]:
    return {each[1].id: each for each in sorted(scored, key=itemgetter(0))}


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
