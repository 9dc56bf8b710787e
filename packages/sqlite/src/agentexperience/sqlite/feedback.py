"""The ledger of reuse feedback."""

from sqlite3 import Connection
from uuid import UUID

import msgspec

from agentexperience.core.ports import Access
from agentexperience.core.record.feedback import Filing, StoredFeedback, feedback_from
from agentexperience.core.record.time import Instant
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.retention import tombstones
from agentexperience.sqlite.rows import json, scope_number
from agentexperience.sqlite.statements import sql

_EVIDENCE_IDS = StoredFeedback.__struct_fields__.index("evidence_ids")


class SqliteFeedback:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def file(self, access: Access, submission: StoredFeedback, now: Instant) -> Filing:
        return await self._database.write(_file, submission, now)

    async def read(self, access: Access, id: UUID) -> StoredFeedback | None:
        stored = await self._database.read(_read, id)
        return stored if stored and stored.scope == access.scope else None


def _file(connection: Connection, submission: StoredFeedback, now: Instant) -> Filing:
    if stored := _read(connection, submission.feedback_id):
        return Filing(stored=stored)
    if erased := tombstones(
        connection, submission.scope, (each.experience_id for each in submission.exposures)
    ):
        return Filing(erased=erased)
    row = {name: str(each) if isinstance(each, UUID) else each for name, each in submission.columns.items()}
    row["evidence_ids"] = submission.evidence_ids and json(submission.evidence_ids)
    sql.feedback_add(connection, **row, scope=scope_number(connection, submission.scope), now=now)
    sql.feedback_expose(connection, id=row["feedback_id"], exposures=json(submission.exposures))
    return Filing(written=True)


def _read(connection: Connection, id: UUID) -> StoredFeedback | None:
    if (row := sql.feedback_read(connection, id=str(id))) is None:
        return None
    *columns, scope = row
    columns[_EVIDENCE_IDS] = msgspec.json.decode(columns[_EVIDENCE_IDS] or "null")
    return feedback_from(columns, msgspec.json.decode(scope), sql.feedback_exposures(connection, id=str(id)))
