"""Writing and reading records."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import encode_payload, record_from_row, to_json
from agentexperience.core.record.index import Entry, Injection, Noted, note_from
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.recurring import EXAMPLES, FailureTally, Rank
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import LifecycleEvent, Record, Status
from agentexperience.postgres.sealing.cipher import Column, DataKey, KeyRef
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.vault import NOTE, PLACEHOLDER, Vault, sealed_payload, sealed_text

type Keys = dict[UUID, DataKey] | None
"""The keys of new records, less those that are destroyed. None where the store does not seal."""

logger = logging.getLogger("agentexperience")


async def readable(
    vault: Vault, rows: Sequence[Any], owner: Scope | Callable[[Any], Scope]
) -> list[tuple[Record, Any]]:
    """Pair rows with their records. One that another writer left unreadable must not fail the rest.

    Sealed rows are opened with one call to the key store, so give the connection back first.
    """
    scope_of = owner if callable(owner) else lambda _: owner
    found = []
    for row in await vault.opened(rows, scope_of):
        try:
            found.append((record_from_row(row, scope_of(row)), row))
        except FormatError as error:
            logger.warning("record %s is left out: %s", row[0], error)
    return found


async def owned(sessions: Sessions, access: Access, ids: Iterable[UUID]) -> dict[UUID, Record]:
    """Read whole the records of which a statement could say nothing, because they are sealed."""
    rows = await sessions.fetch(access, "get_owned", wanted) if (wanted := list(set(ids))) else []
    return {record.id: record for record, _ in await readable(sessions.vault, rows, access.scope)}


async def keys_for(vault: Vault, access: Access, entries: Sequence[Entry]) -> Keys:
    return await vault.create((entry.record.id for entry in entries), access.scope) if vault.seals else None


async def insert(session: Session, entries: Sequence[Entry], keys: Keys) -> list[bool]:
    first = {entry.record.id: entry for entry in reversed(entries)}
    rows = [
        _given(entry, keys[id] if keys else None) for id, entry in first.items() if keys is None or id in keys
    ]
    given = to_json(rows).decode()
    written = {id for (id,) in await session.fetch("insert_records", given, session.access.actor)}
    return [entry.record.id in written and first.pop(entry.record.id, None) is not None for entry in entries]


async def promote(session: Session, entry: Entry) -> bool:
    record, actor = entry.record, session.access.actor
    async with session.transaction():
        keys = await lock(session, [record.id])
        if record.id in keys and keys[record.id] is None:
            return False
        events = to_json(_events(entry, keys.get(record.id))).decode()
        return bool(
            await session.fetch("promote_record", events, actor, record.id, record.status, record.revision)
        )


async def lock(session: Session, ids: Sequence[UUID]) -> dict[UUID, DataKey | None]:
    """Lock records, and return the keys of the sealed ones: None where it is destroyed."""
    refs = [
        KeyRef(id, session.access.scope) for id, sealed in await session.fetch("lock_records", ids) if sealed
    ]
    keys = await session.vault.get(refs)
    return {ref.id: keys.get(ref) for ref in refs}


async def get(sessions: Sessions, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
    found = await readable(sessions.vault, await sessions.fetch(access, "get_records", ids), access.scope)
    return {record.id: Noted(record, note_from(row[11])) for record, row in found}


async def page(
    sessions: Sessions,
    access: Access,
    statuses: Collection[Status],
    limit: int,
    task_id: str | None,
    after: Position | None,
    only: UUID | None,
    search: str | None,
) -> tuple[list[Listed], bool]:
    if only is not None:
        rows, tracked = await sessions.run(access, _page, "list_record", only)
        return list(_listed(await readable(sessions.vault, rows, access.scope))), tracked
    listed: list[Listed] = []
    # Unreadable rows, and sealed ones of another task, are dropped, so read on until the page is full.
    while True:
        wanted = limit - len(listed)
        start = (after.created_at.to_datetime(), after.id) if after else (None, UUID(int=0))
        name, *words = ("list_records",) if search is None else ("find_records", search)
        rows, tracked = await sessions.run(
            access, _page, name, list(statuses), wanted, *start, task_id, *words
        )
        found = _listed(await readable(sessions.vault, rows, access.scope))
        listed += (each for each in found if task_id in (None, each.record.task_id))
        if len(rows) < wanted or len(listed) == limit:
            return listed, tracked
        after = Position(Instant(rows[-1][8]), rows[-1][0])


async def _page(session: Session, name: str, *arguments: object) -> tuple[list[Any], bool]:
    return await session.fetch(name, *arguments), session.catalog.tracked


def _listed(found: Iterable[tuple[Record, Any]]) -> Iterator[Listed]:
    for record, row in found:
        at, count = row[12] or (None, 0)
        yield Listed(record, note_from(row[11]), at and Instant(at), count, *(row[13] or ()))


async def failures(session: Session, after: Rank, limit: int) -> list[FailureTally] | None:
    if not session.catalog.own:
        return None
    return [
        FailureTally(Rank(solved, runs, key), calls, fixed_runs, tuple(examples))
        for solved, runs, key, calls, fixed_runs, examples in await session.fetch(
            "read_failures", *after, limit, EXAMPLES
        )
    ]


async def count_injection(session: Session, injection: Injection) -> bool:
    if session.catalog.tracked:
        await session.fetch("count_injection", list(injection.ids), injection.at.to_datetime())
    return session.catalog.tracked


def _events(entry: Entry, key: DataKey | None) -> list[LifecycleEvent]:
    return [
        replace(
            event,
            occurred_at=event.occurred_at.truncated(),
            reason=sealed_text(key, event.reason, Column.EVENT_REASON, event.event_id),
        )
        for event in entry.events
    ]


def _sealed(record: Record, key: DataKey) -> dict[str, object]:
    payload, reflection = record.payload, record.payload.reflection
    return {
        "task_id": PLACEHOLDER,
        "payload": {"sealed": sealed_payload(key, record.task_id, encode_payload(payload))},
        "words": f"{record.task_id} {payload.task_summary or ''} {reflection.lesson if reflection else ''}",
        "model_authored": record.model_authored,
        "metadata": "",
    }


def _given(entry: Entry, key: DataKey | None) -> dict[str, object]:
    record = entry.record
    row = {
        "id": record.id,
        "run": record.source_run_id,
        "task_id": record.task_id,
        "status": record.status,
        "confidence": record.confidence,
        "supporting": record.supporting,
        "contradictions": record.contradictions,
        "revision": record.revision,
        "created_at": record.created_at.truncated(),
        "updated_at": record.updated_at.truncated(),
        "payload": msgspec.Raw(encode_payload(record.payload)),
        "events": _events(entry, key),
        "note": entry.note and sealed_text(key, to_json(entry.note).decode(), NOTE),
        "lesson": entry.lesson,
        "has_fix": entry.has_fix,
        "subject": entry.subject,
        "began": entry.began and entry.began.truncated(),
        "verdict": record.payload.outcome.status,
        "metadata": to_json(record.payload.environment.metadata).decode(),
        "wordings": entry.wordings,
        "failures": entry.failures,
    }
    return row if key is None else row | _sealed(record, key)
