"""Filled stores, and timing calls against them."""

import itertools
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

from agentexperience.core import Identity, Memory, RecallOutcome, Scope, ScopedMemory
from agentexperience.core.flows.recalling.request import Recalled
from agentexperience.core.record.vectors import Fallback
from agentexperience.core.settings import Settings, Timeouts
from tools import testdb
from tools.bench import corpus

IDENTITY = Identity(principal="bench", scope=Scope("bench", "bench", "bench"))
STORE_NAMES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
PATIENT = Settings(timeouts=Timeouts(recall=60, vectors=60))
"""The defaults, except that a slow recall is timed and not cut short."""
_WARM_UP = 20
_ROUNDS = 8
_run_numbers = itertools.count()

type Contender = Callable[[Sequence[str]], Awaitable[list[float]]]
"""Handles each text in turn, and returns the milliseconds that each took."""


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
    """Empty where each suite is to choose."""
    stores: list[str]
    repeat: int
    cleanup: ExitStack
    server: testdb.Server | None = None
    keep: Path | None = None
    shared: dict[tuple[str, int], Filled] = field(default_factory=dict)
    """The stores that `loading.shared` has filled so far."""
    _medians: dict[str, dict[str, float]] = field(default_factory=dict)

    async def fill(self, store: str, size: int, name: str) -> Filled:
        """Make a store that no other suite shares."""
        database = None
        if store == "postgres":
            assert self.server
            database = self.cleanup.enter_context(self.server.database())
        url = database.app_url if database else str(self.scratch / f"{name}.db")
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
        self._medians.setdefault(name, {})[f"{STORE_NAMES[where.store]}, {where.size:,}"] = median
        return median

    def summarize(self) -> None:
        """Print the medians since the last summary, with a column for each store and size."""
        if columns := list(dict.fromkeys(column for each in self._medians.values() for column in each)):
            print()
            header("median ms", *columns)
            for name, medians in self._medians.items():
                row(name, *(f"{medians[each]:,.1f}" if each in medians else "" for each in columns))
        self._medians.clear()


async def timings(call: Callable[[int], Awaitable[object]], repeat: int) -> list[float]:
    """Return the sorted times of `repeat` calls in milliseconds, after a warm-up."""
    warm_up = min(_WARM_UP, repeat // 5)
    times = []
    for number in range(warm_up + repeat):
        started = time.perf_counter()
        await call(number)
        times.append((time.perf_counter() - started) * 1000)
    return sorted(times[warm_up:])


async def race[K](contenders: Mapping[K, Contender], texts: list[str], repeat: int) -> dict[K, float]:
    """Return each contender's median. They take turns, so that noise hits all alike; no text comes twice."""
    warm_up = len(texts) // 10
    asked = texts[warm_up:][:repeat]
    times: dict[K, list[float]] = {name: [] for name in contenders}
    for contender in contenders.values():
        await contender(texts[:warm_up])
    for turn in range(_ROUNDS):
        for name in reversed(times) if turn % 2 else times:
            times[name] += await contenders[name](asked[turn::_ROUNDS])
    return {name: statistics.median(each) for name, each in times.items()}


def timed(call: Callable[[str], Awaitable[object]]) -> Contender:
    async def contender(texts: Sequence[str]) -> list[float]:
        times = []
        for text in texts:
            started = time.perf_counter()
            await call(text)
            times.append((time.perf_counter() - started) * 1000)
        return times

    return contender


async def recall(mine: ScopedMemory, text: str) -> Recalled:
    """Recall, and refuse to time an answer that a fault cut short."""
    found = await mine.recall(text)
    if found.outcome is not RecallOutcome.COMPLETED or found.fallback not in (None, Fallback.NOT_CONFIGURED):
        raise RuntimeError(f"a recall ended {found.outcome} ({found.fallback}): {found.reason}")
    return found


async def learn(mine: ScopedMemory, text: str) -> UUID:
    async with mine.run("task", task=text, verify=corpus.VERIFY, recall=False) as run:
        corpus.act(run, next(_run_numbers), text)
    if run.stored is None or run.stored.id is None:
        raise RuntimeError(f"a run was not stored: {run.finalization}")
    return run.stored.id


async def fresh(mine: ScopedMemory, count: int) -> list[UUID]:
    """Learn records to change or erase, so that the corpus stays whole for the rows that follow."""
    return [await learn(mine, text) for text in corpus.shuffled(corpus.queries())[:count]]


async def add_turn(mine: ScopedMemory, key: str, task: str, result: str = "ok") -> None:
    """Add a turn of two calls to a keyed run."""
    async with mine.run("task", task=task, key=key, recall=False) as run:
        run.record_call("unlock", {"force": True}, error="exit 75")
        run.record_call("unlock", {"force": False}, result=result)
    if run.finalization is None or run.finalization.outcome != "Open":
        raise RuntimeError(f"a turn was not stored: {run.finalization}")


def header(*names: str) -> None:
    names = names or ("operation", "store", "records", "median ms", "p95 ms")
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
