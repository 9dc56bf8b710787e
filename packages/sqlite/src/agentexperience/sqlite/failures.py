"""Reading the tallies of recurring failures, which triggers keep."""

from sqlite3 import Connection
from uuid import UUID

from agentexperience.core.identity import Scope
from agentexperience.core.record.recurring import EXAMPLES, FailureTally, Rank
from agentexperience.sqlite.rows import fields
from agentexperience.sqlite.statements import sql


def tallies(connection: Connection, scope: Scope, after: Rank, limit: int) -> list[FailureTally]:
    if (known := sql.find_scope(connection, fields=fields(scope))) is None:
        return []
    rows = list(sql.failure_tallies(connection, scope=known[0], most=limit, **after._asdict()))
    return [
        FailureTally(
            Rank(bool(solved), runs, key),
            calls,
            fixed_runs,
            tuple(
                UUID(id) for (id,) in sql.failure_examples(connection, scope=known[0], key=key, most=EXAMPLES)
            ),
        )
        for solved, runs, key, calls, fixed_runs in rows
    ]
