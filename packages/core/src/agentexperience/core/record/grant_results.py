"""What a store reads before a grant changes, and what each operation on grants answers."""

from collections.abc import Callable
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.record.grants import Grant, GrantEvent
from agentexperience.core.record.ledger import Problem
from agentexperience.core.record.time import Instant


class GrantOutcome(StrEnum):
    CREATED = "Created"
    REVOKED = "Revoked"
    ALREADY_REVOKED = "AlreadyRevoked"
    FOUND = "Found"
    DELETED = "Deleted"
    NOT_FOUND = "NotFound"
    DENIED = "Denied"
    INVALID = "Invalid"
    CONFLICT = "Conflict"


class GrantResult(msgspec.Struct, frozen=True):
    """A grant as it now stands, with its events, oldest first. A refusal has neither."""

    outcome: GrantOutcome
    grant: Grant | None = None
    events: tuple[GrantEvent, ...] = ()
    errors: tuple[Problem, ...] = ()


class GrantPage[T](msgspec.Struct, frozen=True):
    outcome: GrantOutcome
    items: tuple[T, ...] = ()
    next: str | None = None
    """Pass it as `after` for the next page. None on the last."""
    errors: tuple[Problem, ...] = ()


class GrantPurge(msgspec.Struct, frozen=True):
    outcome: GrantOutcome
    count: int = 0
    """How many rows went. In a dry run, how many are due, whatever the limit."""
    more: bool = False
    errors: tuple[Problem, ...] = ()


class GrantFacts(msgspec.Struct, frozen=True):
    now: Instant
    """By the database's clock, once the locks are held."""
    record_is_live: bool
    grant: Grant | None
    """The owner scope's grant with the ID in question."""
    events: tuple[GrantEvent, ...]


class GrantQuery(msgspec.Struct, frozen=True):
    experience_id: UUID | None
    after: tuple[Instant, UUID]
    limit: int


type DecideGrant = Callable[[GrantFacts], tuple[GrantResult, GrantEvent | None]]
"""Gives the answer, and the event to write with the answer's grant, if any."""
