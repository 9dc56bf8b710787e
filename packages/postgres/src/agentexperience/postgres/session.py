"""Running named statements for one caller, under that caller's bounds."""

import contextlib
import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Concatenate

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Authorization
from agentexperience.core.ports import Access
from agentexperience.postgres.catalog import Catalog, read_catalog
from agentexperience.postgres.database import Connection, Database
from agentexperience.postgres.faults import DRIVER_FAULTS, NO_PRIVILEGE, PostgresError, translated
from agentexperience.postgres.vault import Vault

_LOOK_AGAIN_SECONDS = 60.0


@dataclass(slots=True)
class Session:
    """One connection, for one operation. Outside a transaction, each statement is one round trip."""

    connection: Connection
    catalog: Catalog
    access: Access
    vault: Vault

    async def fetch(self, name: str, *arguments: object) -> list[Any]:
        """Run a statement whose $1 is the scope, whose $2 is the bounds, and whose others are given."""
        scope = self.access.scope
        rows: list[Any] = await self.connection.fetch(
            self.catalog.statement(name, scope), scope.fields, _bounds(self.access.authorization), *arguments
        )
        return rows

    def transaction(self) -> Any:
        """Begin a transaction, unless the work is in the host's already."""
        if self.access.transaction is not None:
            return contextlib.nullcontext()
        return self.connection.transaction(isolation="read_committed")


class Sessions:
    def __init__(self, database: Database, vault: Vault) -> None:
        self.database = database
        self.vault = vault
        self._catalog: Catalog | None = None
        self._read_at = 0.0
        self.exact_scope_only = False
        """Set for good once the grants table is found missing or unreadable."""

    def forget(self) -> None:
        """Read the catalog again on the next use."""
        self._catalog = None

    async def fetch(self, access: Access, name: str, *arguments: object) -> list[Any]:
        """Run one statement, and give its connection back before the rows are opened."""
        return await self.run(access, Session.fetch, name, *arguments)

    async def run[**P, T](
        self,
        access: Access,
        work: Callable[Concatenate[Session, P], Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Await `work`, which must be safe to repeat: it is tried again if its connection was dead."""
        return await self._run(access, lambda session: work(session, *args, **kwargs), repeatable=True)

    async def run_once[**P, T](
        self,
        access: Access,
        work: Callable[Concatenate[Session, P], Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        return await self._run(access, lambda session: work(session, *args, **kwargs), repeatable=False)

    async def _run[T](
        self, access: Access, work: Callable[[Session], Awaitable[T]], *, repeatable: bool
    ) -> T:
        async def on(connection: Connection) -> T:
            catalog = self._catalog
            # An administrator may add a schema, a table or a privilege while we run.
            if catalog is None or time.monotonic() - self._read_at > _LOOK_AGAIN_SECONDS:
                catalog = self._catalog = await read_catalog(connection, borrows=not self.exact_scope_only)
                self.exact_scope_only = not catalog.borrows
                self._read_at = time.monotonic()
            return await work(Session(connection, catalog, access, self.vault))

        try:
            if access.transaction is None:
                return await self.database.run(on, repeatable=repeatable)
            return await _in_hosts_transaction(access.transaction, on)
        except PostgresError as error:
            if (error.sqlstate or "").startswith(("42", "3F")):
                self.forget()
            if error.sqlstate in ("42P01", NO_PRIVILEGE) and repeatable and not self.exact_scope_only:
                await self._run(access, _nothing, repeatable=False)  # Reads the catalog again.
                if self.exact_scope_only:
                    return await self._run(access, work, repeatable=True)
                self.forget()
            raise


async def _nothing(_: Session) -> None:
    pass


async def _in_hosts_transaction[T](connection: Connection, work: Callable[[Connection], Awaitable[T]]) -> T:
    try:
        if not hasattr(connection, "is_in_transaction") or not connection.is_in_transaction():
            raise UsageError("transaction= needs an asyncpg connection that is in a transaction")
        # Our failure must not be the host's. `transaction()` refuses one that was begun with plain SQL.
        await connection.execute("SAVEPOINT agentexperience")
        try:
            result = await work(connection)
        except BaseException:
            await connection.execute("ROLLBACK TO agentexperience; RELEASE agentexperience")
            raise
        await connection.execute("RELEASE agentexperience")
        return result
    except DRIVER_FAULTS as error:
        raise translated(error) from None


@functools.lru_cache(maxsize=1024)
def _bounds(authorization: Authorization) -> tuple[str, ...]:
    return tuple("" if bound is None else f"={bound}" for bound in authorization.bounds)
