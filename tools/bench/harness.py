"""Filled stores, and timing calls against them."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from agentexperience.core import Identity, Memory, Scope
from tools import testdb
from tools.bench import corpus

IDENTITY = Identity(principal="bench", scope=Scope("bench", "bench", "bench"))
_WARM_UP = 20


@dataclass(frozen=True)
class Filled:
    store: str
    size: int
    url: str
    """On PostgreSQL, the restricted role's, under row-level security."""
    postgres: testdb.Db | None = None


@dataclass
class Bench:
    scratch: Path
    sizes: list[int]
    stores: list[str]
    repeat: int
    cleanup: ExitStack
    server: testdb.Server | None = None
    _filled: dict[tuple[str, int], Filled] = field(default_factory=dict)

    async def filled(self) -> AsyncIterator[Filled]:
        """Yield each store at each size. Suites share them, so they grow by what a suite learns."""
        for store in self.stores:
            for size in self.sizes:
                if (store, size) not in self._filled:
                    self._filled[store, size] = await self._fill(store, size)
                yield self._filled[store, size]

    async def _fill(self, store: str, size: int) -> Filled:
        database = None
        if store == "postgres":
            assert self.server
            database = self.cleanup.enter_context(self.server.database())
        url = database.app_url if database else str(self.scratch / f"{size}.db")
        async with Memory(url) as memory:
            await corpus.fill(memory.acting_as(IDENTITY), corpus.requests(size))
        if database:
            await testdb.execute(database.superuser_url, "VACUUM ANALYZE")
        return Filled(store, size, url, database)

    async def time(
        self, name: str, where: Filled, call: Callable[[int], Awaitable[object]], repeat: int | None = None
    ) -> float:
        """Print a row for `call`, which is given a counter, and return its median in milliseconds."""
        times = await timings(call, repeat or self.repeat)
        median = statistics.median(times)
        row(name, where.store, f"{where.size:,}", f"{median:.2f}", f"{times[int(len(times) * 0.95)]:.2f}")
        return median


async def timings(call: Callable[[int], Awaitable[object]], repeat: int) -> list[float]:
    """Return the sorted times of `repeat` calls in milliseconds, after a warm-up."""
    warm_up = min(_WARM_UP, repeat // 5)
    times = []
    for number in range(warm_up + repeat):
        started = time.perf_counter()
        await call(number)
        times.append((time.perf_counter() - started) * 1000)
    return sorted(times[warm_up:])


def header(*names: str) -> None:
    names = names or ("operation", "store", "records", "median ms", "p95 ms")
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
