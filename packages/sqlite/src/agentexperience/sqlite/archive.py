"""Reading everything out, for a copy to another store."""

from sqlite3 import Connection
from typing import Any

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.index import History, Noted
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record
from agentexperience.sqlite import records
from agentexperience.sqlite.rows import fields, json, scope_from
from agentexperience.sqlite.statements import sql


def scopes(connection: Connection) -> list[Scope]:
    return [scope_from(each) for (each,) in sql.all_scopes(connection)]


def batch(
    connection: Connection, scope: Scope, after: Record | None, limit: int
) -> tuple[list[Noted], History]:
    created_at, id = (after.created_at, str(after.id)) if after else (-(2**63), "")
    ids = [
        id
        for (id,) in sql.ids_after(connection, fields=fields(scope), created_at=created_at, id=id, most=limit)
    ]
    history: History = {}
    for name in sorted(sql.available_queries):
        if name.startswith("history_"):
            cursor = connection.execute(
                getattr(sql, name).sql, {"ids": json(ids), "fields": fields(scope), "last": len(ids) < limit}
            )
            columns = [column[0] for column in cursor.description]
            history[name.split("_", 2)[2]] = [
                _spelled_out(dict(map(_cell, columns, row, strict=True))) for row in cursor
            ]
    return [Noted(row.record, row.note) for row in records.get(connection, scope, ids)], history


def _cell(column: str, value: Any) -> tuple[str, Any]:
    return column, Instant(value).truncated() if column.endswith("_at") and value is not None else value


def _spelled_out(row: dict[str, Any]) -> dict[str, Any]:
    """Unpack the JSON text in a tombstone, or in a row about a grant."""
    if "payload" in row:
        row["payload"] = msgspec.json.decode(row["payload"])
    if "recipient_scope" in row:
        recipient = zip(Scope.__struct_fields__, msgspec.json.decode(row["recipient_scope"]), strict=True)
        row |= {f"recipient_{name}_id": value for name, value in recipient}
        consents = ("approach_arguments", "recipe_excerpts")
        row |= {name: msgspec.json.decode(row[name]) for name in consents if row.get(name)}
    return row
