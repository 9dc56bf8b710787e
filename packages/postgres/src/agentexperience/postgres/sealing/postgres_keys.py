"""Wrapped keys in a second PostgreSQL database, which workers on many machines share."""

from collections.abc import Sequence
from typing import Any

from agentexperience.core.errors import StoreError
from agentexperience.postgres.database import Connection, Database
from agentexperience.postgres.faults import NO_PRIVILEGE, PostgresError
from agentexperience.postgres.sealing.cipher import KeyRef
from agentexperience.postgres.sealing.keks import Wrapped
from agentexperience.postgres.sealing.keystore import NoKey
from agentexperience.postgres.sealing.repository import Swap, digest, in_order, listed, owner
from agentexperience.postgres.statements import named, scripts

_sql = named(scripts("keys")["postgres.sql"])


class PostgresKeys:
    """`target` is a URL or the host's asyncpg pool. With `create`, the first use makes a missing table."""

    def __init__(self, target: Any, *, create: bool = True, **options: Any) -> None:
        self._database = Database(target, **options)
        self._create = create
        self._checked = False

    async def get(self, refs: Sequence[KeyRef]) -> list[Wrapped | NoKey]:
        digests = [digest(ref) for ref in refs]
        return in_order(digests, await self._fetch(_sql.get, digests))

    async def add(self, keys: Sequence[tuple[KeyRef, Wrapped]]) -> list[Wrapped | NoKey]:
        await self._write(_sql.add, [(digest(ref), owner(ref), *wrapped) for ref, wrapped in keys])
        # Only a later statement sees the row of a writer that the insert waited for.
        return await self.get([ref for ref, _ in keys])

    async def replace(self, swaps: Sequence[Swap]) -> int:
        return len(await self._write(_sql.replace, [(digest(ref), *old, *new) for ref, old, new in swaps]))

    async def destroy(self, refs: Sequence[KeyRef]) -> None:
        await self._fetch(_sql.mark, [digest(ref) for ref in refs])

    async def not_under(self, kek_id: str, after: KeyRef | None, limit: int) -> list[tuple[KeyRef, Wrapped]]:
        return listed(await self._fetch(_sql.not_under, kek_id, digest(after) if after else b"", limit))

    async def close(self) -> None:
        await self._database.close()

    async def _write(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> list[Any]:
        return await self._fetch(statement, *zip(*rows, strict=True)) if rows else []

    async def _fetch(self, statement: str, *values: Any) -> list[Any]:
        try:
            if not self._checked:
                await self._database.run(self._check)
            return list(await self._database.run(lambda connection: connection.fetch(statement, *values)))
        except PostgresError as error:
            if error.sqlstate == NO_PRIVILEGE:  # The usual advice is about the records' database.
                raise StoreError("this role lacks a privilege in the key database") from None
            raise PostgresError(f"in the key database, {error}", error.sqlstate) from None

    async def _check(self, connection: Connection) -> None:
        holds_records, holds_keys, replica = await connection.fetchrow(_sql.identify)
        if holds_records:
            raise StoreError(
                "the key database also holds records, so its backups would hold their keys: "
                "give the keys a database of their own"
            )
        if replica:
            raise StoreError("the key database is a replica, which may serve destroyed keys: use the primary")
        if not holds_keys:
            if not self._create:
                raise StoreError("the key database has no key table: check its URL")
            await connection.execute(_sql.schema)
        self._checked = True
