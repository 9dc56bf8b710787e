"""Writing and reading records."""

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.record.codec import encode_payload, record_from_row, to_json
from agentexperience.core.record.index import Entry, Injection, Noted, note_from
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import LifecycleEvent, Record, Status
from agentexperience.postgres.session import Session

logger = logging.getLogger("agentexperience")


def readable(session: Session, rows: Sequence[Any]) -> Iterator[tuple[Record, Any]]:
    """Pair rows with their records. One that another writer left unreadable must not fail the rest."""
    for row in rows:
        try:
            yield record_from_row(row, session.access.scope), row
        except FormatError as error:
            logger.warning("record %s is left out: %s", row[0], error)


async def insert(session: Session, entries: Sequence[Entry]) -> list[bool]:
    first = {entry.record.id: entry for entry in reversed(entries)}
    given = to_json([_given(entry) for entry in first.values()]).decode()
    written = {id for (id,) in await session.fetch("insert_records", given, session.access.actor)}
    return [entry.record.id in written and first.pop(entry.record.id, None) is not None for entry in entries]


async def promote(session: Session, entry: Entry) -> bool:
    record, events = entry.record, to_json(_events(entry)).decode()
    actor = session.access.actor
    return bool(
        await session.fetch("promote_record", events, actor, record.id, record.status, record.revision)
    )


async def get(session: Session, ids: Sequence[UUID]) -> dict[UUID, Noted]:
    rows = await session.fetch("get_records", ids)
    return {record.id: Noted(record, note_from(row[11])) for record, row in readable(session, rows)}


async def page(
    session: Session,
    statuses: Collection[Status],
    limit: int,
    task_id: str | None,
    after: Position | None,
    only: UUID | None,
) -> tuple[list[Listed], bool]:
    if only is not None:
        return list(_listed(session, await session.fetch("list_record", only))), session.catalog.tracked
    listed: list[Listed] = []
    while wanted := limit - len(listed):  # A second turn makes up for rows that could not be read.
        start = (after.created_at.to_datetime(), after.id) if after else (None, UUID(int=0))
        rows = await session.fetch("list_records", list(statuses), wanted, *start, task_id)
        listed += _listed(session, rows)
        if len(rows) < wanted:
            break
        after = Position(Instant(rows[-1][8]), rows[-1][0])
    return listed, session.catalog.tracked


def _listed(session: Session, rows: Sequence[Any]) -> Iterator[Listed]:
    for record, row in readable(session, rows):
        at, count = row[12] or (None, 0)
        yield Listed(record, note_from(row[11]), at and Instant(at), count, *(row[13] or ()))


async def count_injection(session: Session, injection: Injection) -> bool:
    if session.catalog.tracked:
        await session.fetch("count_injection", list(injection.ids), injection.at.to_datetime())
    return session.catalog.tracked


def _events(entry: Entry) -> list[LifecycleEvent]:
    return [replace(event, occurred_at=event.occurred_at.truncated()) for event in entry.events]


def _given(entry: Entry) -> dict[str, object]:
    record = entry.record
    return {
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
        "events": _events(entry),
        "note": entry.note and to_json(entry.note).decode(),
        "lesson": entry.lesson,
        "has_fix": entry.has_fix,
        "verdict": record.payload.outcome.status,
        "metadata": to_json(record.payload.environment.metadata).decode(),
        "wordings": entry.wordings,
    }
