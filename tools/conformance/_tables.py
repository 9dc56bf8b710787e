"""A store's injections and holdout assignments, written and read directly, in the contract's text form."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from typing import Any

from agentexperience.core.record.time import Instant
from tools.conformance._stores import Site
from tools.testdb import execute

_INJECTIONS = "agent_experience.experience_injections"
_ASSIGNMENTS = "agent_experience.experience_holdout_assignments"


def instant_of(text: str) -> Instant:
    return Instant.of(datetime.fromisoformat(text))


async def seed_injections(site: Site, rows: list[dict[str, Any]]) -> None:
    insert = "INSERT INTO injections SELECT record, :at, :injection_count"
    await _seed(site, rows, _INJECTIONS, insert, at="last_injected_at")


async def seed_assignments(site: Site, rows: list[dict[str, Any]]) -> None:
    insert = "INSERT INTO holdout_assignments SELECT scope, :run_id, experience_id, :revision, :arm, :at"
    await _seed(site, rows, _ASSIGNMENTS, insert, at="assigned_at")


async def _seed(site: Site, rows: list[dict[str, Any]], table: str, insert: str, *, at: str) -> None:
    """Fill PostgreSQL's `table`, or run SQLite's `insert` from each row's record, with `:at` in ticks."""
    if site.postgres:
        statement = f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1)"
        await execute(site.postgres.owner_url, statement, json.dumps(rows))
        return
    with closing(sqlite3.connect(site.url)) as connection, connection:
        connection.executemany(
            f"{insert} FROM records WHERE experience_id = :experience_id",
            [row | {"at": instant_of(row[at])} for row in rows],
        )


async def read_injections(site: Site) -> list[dict[str, Any]]:
    """Return the rows by ID, each value as text. A SQLite row has no scope columns."""
    if site.postgres:
        found = await execute(site.postgres.owner_url, f"SELECT * FROM {_INJECTIONS} ORDER BY experience_id")
        rows = [{**row, "last_injected_at": Instant.of(row["last_injected_at"])} for row in map(dict, found)]
    else:
        with closing(sqlite3.connect(site.url)) as connection:
            connection.row_factory = sqlite3.Row
            found = connection.execute(
                "SELECT experience_id, last_injected_at, injection_count"
                " FROM injections JOIN records USING (record) ORDER BY experience_id"
            ).fetchall()
        rows = [{**row, "last_injected_at": Instant(row["last_injected_at"])} for row in map(dict, found)]
    return [{name: None if value is None else str(value) for name, value in row.items()} for row in rows]
