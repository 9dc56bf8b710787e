"""What the holdout's verdicts do to a ranked list."""

from collections.abc import Sequence
from uuid import UUID

import msgspec

from agentexperience.core.record.index import Candidate

HARMFUL = "MeasuredHarmful"

_ALL = "The injection holdout measured this scope's lessons together as hurting, so none is injected."
_ITSELF = (
    "The injection holdout measured this lesson as hurting: "
    "runs given it verified less often than runs it was withheld from."
)
_SUSPECT = (
    "The injection holdout measured this scope's lessons together as hurting, "
    "and runs given this one verified less often than runs it was withheld from."
)


class Steering(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The verdicts to act on. A number names a lesson with all its copies, and an ID one record."""

    silenced: bool = False
    """No lesson at all may be shown."""
    harmful: frozenset[int | UUID] = frozenset()
    suspect: frozenset[int | UUID] = frozenset()
    """With no verdict of their own, but behind in a scope that hurts."""
    helpful: frozenset[int | UUID] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.silenced or self.harmful or self.suspect or self.helpful)

    def harm(self, candidate: Candidate) -> str | None:
        """Say why a candidate must not be shown, if it must not."""
        if self.silenced:
            return _ALL
        if _among(candidate, self.harmful):
            return _ITSELF
        return _SUSPECT if _among(candidate, self.suspect) else None

    def helps(self, candidate: Candidate) -> bool:
        return _among(candidate, self.helpful)


def _among(candidate: Candidate, named: frozenset[int | UUID]) -> bool:
    return candidate.lesson in named or candidate.id in named


def lifted(
    ranked: Sequence[tuple[float, Candidate]], steering: Steering, near_equal: float, window: int | None
) -> list[int]:
    """Order a list's positions anew, with each helpful lesson ahead of those that match about as well.

    None moves past a clearly better match, or into the first `window` places from beyond them.
    """
    order: list[int] = []
    for place, (relevance, candidate) in enumerate(ranked):
        at, floor = place, window if window is not None and place >= window else 0
        while at > floor and steering.helps(candidate):
            closer, ahead = ranked[order[at - 1]]
            if steering.helps(ahead) or (relevance < closer * near_equal and not steering.harm(ahead)):
                break
            at -= 1
        order.insert(at, place)
    return order
