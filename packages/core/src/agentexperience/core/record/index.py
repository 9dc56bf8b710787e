"""What a store keeps about a record so that it can be found, and what a search gives back."""

import logging
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.errors import FormatError
from agentexperience.core.record.codec import from_json
from agentexperience.core.record.grants import Permit
from agentexperience.core.record.note import Note
from agentexperience.core.record.recurring import Occurrence
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import LifecycleEvent, Record, Status

BLOCK_SLOTS = 8192
CATCH_UP = 200
PHRASING = "~"
"""Opens a wording's last term if that stands for its stop words. Such a term is compared, and not posted."""
SIZE_TERMS = tuple(f"#{place}" for place in range(10))
"""A wording is also posted under one of these for each set bit of its number of terms."""


def posted(terms: Sequence[str]) -> list[str]:
    """Return everything that a wording with these terms is posted under."""
    terms = [term for term in terms if not term.startswith(PHRASING)]
    size = min(len(terms), 2 ** len(SIZE_TERMS) - 1)
    return [*terms, *(term for place, term in enumerate(SIZE_TERMS) if size >> place & 1)]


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
    subject: str | None = None
    """The digest of the note's subject, by which an erasure finds the record."""
    began: Instant | None = None
    """When the run began. If its subject has been erased since, the entry is not written."""
    failures: tuple[Occurrence, ...] = ()


class Noted(msgspec.Struct, frozen=True):
    """A record read whole. One that another library wrote has no note."""

    record: Record
    note: Note | None
    permit: Permit | None = None
    """Set if the record is another scope's, read through a grant."""


def note_from(column: bytes | str | None) -> Note | None:
    """Read a note. One that was damaged counts as absent, so that it cannot fail a whole recall."""
    try:
        return None if column is None else from_json(column, Note)
    except FormatError as error:
        logging.getLogger("agentexperience").warning("a note is ignored: %s", error)
        return None


class Candidate(msgspec.Struct, frozen=True, array_like=True):
    """Just enough of a record to rank it: the best eligible record of one wording."""

    slot: int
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
    """Empty for a sealed record, until that has been read whole."""
    verified_runs: int
    """How many of the scope's runs with these steps verified."""
    failed_runs: int
    borrowed: bool = False
    """Another scope's record stands alone, as one run, under the complement of its lesson's number."""

    @property
    def metadata(self) -> dict[str, str]:
        return msgspec.json.decode(self.metadata_json or "{}", type=dict[str, str])


class IndexState(msgspec.Struct, frozen=True, array_like=True):
    """How far a scope's index has come. The default is that of a scope with no records."""

    epoch: int = 0
    """A random number that changes whenever a wording is removed."""
    slots: int = 0
    """How many slots have been given out. None is given out twice."""
    wordings: int = 0


class Postings(msgspec.Struct, frozen=True):
    """For some terms, the slots of the wordings that hold them."""

    state: IndexState = IndexState()
    blocks: Sequence[tuple[str, int, bytes]] = ()
    """A term, a block's number, and its little-endian bitmap of up to `BLOCK_SLOTS` slots."""
    lapsed: Sequence[int] = ()
    """The slots of borrowed wordings whose grant has expired. They count as unset."""


class CandidateQuery(msgspec.Struct, frozen=True, kw_only=True):
    slots: Sequence[int]
    skip_lessons: Sequence[int] = ()
    since: int
    """Wordings from this slot on are returned too, up to `CATCH_UP` slots of them."""


class Found(msgspec.Struct, frozen=True, array_like=True):
    state: IndexState = IndexState()
    candidates: Sequence[Candidate] = ()


class ContractSearch(msgspec.Struct, frozen=True, kw_only=True):
    """The arguments of the contract's own text search."""

    text: str
    statuses: tuple[str, ...] = (Status.VALIDATED, Status.REINFORCED)
    min_confidence: float = 0.5
    limit: int = 51
    exclude_model_authored: bool = False
    minimum_matched_terms: int = 3


type History = dict[str, list[dict[str, Any]]]
"""The rows that stand beside some records, by the name of their table in PostgreSQL."""


class Injection(msgspec.Struct, frozen=True):
    """The records of one delivered block."""

    ids: tuple[UUID, ...]
    at: Instant
