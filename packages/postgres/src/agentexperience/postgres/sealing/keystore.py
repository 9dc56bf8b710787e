"""What the PostgreSQL store asks of whoever holds the records' keys."""

from collections.abc import Sequence
from enum import Enum
from typing import Protocol

from agentexperience.postgres.sealing.cipher import DataKey, KeyRef


class NoKey(Enum):
    DESTROYED = "Destroyed"
    """The record is erased, and never gets a key again."""
    NOT_FOUND = "NotFound"
    """This key store never held the key: a sealed row with this answer is a fault, not an erasure."""


class KeyStore(Protocol):
    """Holds one key a record, outside the database and its backups. It caches nothing; an outage raises."""

    async def create(self, refs: Sequence[KeyRef]) -> list[DataKey | NoKey]:
        """Get or durably create each key, in order. The only `NoKey` is `DESTROYED`."""

    async def get(self, refs: Sequence[KeyRef]) -> list[DataKey | NoKey]:
        """Return each key, in order."""

    async def destroy(self, refs: Sequence[KeyRef]) -> None:
        """Destroy each key for good, even one that was never created. Repeating it changes nothing."""
