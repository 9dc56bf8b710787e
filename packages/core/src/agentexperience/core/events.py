"""What memory tells its host: one event for each outcome, never with captured content."""

from uuid import UUID

import msgspec


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """One outcome of one operation."""

    operation: str
    """Such as "inject", "capture", "verify", "finalize" or "record_injection"."""
    outcome: str
    """The operation's own word for what happened, such as "Injected" or "Validated"."""
    failed: bool = False
    """True when memory could not do its job. Without `on_event`, these are logged as warnings."""
    stage: str | None = None
    reason: str | None = None
    run_id: UUID | None = None
    experience_ids: tuple[UUID, ...] = ()
    omitted: tuple[tuple[UUID, str], ...] = ()
    """The lessons that were left out of a block, each with the rule that did it."""
    correlation_id: str | None = None
