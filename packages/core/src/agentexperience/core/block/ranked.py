"""A record as recall hands it to the block."""

from math import nan

import msgspec

from agentexperience.core.record.grants import Permit
from agentexperience.core.record.note import Note
from agentexperience.core.record.values import Record


class Component(msgspec.Struct, frozen=True):
    """One term of a score, which adds `value` times `weight` to it."""

    kind: str
    value: float
    weight: float


class Ranked(msgspec.Struct, frozen=True):
    """A record with its score. The defaults describe a record shown outside any search."""

    record: Record
    note: Note | None = None
    score: float = nan
    components: tuple[Component, ...] = ()
    verified_runs: int = 1
    """How many runs with these steps verified, out of `total_runs`."""
    total_runs: int = 1
    permit: Permit | None = None
    """Set if the record is another scope's, read through a grant."""

    def component(self, kind: str) -> float | None:
        """Return the value of the first component of that kind."""
        return next((component.value for component in self.components if component.kind == kind), None)
