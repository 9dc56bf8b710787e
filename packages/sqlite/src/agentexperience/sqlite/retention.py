"""Erasure: the tombstone, the rows beside it, and then the bytes that they leave in the file."""

from collections.abc import Iterable
from sqlite3 import Connection
from uuid import UUID

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import Purge, Selection, covers, purge_of, subject_digest
from agentexperience.core.record.ledger import Standing
from agentexperience.core.record.time import Instant
from agentexperience.sqlite import postings
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.rows import fields, json, scope_from, scope_number
from agentexperience.sqlite.statements import sql


class SqliteRetention:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def erase(self, access: Access, id: UUID, expected: int | None, at: Instant) -> tuple[Purge, int]:
        return await self._database.write(_erase, access.scope, id, expected, at)

    async def erase_runs(self, access: Access, selection: Selection, at: Instant) -> int:
        return await self._database.write(_erase_runs, access.scope, selection, at)

    async def due(self, access: Access, selection: Selection, limit: int) -> list[tuple[Scope, UUID]]:
        rows = await self._database.scan(_records_due, access.scope, selection, limit)
        return [(scope_from(scope), UUID(id)) for scope, id in rows]

    async def count(self, access: Access, selection: Selection) -> tuple[int, int]:
        return await self._database.scan(
            lambda connection: (
                len(_records_due(connection, access.scope, selection, -1)),
                len(_runs_due(connection, access.scope, selection)),
            )
        )

    async def scrub(self, *, now: bool = True) -> bool:
        if (erasures := await self._database.read(sql.scrub_due)) is None:
            return True
        if scrubbed := now and await self._database.compact():
            await self._database.write(sql.scrub_done, erasures=erasures)
        return scrubbed


def subject_erased(connection: Connection, scope: Scope, digest: str | None, began: Instant | None) -> bool:
    """Say whether a run's subject has been erased since the run began."""
    if digest is None or began is None:
        return False
    erasures = list(sql.erasures_since(connection, digest=digest, began=began.truncated()))
    return any(covers(scope_from(root), scope, subtree=subtree) for root, subtree in erasures)


def tombstones(connection: Connection, scope: Scope, ids: Iterable[UUID]) -> tuple[UUID, ...]:
    rows = sql.tombstones_among(connection, ids=json(sorted(ids)), fields=fields(scope))
    return tuple(UUID(id) for (id,) in rows)


def _erase(
    connection: Connection, scope: Scope, id: UUID, expected: int | None, at: Instant
) -> tuple[Purge, int]:
    found = sql.standing(connection, fields=fields(scope), id=str(id))
    purge, revision = purge_of(found and Standing(*found[:2]), expected)
    if purge is Purge.DELETED:
        record, number = found[2:]
        run_id, lesson, verified, failed = sql.erased_record(connection, record=record)
        feedback = json([each for (each,) in sql.feedback_naming(connection, id=str(id))])
        tally = {"lesson": lesson, "verified": verified, "failed": failed}
        _run_all(
            connection, "entomb_", record=record, scope=number, id=str(id), at=at, feedback=feedback, **tally
        )
        postings.withdraw(connection, number, record)
        _run_all(connection, "forget_run_", scope=number, run_id=run_id)
    return purge, revision


def _erase_runs(connection: Connection, root: Scope, selection: Selection, at: Instant) -> int:
    if digest := subject_digest(root, selection.subject):
        number = scope_number(connection, root)
        sql.mark_subject(connection, digest=digest, scope=number, subtree=selection.subtree, at=at)
    runs = _runs_due(connection, root, selection)
    for scope, run_id in runs:
        _run_all(connection, "forget_run_", scope=scope, run_id=run_id)
    return len(runs)


def _run_all(connection: Connection, prefix: str, **values: object) -> None:
    for name in sorted(sql.available_queries):
        if name.startswith(prefix):
            connection.execute(getattr(sql, name).sql, values)


def _records_due(
    connection: Connection, root: Scope, selection: Selection, limit: int
) -> list[tuple[str, str]]:
    scopes, digest = _scopes(connection, root, selection), subject_digest(root, selection.subject)
    return list(
        sql.records_due(connection, scopes=scopes, digest=digest, before=selection.before, most=limit)
    )


def _runs_due(connection: Connection, root: Scope, selection: Selection) -> list[tuple[int, str]]:
    scopes = _scopes(connection, root, selection)
    return list(sql.runs_due(connection, scopes=scopes, subject=selection.subject, before=selection.before))


def _scopes(connection: Connection, root: Scope, selection: Selection) -> str:
    known = sql.numbered_scopes(connection)
    return json(
        [number for number, each in known if covers(root, scope_from(each), subtree=selection.subtree)]
    )
