"""A store's table of injections, written and read directly, in the contract's text form."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from typing import Any

from agentexperience.core.record.time import Instant
from tools.conformance._stores import Site
from tools.testdb import execute

_TABLE = "agent_experience.experience_injections"


def instant_of(text: str) -> Instant:
    return Instant.of(datetime.fromisoformat(text))


async def seed_injections(site: Site, rows: list[dict[str, Any]]) -> None:
    if site.postgres:
        statement = f"INSERT INTO {_TABLE} SELECT * FROM json_populate_recordset(NULL::{_TABLE}, $1)"
        await execute(site.postgres.owner_url, statement, json.dumps(rows))
        return
    with closing(sqlite3.connect(site.url)) as connection, connection:
        connection.executemany(
            "INSERT INTO injections SELECT record, ?, ? FROM records WHERE experience_id = ?",
            [
                (instant_of(r["last_injected_at"]), int(r["injection_count"]), r["experience_id"])
                for r in rows
            ],
        )


async def read_injections(site: Site) -> list[dict[str, Any]]:
    """Return the rows by ID, each value as text. A SQLite row has no scope columns."""
    if site.postgres:
        found = await execute(site.postgres.owner_url, f"SELECT * FROM {_TABLE} ORDER BY experience_id")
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
