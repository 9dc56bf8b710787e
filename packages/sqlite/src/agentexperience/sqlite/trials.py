"""The runs that took part in the holdout."""

from sqlite3 import Connection
from typing import Any
from uuid import UUID

from msgspec.structs import asdict

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import subject_digest
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import (
    Assignment,
    AssignmentRow,
    Ended,
    Entrant,
    Tallies,
    assignment_row_from,
    tallies_from,
)
from agentexperience.core.record.values import MODEL_KEY
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.retention import subject_erased, tombstones
from agentexperience.sqlite.rows import fields, scope_number
from agentexperience.sqlite.statements import sql

_ALWAYS = -(2**63)


class SqliteTrials:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def assign(self, access: Access, assignment: Assignment) -> bool:
        await self._database.write(_assign, access.scope, assignment)
        return True

    async def end(self, access: Access, ended: Ended) -> bool:
        await self._database.write(end, access.scope, ended)
        return True

    async def refute(self, access: Access, run_id: UUID) -> None:
        await self._database.write(sql.refute_run, fields=fields(access.scope), run_id=str(run_id))

    async def tallies(
        self,
        access: Access,
        *,
        now: Instant,
        since: Instant | None = None,
        by_model: bool = False,
        provider: str | None = None,
    ) -> Tallies:
        return await self._database.scan(_tallies, access.scope, now, since, by_model, provider)

    async def rows(
        self,
        access: Access,
        *,
        after: AssignmentRow | None,
        limit: int,
        since: Instant | None = None,
        provider: str | None = None,
    ) -> list[AssignmentRow]:
        def read(connection: Connection) -> list[AssignmentRow]:
            found = sql.assignment_rows(
                connection,
                fields=fields(access.scope),
                provider=provider,
                run_id=str(after.run_id) if after else "",
                id=str(after.experience_id) if after else "",
                since=_ALWAYS if since is None else since,
                most=limit,
                model_path=f'$."{MODEL_KEY}"',
            )
            return [assignment_row_from(UUID(run), arm, UUID(id), *rest) for run, arm, id, *rest in found]

        return await self._database.scan(read)

    async def read_view(self, access: Access) -> str | None:
        view: str | None = await self._database.read(sql.read_view, fields=fields(access.scope))
        return view

    async def write_view(self, access: Access, text: str) -> None:
        await self._database.write(_write_view, access.scope, text)


def end(connection: Connection, scope: Scope, ended: Ended) -> None:
    if _erased(connection, scope, ended.run):
        return
    sql.end_run(
        connection, **_columns(connection, scope, ended.run), outcome=ended.outcome, **asdict(ended.usage)
    )


def _erased(connection: Connection, scope: Scope, run: Entrant) -> bool:
    return bool(tombstones(connection, scope, [experience_id(run.run_id, scope)])) or subject_erased(
        connection, scope, subject_digest(scope, run.subject), run.began
    )


def _columns(connection: Connection, scope: Scope, run: Entrant) -> dict[str, Any]:
    return asdict(run) | {"scope": scope_number(connection, scope), "run_id": str(run.run_id)}


def _assign(connection: Connection, scope: Scope, assignment: Assignment) -> None:
    if _erased(connection, scope, assignment.run):
        return
    run, arm = _columns(connection, scope, assignment.run), assignment.arm
    at = min(assignment.at, Instant.now().truncated())
    entered = sql.enter_run(
        connection, **run, arm=arm if assignment.entry else None, at=at if assignment.entry else None
    )
    key = {"scope": run["scope"], "run_id": run["run_id"], "at": at}
    if assignment.provider is not None:
        sql.assign_provider(connection, **key, provider=assignment.provider, arm=arm)
    for id, revision in assignment.records.items():
        sql.assign_record(connection, **key, id=str(id), revision=revision, arm=arm)
        if entered:
            sql.enter_lesson(connection, **key, id=str(id))


def _tallies(
    connection: Connection,
    scope: Scope,
    now: Instant,
    since: Instant | None,
    by_model: bool,
    provider: str | None,
) -> Tallies:
    if (known := sql.find_scope(connection, fields=fields(scope))) is None:
        return Tallies()
    within = {"scope": known[0], "since": _ALWAYS if since is None else since}
    # With a statement for each lesson, SQLite sorts one lesson's runs at a time.
    lessons = [] if provider else list(sql.measured_lessons(connection, **within))
    counts = (
        (id and UUID(id), task_id, lesson, *row)
        for lesson, id, task_id in [(None, None, None), *lessons]
        for row in sql.trial_counts(
            connection, **within, now=now, by_model=by_model, provider=provider, lesson=lesson
        )
    )
    return tallies_from(counts, by_model=by_model)


def _write_view(connection: Connection, scope: Scope, text: str) -> None:
    sql.write_view(connection, scope=scope_number(connection, scope), view=text)
