"""The rows of keyed runs."""

from sqlite3 import Connection

from msgspec.structs import asdict

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import SubjectErasedError, subject_digest
from agentexperience.core.record.index import Entry
from agentexperience.core.record.open_runs import KeyedRun, keyed_run_from
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Ended
from agentexperience.sqlite import records, trials
from agentexperience.sqlite.retention import subject_erased
from agentexperience.sqlite.rows import fields, scope_number
from agentexperience.sqlite.statements import sql


def read(connection: Connection, scope: Scope, key: str) -> KeyedRun | None:
    row = sql.read_run(connection, fields=fields(scope), key=key)
    return keyed_run_from(row) if row else None


def swap(
    connection: Connection, access: Access, run: KeyedRun, entry: Entry | None, ended: Ended | None
) -> bool:
    if subject_erased(connection, access.scope, subject_digest(access.scope, run.subject), run.began):
        raise SubjectErasedError
    write = sql.add_run if run.version == 1 else sql.swap_run
    values = asdict(run) | {"run_id": str(run.run_id)}
    written = write(connection, scope=scope_number(connection, access.scope), **values) is not None
    if written and entry is not None:
        records.insert(connection, access, [entry])
    if written and ended is not None:
        trials.end(connection, access.scope, ended)
    return written


def listed(
    connection: Connection, scope: Scope, due: Instant | None, after: str, limit: int
) -> list[KeyedRun]:
    return list(
        map(keyed_run_from, sql.open_runs(connection, fields=fields(scope), due=due, after=after, most=limit))
    )
