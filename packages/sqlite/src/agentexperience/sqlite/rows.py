"""Core's values as this store's columns, and back."""

import functools
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.codec import decode_payload, from_json
from agentexperience.core.record.listed import Listed
from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record, Status
from agentexperience.sqlite.statements import sql


def json(value: object) -> str:
    """Write a list or a map as one parameter, for `json_each`."""
    return msgspec.json.encode(value).decode()


@functools.lru_cache(maxsize=1024)
def fields(scope: Scope) -> str:
    return json(scope.fields)


def scope_number(connection: Connection, scope: Scope) -> int:
    """Return the scope's number, giving it one if it is new."""
    known = sql.find_scope(connection, fields=fields(scope))
    number: int = known[0] if known else sql.add_scope(connection, fields=fields(scope))
    return number


def listed(row: Sequence[Any], scope: Scope) -> Listed:
    id, run, task_id, status, confidence, supporting, contradictions, revision, created, updated = row[:10]
    payload, note, injected_at, injections = row[10:]
    record = Record(
        id=UUID(id),
        source_run_id=UUID(run),
        scope=scope,
        task_id=task_id,
        status=Status(status),
        confidence=confidence,
        supporting=supporting,
        contradictions=contradictions,
        revision=revision,
        created_at=Instant(created),
        updated_at=Instant(updated),
        payload=decode_payload(payload),
    )
    return Listed(
        record, note and from_json(note, Note), injected_at and Instant(injected_at), injections or 0
    )
