"""The texts of lifecycle events and of evidence, sealed and opened."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.record.ledger import Logged, Transition
from agentexperience.core.record.update import Update
from agentexperience.core.record.weighing import Weighed
from agentexperience.postgres.sealing.cipher import Column, DataKey, is_sealed
from agentexperience.postgres.vault import opened_text

Row = TypeVar("Row", Logged, Weighed)
_Event = TypeVar("_Event", bound=Transition)
_Change = Callable[[str, str, UUID], str]


def sealed_event(event: Transition, key: DataKey | None) -> Transition:
    return _event(event, key.seal) if key else event


def sealed_evidence(row: Weighed, key: DataKey | None) -> Weighed:
    return _evidence(row, key.seal) if key else row


def opened(row: Row, key: DataKey) -> Row:
    change = partial(opened_text, key)
    return _evidence(row, change) if isinstance(row, Weighed) else _event(row, change)


def holds_sealed(row: Logged | Weighed) -> bool:
    """Another library may seal the rows of a record that is not sealed itself."""
    reason, update = ("", row.update) if isinstance(row, Weighed) else (row.reason, row.confidence)
    return is_sealed(reason) or (update is not None and is_sealed(update.detail or ""))


def _event(event: _Event, change: _Change) -> _Event:
    return replace(
        event,
        reason=change(event.reason, Column.EVENT_REASON, event.event_id),
        confidence=event.confidence
        and _update(event.confidence, change, Column.EVENT_DETAIL, event.event_id),
    )


def _evidence(row: Weighed, change: _Change) -> Weighed:
    return replace(row, update=_update(row.update, change, Column.EVIDENCE_DETAIL, row.update.evidence_id))


def _update(update: Update, change: _Change, column: Column, row: UUID) -> Update:
    return update if update.detail is None else replace(update, detail=change(update.detail, column, row))
