"""A store's table of holdout assignments, written directly from the contract's text form."""

import json
import sqlite3
from contextlib import closing
from typing import Any

from tools.conformance._injections import instant_of
from tools.conformance._stores import Site
from tools.testdb import execute

_TABLE = "agent_experience.experience_holdout_assignments"


async def seed_assignments(site: Site, rows: list[dict[str, Any]]) -> None:
    if site.postgres:
        statement = f"INSERT INTO {_TABLE} SELECT * FROM json_populate_recordset(NULL::{_TABLE}, $1)"
        await execute(site.postgres.owner_url, statement, json.dumps(rows))
        return
    with closing(sqlite3.connect(site.url)) as connection, connection:
        connection.executemany(
            "INSERT INTO holdout_assignments SELECT scope, :run_id, experience_id, :revision, :arm, :at"
            " FROM records WHERE experience_id = :experience_id",
            [row | {"at": instant_of(row["assigned_at"])} for row in rows],
        )
