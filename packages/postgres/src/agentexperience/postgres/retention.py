"""Erasure: the contract's purge function, whose tombstone our triggers follow."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any
from uuid import UUID

from agentexperience.core.errors import StoreError
from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import Purge, Selection, subject_digest
from agentexperience.core.record.time import Instant
from agentexperience.postgres import records
from agentexperience.postgres.faults import needing_opt_in
from agentexperience.postgres.sealing.cipher import KeyRef
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.shredding import destroy, seen_through
from agentexperience.postgres.vault import run_key_id, run_key_of


class PostgresRetention:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def erase(self, access: Access, id: UUID, expected: int | None, at: Instant) -> tuple[Purge, int]:
        with _naming_the_privilege():
            return await seen_through(self._sessions.run(access, erase, id, expected, at))

    async def erase_runs(self, access: Access, selection: Selection, at: Instant) -> int:
        with _naming_the_privilege():
            return await seen_through(self._sessions.run(access, erase_runs, selection, at))

    async def due(self, access: Access, selection: Selection, limit: int) -> list[tuple[Scope, UUID]]:
        return await self._sessions.run(access, _due, selection, limit)

    async def count(self, access: Access, selection: Selection) -> tuple[int, int]:
        return await self._sessions.run(access, _count, selection)

    async def scrub(self, *, now: bool = True) -> bool:
        """Dead rows are the server's to vacuum."""
        return True


async def erase(session: Session, id: UUID, expected: int | None, at: Instant) -> tuple[Purge, int]:
    async with session.transaction():
        if session.vault.seals:
            await records.lock(session, [id])  # It raises if the record's key is in some other key store.
            await session.fetch("erasure_destroys_key", "on")
        [(outcome, revision)] = await session.fetch("purge_record", id, expected, at.to_datetime())
        if outcome in ("Deleted", "AlreadyDeleted"):
            await destroy(session, [KeyRef(each, session.access.scope) for each in (id, run_key_of(id))])
    return Purge(outcome), revision


async def erase_runs(session: Session, selection: Selection, at: Instant) -> int:
    subtree, digest, before = _chosen(session, selection)
    if not session.catalog.own:
        return 0
    async with session.transaction():
        # Without the key store that holds their keys, sealed runs would stay readable in old backups.
        await session.vault.get(
            _run_keys(await session.fetch("sealed_runs_due", subtree, selection.subject, before))
        )
        runs = await session.fetch("erase_runs", subtree, selection.subject, before, digest, at.to_datetime())
        await destroy(session, _run_keys(runs))
    return len(runs)


def _run_keys(runs: list[Any]) -> list[KeyRef]:
    return [KeyRef(run_key_id(id, Scope(*scope)), Scope(*scope)) for scope, id in runs]


async def _due(session: Session, selection: Selection, limit: int) -> list[tuple[Scope, UUID]]:
    rows = await session.fetch("records_due", *_chosen(session, selection), limit)
    return [(Scope(*scope), id) for scope, id in rows]


async def _count(session: Session, selection: Selection) -> tuple[int, int]:
    subtree, digest, before = _chosen(session, selection)
    [(due,)] = await session.fetch("count_records_due", subtree, digest, before)
    if not session.catalog.own:
        return due, 0
    [(runs,)] = await session.fetch("count_runs_due", subtree, selection.subject, before)
    return due, runs


def _chosen(session: Session, selection: Selection) -> tuple[bool, str | None, datetime | None]:
    if selection.subject is not None and not session.catalog.own:
        raise StoreError("subjects are kept only in our own schema, which this database lacks: erase by ID")
    before = None if selection.before is None else selection.before.to_datetime()
    return selection.subtree, subject_digest(session.access.scope, selection.subject), before


def _naming_the_privilege() -> AbstractContextManager[None]:
    more = " (or allow erasure in the library that owns the schema); a sealed record also needs its key store"
    return needing_opt_in("--allow-erasure", "erase", more)
