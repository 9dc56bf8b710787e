"""A row of the lessons listing, as a store reads it."""

import msgspec

from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record


class Listed(msgspec.Struct, frozen=True):
    """A record with its note, and how often it has been shown to an agent."""

    record: Record
    note: Note | None = None
    last_injected_at: Instant | None = None
    injection_count: int = 0
