"""What workers say as it happens. The driver keeps it, so it outlives a worker that is killed."""

from collections.abc import Iterator
from pathlib import Path
from uuid import UUID

import msgspec


class _Entry(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    pid: int


class Began(_Entry, frozen=True):
    """An agent was called, or a keyed run is being settled."""

    call: str
    """The run's ticket, a slash, and the turn."""
    tenant: int
    steps: int
    """How many tool calls it makes."""
    decides: bool
    """Whether it gives its run a passing verdict."""


class Ended(_Entry, frozen=True):
    call: str
    error: str | None = None
    overrun: float = 0.0
    """The most seconds by which one of its waits for memory outlasted the timeouts."""
    accounts: tuple[str, ...] = ()
    """Those named in the lessons and hints that the model was sent."""


class Told(_Entry, frozen=True):
    """Memory reported an outcome."""

    call: str | None
    operation: str
    outcome: str
    failed: bool = False
    ids: tuple[UUID, ...] = ()
    reason: str | None = None


class Weighed(_Entry, frozen=True):
    runs: int
    resident: int
    """In bytes, less those of SQLite's vector cache, which grows with the records up to its own limit."""
    processor: float = 0.0
    """The seconds used so far."""


class Killed(_Entry, frozen=True):
    pass


class Faulted(_Entry, frozen=True):
    fault: str
    felt: bool
    """Whether it showed, and every call that was under way ended while it lasted."""
    recovery: float | None
    """The seconds until every worker stored and recalled again, if they did."""


type Entry = Began | Ended | Told | Weighed | Killed | Faulted

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Entry).decode


def read(path: Path) -> Iterator[Entry]:
    with path.open("rb") as lines:
        yield from map(decode, lines)


def ticket_of(call: str) -> str:
    return call.partition("/")[0]
