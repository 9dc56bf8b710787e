"""What one run costs PostgreSQL: a recall, five calls of which one fails, and the stored record.

`--sizes` gives the records that the scope starts with, and `--repeat` the runs that are averaged.
"""

import statistics
import time
from pathlib import Path
from typing import NamedTuple

from agentexperience.core import Event, Memory, ScopedMemory
from agentexperience.core.testing import ScriptedEmbedder
from tools import testdb
from tools.bench import corpus
from tools.bench.harness import IDENTITY, PATIENT, Bench, header, row
from tools.testdb.proxy import proxy

_WARM_UP = 20
_DIMENSION = 384
_TABLES = """
SELECT c.oid::regclass::text, pg_table_size(c.oid), pg_indexes_size(c.oid)
  FROM pg_class c WHERE relkind = 'r' AND relnamespace::regnamespace::text LIKE 'agent_experience%'
"""
_LOG = "SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
_BACKENDS = "SELECT pid FROM pg_stat_activity WHERE usename = $1 AND datname = current_database()"


class Kind(NamedTuple):
    name: str
    vectors: bool = False
    keyed: bool = False
    holdout: float = 0.0


_KINDS = (
    Kind("plain"),
    Kind("with vectors", vectors=True),
    Kind("keyed: two turns, then settled", keyed=True),
    Kind("with a 10% holdout", holdout=0.1),
)


async def run(bench: Bench) -> None:
    if bench.server is None:
        print("This suite needs PostgreSQL.")
        return
    header(
        *("a run", "records", "got a lesson", "rows", "table kB", "index kB", "WAL kB"),
        *("round trips", "commits", "server CPU ms", "median ms"),
    )
    for size in bench.sizes or (1_000,):
        for kind in _KINDS:
            if bench.server.has_pgvector or not kind.vectors:
                await _measure(bench, bench.server, kind, size)


async def _measure(bench: Bench, server: testdb.Server, kind: Kind, size: int) -> None:
    db = (await bench.fill("postgres", size, "cost")).postgres
    assert db is not None
    embedder = ScriptedEmbedder(dimension=_DIMENSION) if kind.vectors else None
    if embedder:
        async with Memory(db.owner_url, embedder=embedder) as owner:
            await owner.migrate()
            await owner.acting_as(IDENTITY).index.rebuild()
    texts = corpus.requests(size + _WARM_UP + bench.repeat)
    events: list[Event] = []
    async with (
        proxy(server.address) as path,
        Memory(
            db.via(path.port).app_url,
            embedder=embedder,
            holdout=kind.holdout,
            settings=PATIENT,
            on_event=events.append,
        ) as memory,
    ):
        mine = memory.acting_as(IDENTITY)

        async def play(numbers: range) -> list[tuple[float, bool]]:
            played = []
            for number in numbers:
                started = time.perf_counter()
                helped = await _one_run(mine, kind, number, texts[number])
                await memory._runtime.tasks.drain()
                played.append(((time.perf_counter() - started) * 1000, helped))
            return played

        await play(range(size, size + _WARM_UP))
        stored = await _stored(db)
        # After a checkpoint each page's first change logs the whole page, as it does in production.
        await testdb.execute(db.superuser_url, "CHECKPOINT")
        [log], trips, cpu = await testdb.execute(db.superuser_url, _LOG), path.round_trips, await _cpu(db)
        times, helped = zip(*await play(range(size + _WARM_UP, len(texts))), strict=True)
        [log_after], cpu_after = await testdb.execute(db.superuser_url, _LOG), await _cpu(db)
        trips = path.round_trips - trips
    if faults := [event for event in events if event.failed]:
        raise RuntimeError(f"a run met a fault: {faults[0]}")
    rows, table, index = (after - before for before, after in zip(stored, await _stored(db), strict=True))
    totals = rows, table / 1000, index / 1000, (log_after[0] - log[0]) / 1000, trips, log_after[1] - log[1]
    row(
        kind.name,
        f"{size:,}",
        f"{statistics.mean(helped):.0%}",
        *(f"{total / bench.repeat:.1f}" for total in totals),
        f"{(cpu_after - cpu) / bench.repeat:.1f}" if cpu else "not visible",
        f"{statistics.median(times):.1f}",
    )


async def _one_run(mine: ScopedMemory, kind: Kind, number: int, text: str) -> bool:
    key = f"ticket-{number}" if kind.keyed else None
    async with mine.run("task", task=text, key=key, verify=None if key else corpus.VERIFY) as first:
        corpus.act(first, number, text)
    if key:
        async with mine.run("task", task=text, key=key) as second:
            second.record_call("reply", {}, result="sent")
        await mine.settle(key, passed=True, check="stayed-closed")
    return bool(first.block)


async def _stored(db: testdb.Db) -> tuple[int, int, int]:
    """Count the rows, and the bytes of tables and of indexes."""
    await testdb.execute(db.superuser_url, "VACUUM ANALYZE")
    names, tables, indexes = zip(*await testdb.execute(db.superuser_url, _TABLES), strict=True)
    counts = " + ".join(f"(SELECT count(*) FROM {name})" for name in names)
    [(rows,)] = await testdb.execute(db.superuser_url, f"SELECT {counts}")
    return rows, sum(tables), sum(indexes)


async def _cpu(db: testdb.Db) -> float:
    """Sum the milliseconds that the application's backends have run. Only a local Linux server shows them."""
    processes = [
        Path("/proc", str(pid)) for (pid,) in await testdb.execute(db.superuser_url, _BACKENDS, db.role)
    ]
    return sum(
        int((each / "schedstat").read_text().split()[0]) / 1e6
        for each in processes
        if each.exists() and db.name.encode() in (each / "cmdline").read_bytes()
    )
