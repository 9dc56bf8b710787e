"""Filling large stores quickly: a few real runs are copied under other requests, a process for each store."""

import asyncio
import multiprocessing
import os
import shutil
from array import array
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core import Memory, Scope, Settings
from agentexperience.core.governance.initial import initial_event
from agentexperience.core.identity import Authorization
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.recall.summary import content_hash
from agentexperience.core.recall.terms import embedded_text
from agentexperience.core.record.ids import experience_id, uuid8
from agentexperience.core.record.index import Entry, Noted
from agentexperience.core.record.vectors import Embedding
from agentexperience.core.stores import vector_index_for
from tools import testdb
from tools.bench import benefit, corpus, vectors
from tools.bench.harness import IDENTITY, Bench, Filled

_BATCH = 500
_TENANT_SIZE = 1_000


@dataclass(frozen=True)
class Plan:
    store: str
    size: int
    others: int = 0
    """How many records belong to other tenants, a thousand to each."""
    vectors: bool = True


def access_to(scope: Scope) -> Access:
    return Access(Authorization.of(IDENTITY.principal, scope), scope)


def record_id(number: int) -> UUID:
    """Return the ID of the record that holds the corpus's request of this number."""
    return experience_id(_run_id(number), IDENTITY.scope)


async def shared(bench: Bench, default: Sequence[int] = (1_000, 10_000)) -> list[Filled]:
    """Return each store at each size, loaded once for all suites, with as many holdout runs as records."""
    wanted = [(store, size) for store in bench.stores for size in bench.sizes or default]
    for where in await load(
        bench, [Plan(*each, vectors=False) for each in wanted if each not in bench.shared]
    ):
        await benefit.assign(where, runs=where.size, records=where.size)
        bench.shared[where.store, where.size] = where
    return [bench.shared[each] for each in wanted]


async def load(bench: Bench, plans: Sequence[Plan]) -> list[Filled]:
    """Return a store of its own for each plan."""
    if any(plan.vectors for plan in plans):
        await vectors.for_corpus(max(plan.size + plan.others for plan in plans))  # Embed once, for all.
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        slowest_first = sorted(plans, key=lambda plan: (plan.store != "postgres", -plan.size - plan.others))
        loaded = await asyncio.gather(*(_load(bench, plan, pool) for plan in slowest_first))
    return [loaded[slowest_first.index(plan)] for plan in plans]


async def roomy(database: testdb.Db) -> None:
    """Let an HNSW index be built in memory."""
    await testdb.execute(
        database.superuser_url, f"ALTER DATABASE {database.name} SET maintenance_work_mem = '512MB'"
    )


async def hnsw_indexes(database: testdb.Db) -> list[tuple[str, str]]:
    """Return each HNSW index's name and definition. Without one, the times would be those of a scan."""
    listing = "SELECT indexname, indexdef FROM pg_indexes WHERE indexdef LIKE '%USING hnsw%'"
    if not (indexes := await testdb.execute(database.superuser_url, listing)):
        raise RuntimeError("no HNSW index was built")
    return indexes


async def _load(bench: Bench, plan: Plan, pool: ProcessPoolExecutor) -> Filled:
    in_process = asyncio.get_running_loop().run_in_executor
    if plan.store == "sqlite":
        # Suites that learn must not change a kept file, so they are given a copy.
        path = Path(mkdtemp(dir=bench.scratch), f"{plan.size}+{plan.others}{'-vectors' * plan.vectors}.db")
        if bench.keep and (bench.keep / path.name).exists():
            shutil.copy(bench.keep / path.name, path)
        else:
            await in_process(pool, _fill_now, str(path), plan)
            if bench.keep:
                bench.keep.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, bench.keep / "partial")
                (bench.keep / "partial").replace(bench.keep / path.name)
        return Filled(plan.store, plan.size, str(path))
    assert bench.server
    database = bench.cleanup.enter_context(bench.server.database())
    await in_process(pool, _fill_now, database.app_url, plan)
    if plan.vectors:
        await roomy(database)
        async with Memory(database.owner_url) as owner:
            await owner.migrate(vectors=True, dimension=vectors.DIMENSION)
        await hnsw_indexes(database)
    await testdb.execute(database.superuser_url, "VACUUM ANALYZE")
    return Filled(plan.store, plan.size, database.app_url, database)


def _fill_now(url: str, plan: Plan) -> None:
    asyncio.run(_fill(url, plan))


async def _fill(url: str, plan: Plan) -> None:
    total = plan.size + plan.others
    texts, originals, settings = corpus.requests(total), await _originals(), Settings()
    table = (await vectors.for_corpus(total)).table if plan.vectors else {}
    async with Memory(url) as memory:
        index = vector_index_for(memory.store) if plan.vectors else None
        for start in (*range(0, plan.size, _BATCH), *range(plan.size, total, _BATCH)):
            scope, end = IDENTITY.scope, plan.size
            if start >= plan.size:
                scope, end = Scope(f"other-{(start - plan.size) // _TENANT_SIZE}", "bench", "bench"), total
            numbers = range(start, min(start + _BATCH, end))
            entries = [_copy(originals[n % len(originals)], scope, n, texts[n], settings) for n in numbers]
            if not all(await memory.store.insert(access_to(scope), entries)):
                raise RuntimeError("a record was not stored")
            if index is not None:
                made = [
                    _embedding(e, texts[n], table[texts[n]]) for n, e in zip(numbers, entries, strict=True)
                ]
                if any(each.outcome != "Written" for each in await index.write(access_to(scope), made)):
                    raise RuntimeError("a vector was not stored")


async def _originals() -> list[Noted]:
    async with Memory(":memory:") as memory:
        mine = memory.acting_as(IDENTITY)
        await corpus.fill(mine, corpus.requests(200))
        ids = [each.id for each in (await mine.lessons(limit=200)).items]
        return list((await memory.store.get(access_to(IDENTITY.scope), ids)).values())


def _run_id(number: int) -> UUID:
    return uuid8(number.to_bytes(8))


def _copy(original: Noted, scope: Scope, number: int, text: str, settings: Settings) -> Entry:
    """File a run under another request, as a lesson of its own."""
    assert original.note
    run_id, record = _run_id(number), original.record
    record = replace(
        record,
        id=experience_id(run_id, scope),
        source_run_id=run_id,
        scope=scope,
        payload=replace(record.payload, task_summary=text),
    )
    note = replace(original.note, fingerprint=run_id.hex)
    event = initial_event(record)
    return entry_for(record, note, (event,), settings.block)


def _embedding(entry: Entry, text: str, vector: vectors.Floats) -> Embedding:
    return Embedding(
        id=entry.record.id,
        revision=entry.record.revision,
        model_id=vectors.MODEL,
        content_hash=content_hash(vectors.MODEL, embedded_text(text)),
        vector=array("f", vector.tobytes()),
    )
