"""Grants, their events and the access log."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import to_json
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
from agentexperience.postgres.faults import needing_opt_in
from agentexperience.postgres.sealed_logs import opened_grants, opened_history
from agentexperience.postgres.sealing.cipher import Column, DataKey
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.vault import sealed_text


class PostgresGrants:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def now(self, access: Access) -> Instant:
        return await self._sessions.run(access, _now)

    async def change(
        self, access: Access, grant_id: UUID, record_id: UUID | None, decide: DecideGrant
    ) -> GrantResult:
        return await self._sessions.run(access, _change, grant_id, record_id, decide)

    async def read(self, access: Access, grant_id: UUID) -> tuple[Grant | None, tuple[GrantEvent, ...]]:
        return await opened_history(self._sessions.vault, *await self._sessions.run(access, _read, grant_id))

    async def grants(self, access: Access, query: GrantQuery) -> list[Grant]:
        rows = await self._page(access, "grant_list", query)
        page = [grant_from(row, access.scope, Scope(*recipient)) for recipient, *row in rows]
        found = await opened_grants(self._sessions.vault, page)
        if len(found) < len(page) == query.limit:  # Make up for grants whose key is destroyed.
            rest = replace(query, after=(page[-1].issued_at, page[-1].id), limit=query.limit - len(found))
            found += await self.grants(access, rest)
        return found

    async def expired(self, access: Access, now: Instant) -> int:
        return int((await self._sessions.fetch(access, "grants_due", now.to_datetime()))[0][0])

    async def purge(self, access: Access, now: Instant, limit: int) -> tuple[int, bool]:
        [count] = await self._purge(access, "--allow-erasure", "grants_purge", now.to_datetime(), limit)
        return count, await self.expired(access, now) > 0

    async def log(self, access: Access, rows: Sequence[GrantAccess]) -> None:
        await self._sessions.fetch(access, "access_add", to_json(rows).decode())

    async def accesses(self, access: Access, query: GrantQuery) -> list[GrantAccess]:
        rows = await self._page(access, "access_list", query)
        return [access_from(row, access.scope, Scope(*recipient)) for recipient, *row in rows]

    async def old_accesses(self, access: Access, cutoff: Instant, subtree: bool) -> int:
        rows = await self._sessions.fetch(access, "access_due", subtree, cutoff.to_datetime())
        return int(rows[0][0])

    async def purge_accesses(
        self, access: Access, cutoff: Instant, subtree: bool, limit: int
    ) -> tuple[int, bool]:
        arguments = subtree, cutoff.to_datetime(), limit
        count, more = await self._purge(access, "--allow-access-log-purge", "access_purge", *arguments)
        return count, more

    async def _page(self, access: Access, statement: str, query: GrantQuery) -> list[Any]:
        at, after = query.after
        arguments = query.experience_id, at.to_datetime(), after, query.limit
        return await self._sessions.fetch(access, statement, *arguments)

    async def _purge(self, access: Access, opt_in: str, statement: str, *arguments: object) -> Any:
        with needing_opt_in(opt_in, "purge"):
            return (await self._sessions.run_once(access, Session.fetch, statement, *arguments))[0]


async def _now(session: Session) -> Instant:
    return Instant((await session.fetch("grant_clock"))[0][0])


async def _read(session: Session, id: UUID) -> tuple[Grant | None, tuple[GrantEvent, ...]]:
    for events, recipient, *row in await session.fetch("grant_read", id):
        return grant_from(row, session.access.scope, Scope(*recipient)), tuple(map(grant_event_from, events))
    return None, ()


async def _change(session: Session, id: UUID, record_id: UUID | None, decide: DecideGrant) -> GrantResult:
    async with session.transaction():
        record = await session.fetch("grant_lock_record", record_id) if record_id is not None else []
        granted = await session.fetch("grant_lock", id)
        # An issue is about the record that it names, and a revocation about its grant's.
        sealed = [each for each, is_sealed in (granted if record_id is None else record) if is_sealed]
        key = await session.vault.key(sealed[0], session.access.scope) if sealed else None
        if sealed and key is None:
            return decide(GrantFacts(await _now(session), False, None, ()))[0]
        stored = await opened_history(session.vault, *await _read(session, id))
        result, event = decide(GrantFacts(await _now(session), bool(record), *stored))
        if event is None or result.grant is None:
            return result
        at = event.occurred_at.to_datetime()
        if event.action == "Revoked":
            await session.fetch(
                "grant_revoke", id, at, sealed_text(key, event.reason, Column.REVOCATION_REASON, id)
            )
        elif not await _add(session, result.grant, key):
            return GrantResult(GrantOutcome.CONFLICT)
        by = event.administrator, event.authorized_at.to_datetime()
        reason = sealed_text(key, event.reason, Column.GRANT_EVENT_REASON, event.id)
        await session.fetch("grant_add_event", id, event.id, event.action, reason, *by, at)
    return result


async def _add(session: Session, grant: Grant, key: DataKey | None) -> bool:
    added = await session.fetch(
        "grant_add",
        grant.recipient.fields,
        grant.id,
        grant.experience_id,
        sealed_text(key, grant.reason, Column.GRANT_REASON, grant.id),
        grant.administrator,
        grant.issued_at.to_datetime(),
        grant.expires_at.to_datetime(),
        grant.disclosure,
        *consents(grant),
    )
    return bool(added)
