"""The texts of lifecycle events, evidence and grants, sealed and opened."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.record.grants import Grant, GrantEvent
from agentexperience.core.record.ledger import Logged, Transition
from agentexperience.core.record.update import Update
from agentexperience.core.record.weighing import Weighed
from agentexperience.postgres.sealing.cipher import Column, DataKey, KeyRef, is_sealed
from agentexperience.postgres.vault import Vault, opened_text

type _Change = Callable[[str, str, UUID], str]


def sealed_event(event: Transition, key: DataKey | None) -> Transition:
    return _event(event, key.seal) if key else event


def sealed_evidence(row: Weighed, key: DataKey | None) -> Weighed:
    return _evidence(row, key.seal) if key else row


def opened[Row: Logged | Weighed](row: Row, key: DataKey) -> Row:
    change = partial(opened_text, key)
    held: Logged | Weighed = row
    return cast(Row, _evidence(held, change) if isinstance(held, Weighed) else _event(held, change))


def holds_sealed(row: Logged | Weighed) -> bool:
    """Another library may seal the rows of a record that is not sealed itself."""
    reason, update = ("", row.update) if isinstance(row, Weighed) else (row.reason, row.confidence)
    return is_sealed(reason) or (update is not None and is_sealed(update.detail or ""))


async def opened_grants(vault: Vault, grants: Sequence[Grant]) -> list[Grant]:
    """Leave out a grant whose record's key is destroyed."""
    refs = list(map(_sealed_by, grants))
    keys = await vault.get(filter(None, refs))
    return [
        _grant(grant, keys[ref]) if ref else grant
        for grant, ref in zip(grants, refs, strict=True)
        if ref is None or ref in keys
    ]


async def opened_history(
    vault: Vault, grant: Grant | None, events: tuple[GrantEvent, ...]
) -> tuple[Grant | None, tuple[GrantEvent, ...]]:
    if grant is None or (ref := _sealed_by(grant)) is None:
        return grant, events
    if (key := await vault.key(*ref)) is None:
        return None, ()
    opened = (replace(e, reason=opened_text(key, e.reason, Column.GRANT_EVENT_REASON, e.id)) for e in events)
    return _grant(grant, key), tuple(opened)


def _sealed_by(grant: Grant) -> KeyRef | None:
    sealed = is_sealed(grant.reason) or is_sealed(grant.revocation_reason or "")
    return KeyRef(grant.experience_id, grant.owner) if sealed else None


def _grant(grant: Grant, key: DataKey) -> Grant:
    revoked = grant.revocation_reason
    return replace(
        grant,
        reason=opened_text(key, grant.reason, Column.GRANT_REASON, grant.id),
        revocation_reason=revoked and opened_text(key, revoked, Column.REVOCATION_REASON, grant.id),
    )


def _event[Event: Transition](event: Event, change: _Change) -> Event:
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
