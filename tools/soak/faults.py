"""Each store's faults. A fault lasts while its context is open."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

from tools.soak.fleet import Fleet
from tools.soak.plan import Plan
from tools.testdb import Server
from tools.testdb.proxy import Proxy


@dataclass(frozen=True)
class Fault:
    during: Callable[[Fleet], AbstractAsyncContextManager[None]]
    fails: str | None = "finalize"
    """The operation that must be reported as failed, which proves that the fault was real."""


type Faults = dict[str, Fault]


def of_any_store(plan: Plan) -> Faults:
    victims = cycle(range(plan.processes))

    @asynccontextmanager
    async def kill(fleet: Fleet) -> AsyncIterator[None]:
        await fleet.replace(next(victims))
        yield

    hang = {"hang the embedder": Fault(partial(_ordered, "hang"), "index")}
    return hang | ({"kill a worker": Fault(kill, None)} if plan.kills else {})


def of_sqlite(path: Path) -> Faults:
    def set_mode(mode: int) -> None:
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").chmod(mode)

    @asynccontextmanager
    async def read_only(fleet: Fleet) -> AsyncIterator[None]:
        set_mode(0o444)
        fleet.tell("reopen")
        try:
            yield
        finally:
            set_mode(0o644)

    @asynccontextmanager
    async def locked(_: Fleet) -> AsyncIterator[None]:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            while not connection.in_transaction:
                with suppress(sqlite3.OperationalError):
                    connection.execute("BEGIN IMMEDIATE")
                await asyncio.sleep(0.001)
            yield

    return {
        "fill the disk": Fault(partial(_ordered, "full")),
        "make the file read-only": Fault(read_only),
        "hold the write lock": Fault(locked),
    }


def of_postgres(server: Server, proxy: Proxy) -> Faults:
    @asynccontextmanager
    async def restart(_: Fleet) -> AsyncIterator[None]:
        await asyncio.to_thread(server.restart)
        yield

    @asynccontextmanager
    async def stall(_: Fleet) -> AsyncIterator[None]:
        proxy.stall()
        try:
            yield
        finally:
            proxy.resume()

    return {
        "restart the server": Fault(restart, None),
        "stall the connections": Fault(stall),
        "exhaust the pool": Fault(partial(_ordered, "exhaust")),
    }


@asynccontextmanager
async def _ordered(order: str, fleet: Fleet) -> AsyncIterator[None]:
    fleet.tell(order)
    try:
        yield
    finally:
        fleet.tell("heal")
