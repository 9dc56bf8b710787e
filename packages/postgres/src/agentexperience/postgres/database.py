"""Connections: our own pool on each event loop, or the host's pool."""

import asyncio
import inspect
import re
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import asyncpg

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres.connecting import Connector
from agentexperience.postgres.faults import DRIVER_FAULTS, LOST_CONNECTION, translated
from agentexperience.postgres.lending import Connection as Connection
from agentexperience.postgres.lending import KeepingLender, Lender

_CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 1.0
_POOL_ONLY = inspect.signature(asyncpg.create_pool).parameters.keys() - {"connection_class", "record_class"}


@dataclass(slots=True)
class _PerLoop:
    lender: Lender | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    keeper: Any = None


class Database:
    """Runs work on a pooled connection, and raises only `StoreError`."""

    def __init__(self, target: Any, *, max_size: int = 10, **options: Any) -> None:
        self._url = re.sub(r"^[^:]*:", "postgresql:", target.strip()) if isinstance(target, str) else None
        self._hosts_pool = None if isinstance(target, str) else target
        if self._url is None and not hasattr(target, "acquire"):
            raise UsageError("a PostgreSQL store needs a URL or an asyncpg pool")
        self._options = {"timeout": _CONNECT_SECONDS, **options}
        self._max_size = max_size
        self._loops: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _PerLoop] = (
            weakref.WeakKeyDictionary()
        )

    async def run[T](self, work: Callable[..., Awaitable[T]], /, *args: Any, repeatable: bool = True) -> T:
        """Await `work(connection, *args)`. If it is `repeatable`, a connection found dead costs one retry."""
        try:
            lender = await self._pool()
            for last in (not repeatable, True):
                connection, kept = await lender.take(), False
                try:
                    result = await work(connection, *args)
                    kept = lender.keeps(connection)
                    return result
                except LOST_CONNECTION:
                    if last:
                        raise
                    if self._url is not None:  # After a restart the other idle ones are dead too.
                        await lender.settle()
                        await lender.pool.expire_connections()
                finally:
                    if not kept:
                        await lender.give_back(connection)
        except DRIVER_FAULTS as error:
            raise translated(error) from None
        raise AssertionError("unreachable")

    async def close(self) -> None:
        """Close this event loop's pool. The host's pool is left open."""
        if (mine := self._loops.get(asyncio.get_running_loop())) and mine.keeper is not None:
            await mine.keeper.aclose()

    async def _pool(self) -> Lender:
        loop = asyncio.get_running_loop()
        if self._url is None:
            if getattr(self._hosts_pool, "_loop", loop) is not loop:
                raise StoreError(
                    "the pool that this store was given belongs to another event loop: "
                    "make it in the loop that uses it, or give the store a URL"
                )
            return Lender(self._hosts_pool)
        mine = self._loops.get(loop) or self._loops.setdefault(loop, _PerLoop())
        if mine.lender is None:
            async with mine.opening:
                if mine.lender is None:
                    connector = Connector(self._options.get("connect") or asyncpg.connect)
                    mine.keeper = self._keep(await self._open(connector), connector)
                    mine.lender = await anext(mine.keeper)
        return mine.lender

    async def _keep(self, pool: Any, connector: Connector) -> Any:
        # A loop that shuts down closes its generators, so a pool ends with its loop even if nobody closes it.
        loop = asyncio.get_running_loop()
        hooked = "setup" in self._options or "reset" in self._options  # They are due at every use.
        lender = Lender(pool) if hooked else KeepingLender(pool)
        try:
            yield lender
        finally:
            self._loops.pop(loop, None)
            try:
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await lender.settle()
                    await pool.close()
            except DRIVER_FAULTS:
                pool.terminate()
            finally:
                connector.close()

    async def _open(self, connector: Connector) -> Any:
        options = dict(self._options)
        uncached = {name: each for name, each in options.items() if name not in _POOL_ONLY}
        uncached["statement_cache_size"] = 0
        try:
            probe = await connector.open(self._url, **uncached)
        except ValueError, IndexError, OverflowError:  # Its message may quote the URL.
            raise StoreError(
                "the PostgreSQL URL cannot be read: write postgresql://user:password@host:port/name, "
                "and percent-encode special characters in the password"
            ) from None
        try:
            # A pooler makes up the process ID, and may give each transaction to another backend.
            if await probe.fetchval("SELECT pg_backend_pid()") != probe.get_server_pid():
                options.setdefault("statement_cache_size", 0)
            await probe.close()
        finally:
            probe.terminate()
        pooled: dict[str, Any] = {"min_size": 0, "reset": _leave_as_it_is, **options}
        pooled["connect"] = connector.connect
        return await asyncpg.create_pool(self._url, max_size=self._max_size, **pooled)


async def _leave_as_it_is(_: Connection) -> None:
    """We set nothing that outlasts a transaction, so a round trip to reset a connection would be wasted."""
