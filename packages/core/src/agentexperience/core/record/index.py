"""What a store keeps about a record so that it can be found, and what a search gives back."""

from uuid import UUID

import msgspec

from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import LifecycleEvent, Record, Status


class Wording(msgspec.Struct, frozen=True):
    """One way to ask for one lesson. Records that repeat each other share it, so it is posted once."""

    key: bytes
    terms: tuple[str, ...]


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that one transaction writes for a new record."""

    record: Record
    note: Note | None
    events: tuple[LifecycleEvent, ...]
    lesson: int
    """A 64-bit number that is equal for records with the same task ID and steps."""
    has_fix: bool
    wordings: tuple[Wording, ...]


class Noted(msgspec.Struct, frozen=True):
    """A record read whole. One that another library wrote has no note."""

    record: Record
    note: Note | None


class Candidate(msgspec.Struct, frozen=True, array_like=True):
    """Just enough of a record to rank it: the best eligible record of one wording."""

    id: UUID
    terms: str
    """Joined by spaces."""
    lesson: int
    has_fix: bool
    status: Status
    confidence: float
    created_at: int
    updated_at: int
    model_authored: bool
    metadata_json: str
    verified_runs: int
    """How many of the scope's runs with these steps verified."""
    failed_runs: int

    @property
    def metadata(self) -> dict[str, str]:
        return msgspec.json.decode(self.metadata_json, type=dict[str, str])


class TextQuery(msgspec.Struct, frozen=True, kw_only=True):
    terms: tuple[str, ...]
    limit: int
    postings: int
    """At most this many postings are read for a term, newest first."""
    skip_lessons: tuple[int, ...] = ()


class Matches(msgspec.Struct, frozen=True):
    """The wordings that share most with a query, and the counts that say how telling each term is."""

    candidates: tuple[Candidate, ...] = ()
    wordings: int = 0
    frequencies: dict[str, int] = {}
    """In how many of the scope's wordings each term stands."""


class Injection(msgspec.Struct, frozen=True):
    """The records of one delivered block."""

    ids: tuple[UUID, ...]
    at: Instant
