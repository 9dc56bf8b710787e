"""The contract's way of joining the text and vector channels."""

from collections.abc import Iterable
from typing import Protocol
from uuid import UUID

from agentexperience.core.recall.ranking import unit


class Identified(Protocol):
    @property
    def id(self) -> UUID: ...


def vector_relevance(cosine: float) -> float:
    """Return 1 - distance / 2, from 0 to 1."""
    return unit((1 + cosine) / 2)


def merged[T: Identified](
    text: Iterable[tuple[float, T]], vector: Iterable[tuple[float, T]], floor: float | None = None
) -> list[tuple[float, T]]:
    """List text's candidates, then the new ones by vector. One in both takes the higher relevance.

    `floor` drops only vector candidates.
    """
    entries = {candidate.id: (relevance, candidate) for relevance, candidate in text}
    for relevance, candidate in vector:
        if floor is None or relevance >= floor:
            before, first = entries.setdefault(candidate.id, (relevance, candidate))
            if unit(relevance) > unit(before):
                entries[candidate.id] = relevance, first
    return list(entries.values())
