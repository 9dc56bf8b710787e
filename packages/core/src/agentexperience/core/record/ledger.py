"""What a store reads, asks and writes when a record's status changes."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.record.index import Entry, Noted
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Update, update_from
from agentexperience.core.record.values import ELIGIBLE, LifecycleEvent

ERASED = "Deleted"
"""The status of an erased record's tombstone."""

LAST_REVISION = 2**63 - 1


class Transition(LifecycleEvent, frozen=True, kw_only=True):
    """A lifecycle event as a host commits it."""

    replacement_id: UUID | None = None
    confidence: Update | None = None
    """The evidence that made this event, if any did."""

    @property
    def refreshes(self) -> bool:
        """Whether the record's `updated_at` moves. Evidence that is only recorded must not lift its rank."""
        return self.confidence is None or self.confidence.counted

    @property
    def withdraws(self) -> bool:
        return self.prior_status in ELIGIBLE and self.current_status not in ELIGIBLE


class Logged(Transition, frozen=True, kw_only=True):
    """An event as the store holds it."""

    recorded_at: Instant
    applied_revision: int
    actor: str | None


class Standing(msgspec.Struct, frozen=True):
    status: str
    revision: int


class Facts(msgspec.Struct, frozen=True, kw_only=True):
    """What one scope holds about a transition. Whatever is in another scope is missing."""

    record: Standing | None = None
    replacement: Standing | None = None
    loops: bool = False
    """Whether the replacement is the record, or its chain of replacements leads to it."""
    stored: Logged | None = None
    """The scope's event with this ID."""
    taken: bool = False
    """Whether any scope has an event with this ID."""


class Kin(msgspec.Struct, frozen=True):
    """An eligible record with another's task ID and steps."""

    id: UUID
    standing: Standing
    request: str | None
    certain: bool
    """False where the store knows no steps, and matched the task ID alone."""


class CommitOutcome(StrEnum):
    COMMITTED = "Committed"
    TRANSITION_NOT_ALLOWED = "TransitionNotAllowed"
    REPLACEMENT_NOT_ALLOWED = "ReplacementNotAllowed"
    INVALID = "Invalid"
    DENIED = "Denied"
    CONFLICT = "Conflict"
    NOT_FOUND = "NotFound"
    DELETED = "Deleted"
    STALE_REVISION = "StaleRevision"
    STATUS_MISMATCH = "StatusMismatch"


class Problem(msgspec.Struct, frozen=True):
    """One thing wrong with a request."""

    path: str
    message: str


class Commit(msgspec.Struct, frozen=True):
    """How a request to change a status ended."""

    outcome: CommitOutcome
    event: Transition | None = None
    revision: int = 0
    """The one that the event produced or, if the record had moved on, the stored one."""
    current_status: str | None = None
    """The status that stood in the way: the record's, or its replacement's."""
    errors: tuple[Problem, ...] = ()
    reason: str | None = None


class Decision(msgspec.Struct, frozen=True):
    result: Commit
    write: bool = False


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """What core lends a store for one transaction."""

    decide: Callable[[Transition, Facts], Decision]
    entry: Callable[[Noted], Entry]
    """Says how to file a record that becomes eligible."""
    now: Instant


def logged_from(row: Sequence[Any]) -> Logged:
    """Read columns in the order of `Logged`'s fields, the update's last, with instants as ticks."""
    names = [name for name in Logged.__struct_fields__ if name != "confidence"]
    cells = tuple(row)
    own, update = cells[: len(names)], cells[len(names) :]
    named = dict(zip(names, own, strict=True)) | {"confidence": update[0] and update_from(update)}
    return msgspec.convert(named, Logged, dec_hook=lambda kind, ticks: kind(ticks))
