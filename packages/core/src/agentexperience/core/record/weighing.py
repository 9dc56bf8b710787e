"""What a store reads, asks and writes when evidence bears on a record's confidence."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.record.ledger import Facts, Problem, Transition
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Update, update_from


class ApplyOutcome(StrEnum):
    APPLIED = "Applied"
    INVALID = "Invalid"
    DENIED = "Denied"
    NOT_FOUND = "NotFound"
    DELETED = "Deleted"
    INELIGIBLE = "Ineligible"
    UNVERIFIED = "Unverified"
    CONFLICT = "Conflict"
    STALE_REVISION = "StaleRevision"
    STATUS_MISMATCH = "StatusMismatch"


class Applied(msgspec.Struct, frozen=True):
    """How a submission of evidence ended."""

    outcome: ApplyOutcome
    event: Transition | None = None
    """The one computed from the record as it was read, whether or not it was stored."""
    update: Update | None = None
    """What was stored, by this call or by the one that it repeats."""
    revision: int = 0
    status: str | None = None
    errors: tuple[Problem, ...] = ()
    reason: str | None = None
    refusal: str | None = None
    """Why the evidence could not be shown to be independent."""
    counted: bool = False
    replay: bool = False
    """Whether an earlier call stored this evidence, so that this one wrote nothing."""


class Weighed(msgspec.Struct, frozen=True):
    """One row of the evidence ledger."""

    experience_id: UUID
    event_id: UUID | None
    """None for a duplicate, which moves nothing."""
    actor: str | None
    recorded_at: Instant
    applied_revision: int
    applied_status: str
    update: Update


class EvidenceFacts(Facts, frozen=True, kw_only=True):
    earlier: Weighed | None = None
    """The scope's evidence with this ID. `taken` also says whether another scope has it."""
    key_counted: bool = False
    key_logged: bool = False
    """Whether evidence with this independence key made an event, counted or not."""
    spent: bool = False
    """Whether evidence for this record used the assessment."""


class Weighing(msgspec.Struct, frozen=True):
    result: Applied
    row: Weighed | None = None
    """What to write. The event is written too if the row names it."""


class Proposal(msgspec.Struct, frozen=True, kw_only=True):
    """What core hands a store for one transaction."""

    event: Transition
    update: Update
    decide: Callable[[EvidenceFacts], Weighing]


def weighed_from(row: Sequence[Any]) -> Weighed:
    """Read a row's columns in the order of `Weighed`'s fields, the update's last, with instants as ticks."""
    record, event, actor, ticks, revision, status, *update = row
    event = event and UUID(str(event))
    return Weighed(UUID(str(record)), event, actor, Instant(ticks), revision, status, update_from(update))
