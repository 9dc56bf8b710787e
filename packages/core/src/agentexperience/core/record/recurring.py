"""What a store keeps about the failures of a scope's runs. It holds keys, and no tool's or error's name."""

from typing import NamedTuple
from uuid import UUID

import msgspec

EXAMPLES = 3


class Occurrence(msgspec.Struct, frozen=True):
    """One run's failed calls of one tool with one error class."""

    key: str
    calls: int
    fixed: bool


class Rank(NamedTuple):
    """A place among the tallies. Those that no eligible record fixes come first, then the most frequent."""

    solved: bool
    runs: int
    key: str


FIRST = Rank(solved=False, runs=2**31 - 1, key="")


class FailureTally(msgspec.Struct, frozen=True):
    rank: Rank
    calls: int
    fixed_runs: int
    examples: tuple[UUID, ...]
    """Up to `EXAMPLES` records: eligible ones with a fix first, then the most trusted, then the newest."""
