"""How closely a stored request matches the one being asked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from agentexperience.core.recall.terms import LENGTHS, Reading
from agentexperience.core.record.index import PHRASING, Candidate

_SHARPNESS = 1.5
_UNSEEN = 0.6
_MOST_BACKGROUND = 0.15
_FROM_PHRASING = 0.55
_USUALLY_ALIKE = 0.3
_PHRASING = " " + PHRASING
_OTHER_LENGTH = 0.6
"""What is left of a match with an opening of another number of turns."""
_PASTED = 0.2
"""The share of a long request's relevance that comes from its whole text; the rest is from what was asked."""
_PASTED_ALONE = 0.6
"""How far the whole text stands in for a question that matches less well."""


class Asked(NamedTuple):
    """A reading of the request, weighed for one scope."""

    weights: dict[str, float]
    phrasing: int = 0
    background: float = 0.0
    """About its overlap with a record picked at random."""
    turns: str = ""


def weighed(reading: Reading, frequencies: Mapping[str, int], wordings: int) -> Asked:
    """Say how telling each term is. Unlike BM25's weight, it stays positive when every request has it."""
    weights, expected = {}, 0.0
    for term in reading.terms:
        frequency = frequencies.get(term, 0)
        weight = (math.log((wordings + 1) / (frequency + 1)) + 1) ** _SHARPNESS
        # A term that nothing stored holds is as often a name or a typo as a sign of another subject.
        weights[term] = weight if frequency else weight * _UNSEEN
        expected += weight * max(frequency - 1, 0) / (wordings + 1)
    background = min(expected / sum(weights.values()), _MOST_BACKGROUND)
    return Asked(weights, reading.phrasing, background, reading.lengths)


def overlaps(asked: Asked, candidates: Iterable[Candidate]) -> list[tuple[float, Candidate]]:
    """Score each candidate by the weighted cosine of its terms with the request's, then by its phrasing."""
    weights, phrasing, background, turns = asked
    total = sum(weights.values())
    usual = total / len(weights)
    held, weight, stop_words = weights.__contains__, weights.__getitem__, phrasing.bit_count()
    scored = []
    for candidate in candidates:
        terms, _, theirs = candidate.terms.partition(_PHRASING)
        theirs, _, lengths = theirs.partition(LENGTHS)
        stored = terms.split(" ")
        shared = list(filter(held, stored))
        common = sum(map(weight, shared))
        overlap = common / math.sqrt(total * (common + usual * (len(stored) - len(shared))))
        if phrasing and theirs and (bits := int(theirs, 16)):
            alike = 2 * (bits & phrasing).bit_count() / (bits.bit_count() + stop_words)
        else:  # Keywords, another language or another library's record: only the terms can tell.
            alike = max(_USUALLY_ALIKE, overlap**4)
        above = max(overlap - background, overlap * 0.1) / (1 - background)
        if lengths and turns not in lengths:
            above *= _OTHER_LENGTH
        scored.append((above * (1 - _FROM_PHRASING + _FROM_PHRASING * alike), candidate))
    return scored


def combined(readings: Sequence[Iterable[tuple[float, Candidate]]]) -> list[tuple[float, Candidate]]:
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
