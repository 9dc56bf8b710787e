"""Core's store, on a SQLite file or in memory."""

import os
import re
from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.index import (
    CandidateQuery,
    Entry,
    Found,
    History,
    Injection,
    Noted,
    Postings,
)
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.open_runs import KeyedRun
from agentexperience.core.record.recurring import FailureTally, Rank
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Ended
from agentexperience.core.record.values import Record, Status
from agentexperience.sqlite import archive, borrowing, failures, keyed_runs, postings, records
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.feedback import SqliteFeedback
from agentexperience.sqlite.grants import SqliteGrants
from agentexperience.sqlite.ledger import SqliteLedger
from agentexperience.sqlite.retention import SqliteRetention
from agentexperience.sqlite.trials import SqliteTrials


class SqliteStore:
    """`path` is a file's path, `sqlite:///path` or ":memory:". Several processes may share one file."""

    exact_scope_only = False

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        plain = re.sub(r"(?i)^sqlite:///?", "", os.fspath(path))
        self.database = Database(plain or ":memory:", create=create)
        self.feedback = SqliteFeedback(self.database)
        self.grants = SqliteGrants(self.database)
        self.trials = SqliteTrials(self.database)
        self.retention = SqliteRetention(self.database)
        self.ledger = SqliteLedger(self.database)

    async def migrate(self, **options: Any) -> list[str]:
        if asked := [
            name for name, value in options.items() if value and name not in ("vectors", "dimension")
        ]:
            raise UsageError(f"{', '.join(asked)}: only a PostgreSQL database has roles and privileges")
        await self.database.read(lambda _: None)  # Opening a connection migrates.
        return []

    async def close(self) -> None:
        await self.database.close()

    async def insert(self, access: Access, entries: Sequence[Entry]) -> list[bool]:
        if access.transaction is not None:
            raise UsageError("only the PostgreSQL store can write inside the host's transaction")
        return await self.database.keep(records.insert, access, entries)

    async def promote(self, access: Access, entry: Entry) -> bool:
        return await self.database.write(records.promote, access, entry)

    async def get(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        rows = await self.database.read(records.get, access.scope, ids)
        return {row.record.id: Noted(row.record, row.note) for row in rows}

    async def reach(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        return await self.database.read(borrowing.reach, access.scope, ids)

    async def page(
        self,
        access: Access,
        *,
        statuses: Collection[Status],
        limit: int,
        task_id: str | None = None,
        after: Position | None = None,
        only: UUID | None = None,
        search: str | None = None,
    ) -> tuple[list[Listed], bool]:
        if only is not None:
            return await self.database.read(records.tallied, access.scope, [only]), True
        read = self.database.read if search is None else self.database.scan
        return await read(records.newest, access.scope, statuses, limit, task_id, after, search), True

    async def failures(self, access: Access, after: Rank, limit: int) -> list[FailureTally]:
        return await self.database.read(failures.tallies, access.scope, after, limit)

    async def postings(self, access: Access, terms: Sequence[str]) -> Postings:
        return await self.database.read(postings.read, access.scope, terms)

    async def candidates(self, access: Access, query: CandidateQuery) -> Found:
        return await self.database.read(postings.candidates, access.scope, query)

    async def record_injection(self, access: Access, injection: Injection) -> bool:
        await self.database.write(records.count_injection, access.scope, injection)
        return True

    async def scopes(self) -> list[Scope]:
        return await self.database.read(archive.scopes)

    async def archive(self, scope: Scope, after: Record | None, limit: int) -> tuple[list[Noted], History]:
        return await self.database.read(archive.batch, scope, after, limit)

    async def read_run(self, access: Access, key: str) -> KeyedRun | None:
        return await self.database.read(keyed_runs.read, access.scope, key)

    async def swap_run(
        self, access: Access, run: KeyedRun, entry: Entry | None = None, ended: Ended | None = None
    ) -> bool:
        return await self.database.keep(keyed_runs.swap, access, run, entry, ended)

    async def open_runs(
        self, access: Access, *, due: Instant | None, after: str, limit: int
    ) -> list[KeyedRun]:
        return await self.database.read(keyed_runs.listed, access.scope, due, after, limit)
