"""A row of the lessons listing, as a store reads it."""

from typing import NamedTuple
from uuid import UUID

import msgspec

from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record


class Position(NamedTuple):
    """A place in the listing, which runs by `created_at` descending and then by ID."""

    created_at: Instant
    id: UUID


class Listed(msgspec.Struct, frozen=True):
    """A record with its note, and how often it has been shown to an agent."""

    record: Record
    note: Note | None = None
    last_injected_at: Instant | None = None
    injection_count: int = 0
    verified_runs: int = 0
    """How many of the scope's runs with these steps verified. 0 where the store keeps no tally."""
    failed_runs: int = 0
