"""Core's store, on PostgreSQL."""

from collections.abc import Callable, Collection, Sequence
from typing import Any
from uuid import UUID

from agentexperience.core.events import Event
from agentexperience.core.identity import Identity
from agentexperience.core.ports import Access
from agentexperience.core.record.index import (
    CandidateQuery,
    ContractSearch,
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
from agentexperience.postgres import (
    borrowing,
    doctor,
    keyed_runs,
    migrations,
    records,
    restore,
    seal_job,
    search,
)
from agentexperience.postgres.database import Database
from agentexperience.postgres.feedback import PostgresFeedback
from agentexperience.postgres.grants import PostgresGrants
from agentexperience.postgres.ledger import PostgresLedger
from agentexperience.postgres.replica import Replica
from agentexperience.postgres.retention import PostgresRetention
from agentexperience.postgres.sealing.keystore import KeyStore
from agentexperience.postgres.session import Sessions
from agentexperience.postgres.trials import PostgresTrials
from agentexperience.postgres.vault import Vault


class PostgresStore:
    """`target` is a URL or the host's asyncpg pool, which is never closed.

    With a URL, `options` go to `asyncpg.create_pool`. `create` is ignored: only `migrate` runs DDL.
    With `keys`, each record is sealed under a key of its own, which erasure destroys.
    Searches go to `replica`, a URL or a pool, and after `replica_patience` seconds to the primary.
    """

    def __init__(
        self,
        target: Any,
        *,
        keys: KeyStore | None = None,
        replica: Any = None,
        replica_patience: float = 0.1,
        create: bool = False,
        **options: Any,
    ) -> None:
        self.database = Database(target, **options)
        self.sessions = Sessions(self.database, Vault(keys))
        self._replica = (
            None
            if replica is None
            else Replica(Database(replica, **options), self.sessions, replica_patience)
        )
        self.searches = self._replica or self.sessions
        """For finding candidates, which may be out of date."""
        self.feedback = PostgresFeedback(self.sessions)
        self.grants = PostgresGrants(self.sessions)
        self.trials = PostgresTrials(self.sessions)
        self.retention = PostgresRetention(self.sessions)
        self.ledger = PostgresLedger(self.sessions)

    async def migrate(self, **options: Any) -> list[str]:
        """Apply the scripts that are missing, and return their names."""
        try:
            return await migrations.migrate(self.database, **options)
        finally:
            self.sessions.forget()
            self.searches.forget()

    async def migration_sql(self, **options: Any) -> str:
        """Return what `migrate` would run, for an administrator."""
        return await migrations.migration_sql(self.database, **options)

    async def diagnose(self) -> doctor.Diagnosis:
        return await doctor.diagnose(self.database, self._replica.database if self._replica else None)

    async def seal(
        self, identity: Identity, *, subtree: bool = False, limit: int | None = None, dry_run: bool = False
    ) -> seal_job.Sealed:
        """Seal the scope's plain records, oldest first, and its keyed runs: all, or up to `limit` of each."""
        identity.check_environment()
        access = Access(identity.authority, identity.scope)
        return await seal_job.seal(self.sessions, access, subtree, limit, dry_run)

    def report_to(self, report: Callable[[Event], None]) -> None:
        if self._replica:
            self._replica.report = report

    async def close(self) -> None:
        try:
            if self._replica:
                await self._replica.close()
        finally:
            await self.database.close()

    async def insert(self, access: Access, entries: Sequence[Entry]) -> list[bool]:
        keys = await records.keys_for(self.sessions.vault, access, entries)
        return await self.sessions.run(access, records.insert, entries, keys)

    async def promote(self, access: Access, entry: Entry) -> bool:
        return await self.sessions.run(access, records.promote, entry)

    async def get(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        return await records.get(self.sessions, access, ids)

    async def reach(self, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
        return await borrowing.reach(self.sessions, access, ids)

    @property
    def exact_scope_only(self) -> bool:
        return self.sessions.exact_scope_only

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
        return await records.page(self.sessions, access, statuses, limit, task_id, after, only, search)

    async def failures(self, access: Access, after: Rank, limit: int) -> list[FailureTally] | None:
        return await self.sessions.run(access, records.failures, after, limit)

    async def postings(self, access: Access, terms: Sequence[str]) -> Postings | None:
        return await self.searches.run(access, search.postings, terms)

    async def candidates(self, access: Access, query: CandidateQuery) -> Found:
        return await self.searches.run(access, search.candidates, query)

    async def search_text(self, access: Access, query: ContractSearch) -> list[tuple[Record, float]]:
        return await search.search_text(self.searches, access, query)

    async def record_injection(self, access: Access, injection: Injection) -> bool:
        return await self.sessions.run_once(access, records.count_injection, injection)

    async def restore(self, access: Access, entries: Sequence[Entry], history: History) -> list[bool]:
        return await restore.restore(self.sessions, access, entries, history)

    async def read_run(self, access: Access, key: str) -> KeyedRun | None:
        return await keyed_runs.read(self.sessions, access, key)

    async def swap_run(
        self, access: Access, run: KeyedRun, entry: Entry | None = None, ended: Ended | None = None
    ) -> bool:
        return await keyed_runs.swap(self.sessions, access, run, entry, ended)

    async def open_runs(
        self, access: Access, *, due: Instant | None, after: str, limit: int
    ) -> list[KeyedRun]:
        return await keyed_runs.listed(self.sessions, access, due, after, limit)
