"""Core's values as this store's columns, and back."""

import functools
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.codec import record_from_row
from agentexperience.core.record.index import note_from
from agentexperience.core.record.listed import Listed
from agentexperience.core.record.time import Instant
from agentexperience.sqlite.statements import sql


def json(value: object) -> str:
    """Write a list or a map as one parameter, for `json_each`."""
    return msgspec.json.encode(value).decode()


@functools.lru_cache(maxsize=1024)
def fields(scope: Scope) -> str:
    return json(scope.fields)


def scope_from(column: str) -> Scope:
    """Undo `fields`."""
    return Scope(*msgspec.json.decode(column))


def scope_number(connection: Connection, scope: Scope) -> int:
    """Return the scope's number, giving it one if it is new."""
    known = sql.find_scope(connection, fields=fields(scope))
    number: int = known[0] if known else sql.add_scope(connection, fields=fields(scope))
    return number


def listed(row: Sequence[Any], scope: Scope) -> Listed:
    note, injected_at, injections = row[11:]
    return Listed(
        record_from_row(row, scope), note_from(note), injected_at and Instant(injected_at), injections or 0
    )
