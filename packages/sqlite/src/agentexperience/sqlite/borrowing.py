"""Reading records through grants."""

from collections.abc import Sequence
from sqlite3 import Connection
from uuid import UUID

from agentexperience.core.identity import Scope
from agentexperience.core.record.codec import record_from_row
from agentexperience.core.record.grants import permit_from
from agentexperience.core.record.index import Noted, note_from
from agentexperience.core.record.time import Instant
from agentexperience.sqlite.rows import fields, json, scope_from
from agentexperience.sqlite.statements import sql


def reach(connection: Connection, scope: Scope, ids: Sequence[UUID | str]) -> dict[UUID, Noted]:
    """Read the scope's own records and those that are lent to it, in the order of `ids`."""
    found = {}
    for row in sql.reach_records(connection, ids=json(ids), fields=fields(scope), now=Instant.now()):
        note, owner, *grant = row[11:]
        permit = permit_from(*grant) if grant[0] else None
        record = record_from_row(row, scope_from(owner) if permit else scope)
        found[record.id] = Noted(record, note_from(note), permit)
    return found
