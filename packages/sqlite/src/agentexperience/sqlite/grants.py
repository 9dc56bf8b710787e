"""Grants, their events and the access log. The database's clock is this machine's."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.grant_results import (
    DecideGrant,
    GrantFacts,
    GrantOutcome,
    GrantQuery,
    GrantResult,
)
from agentexperience.core.record.grants import (
    Grant,
    GrantAccess,
    GrantEvent,
    access_from,
    consents,
    grant_event_from,
    grant_from,
)
from agentexperience.core.record.time import Instant
from agentexperience.sqlite import postings
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.rows import fields, json, scope_from, scope_number
from agentexperience.sqlite.statements import sql


class SqliteGrants:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def now(self, access: Access) -> Instant:
        return _now()

    async def change(
        self, access: Access, grant_id: UUID, record_id: UUID | None, decide: DecideGrant
    ) -> GrantResult:
        return await self._database.write(_change, access.scope, grant_id, record_id, decide)

    async def read(self, access: Access, grant_id: UUID) -> tuple[Grant | None, tuple[GrantEvent, ...]]:
        return await self._database.read(_read, access.scope, grant_id)

    async def grants(self, access: Access, query: GrantQuery) -> list[Grant]:
        rows = await self._database.read(_page, sql.grant_list, access.scope, query)
        return [grant_from(row, access.scope, scope_from(recipient)) for recipient, *row in rows]

    async def expired(self, access: Access, now: Instant) -> int:
        return len(await self._database.read(_due, access.scope, now))

    async def purge(self, access: Access, now: Instant, limit: int) -> tuple[int, bool]:
        return await self._database.write(_purge, access.scope, now, limit)

    async def log(self, access: Access, rows: Sequence[GrantAccess]) -> None:
        await self._database.write(_log, rows)

    async def accesses(self, access: Access, query: GrantQuery) -> list[GrantAccess]:
        rows = await self._database.read(_page, sql.access_list, access.scope, query)
        return [access_from(row, access.scope, scope_from(recipient)) for recipient, *row in rows]

    async def old_accesses(self, access: Access, cutoff: Instant, subtree: bool) -> int:
        return (await self._database.read(_old_accesses, access.scope, cutoff, subtree, 1))[1]

    async def purge_accesses(
        self, access: Access, cutoff: Instant, subtree: bool, limit: int
    ) -> tuple[int, bool]:
        return await self._database.write(_purge_accesses, access.scope, cutoff, subtree, limit)


def _now() -> Instant:
    return Instant.now().truncated()


def _read(connection: Connection, scope: Scope, id: UUID) -> tuple[Grant | None, tuple[GrantEvent, ...]]:
    if (row := sql.grant_read(connection, fields=fields(scope), id=str(id))) is None:
        return None, ()
    events = tuple(map(grant_event_from, sql.grant_events(connection, id=str(id))))
    return grant_from(row[1:], scope, scope_from(row[0])), events


def _change(
    connection: Connection, scope: Scope, id: UUID, record_id: UUID | None, decide: DecideGrant
) -> GrantResult:
    live = record_id and sql.grant_record(connection, fields=fields(scope), id=str(record_id))
    result, event = decide(GrantFacts(_now(), bool(live), *_read(connection, scope, id)))
    if event is None or result.grant is None:
        return result
    if event.action == "Revoked":
        sql.grant_revoke(connection, id=str(id), at=event.occurred_at, reason=event.reason)
    elif not _add(connection, result.grant):
        return GrantResult(GrantOutcome.CONFLICT)
    sql.grant_add_event(connection, **msgspec.structs.asdict(event) | {"id": str(event.id)}, grant_id=str(id))
    postings.lend(connection, sql.lent_record(connection, id=str(id)))
    return result


def _add(connection: Connection, grant: Grant) -> bool:
    arguments, excerpts = consents(grant)
    added = sql.grant_add(
        connection,
        id=str(grant.id),
        experience_id=str(grant.experience_id),
        recipient=scope_number(connection, grant.recipient),
        reason=grant.reason,
        administrator=grant.administrator,
        issued_at=grant.issued_at,
        expires_at=grant.expires_at,
        disclosure=grant.disclosure,
        arguments=arguments,
        excerpts=excerpts,
    )
    return added is not None


def _page(connection: Connection, statement: Any, scope: Scope, query: GrantQuery) -> list[Any]:
    (at, after), id = query.after, query.experience_id and str(query.experience_id)
    return list(statement(connection, fields=fields(scope), id=id, at=at, after=str(after), most=query.limit))


def _due(connection: Connection, scope: Scope, now: Instant) -> list[str]:
    return [id for (id,) in sql.grants_due(connection, fields=fields(scope), now=min(now, _now()))]


def _purge(connection: Connection, scope: Scope, now: Instant, limit: int) -> tuple[int, bool]:
    due = _due(connection, scope, now)
    for id in due[:limit]:
        postings.lend(connection, sql.lent_record(connection, id=id))
    sql.grant_events_purge(connection, ids=json(due[:limit]))
    sql.grants_purge(connection, ids=json(due[:limit]))
    return min(len(due), limit), len(due) > limit


def _log(connection: Connection, rows: Sequence[GrantAccess]) -> None:
    for row in rows:
        sql.access_add(
            connection,
            id=str(row.id),
            grant_id=str(row.grant_id),
            experience_id=str(row.experience_id),
            revision=row.revision,
            disclosure=row.disclosure,
            owner=scope_number(connection, row.owner),
            recipient=scope_number(connection, row.recipient),
            principal=row.principal,
            correlation_id=row.correlation_id,
            occurred_at=row.occurred_at,
            now=_now(),
        )


def _old_accesses(
    connection: Connection, scope: Scope, cutoff: Instant, subtree: bool, limit: int
) -> tuple[list[str], int]:
    """Return the oldest rows' IDs, and how many rows are due in all."""
    rows = list(sql.access_due(connection, fields=fields(scope), subtree=subtree, cutoff=cutoff, most=limit))
    return [id for id, _ in rows], rows[0][1] if rows else 0


def _purge_accesses(
    connection: Connection, scope: Scope, cutoff: Instant, subtree: bool, limit: int
) -> tuple[int, bool]:
    ids, due = _old_accesses(connection, scope, cutoff, subtree, limit)
    sql.access_purge(connection, ids=json(ids))
    return len(ids), due > limit
