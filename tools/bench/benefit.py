"""Both estimates over many assignments, and what they cost the invocations beside them."""

import asyncio
import multiprocessing
import re
import sqlite3
import statistics
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import asyncpg
from msgspec.structs import replace

from agentexperience.core import Memory, ScopedMemory
from agentexperience.core.benefit.policy import BenefitPolicy
from agentexperience.core.record.time import Instant
from tools.bench import corpus
from tools.bench.harness import IDENTITY, PATIENT, STORE_NAMES, Bench, Filled, header, row

_RECORDS, _ROWS, _BLOCK = 1_000, 1_000_000, 3
_SETTINGS = replace(PATIENT, benefit=BenefitPolicy(enabled=False))

# Each run is due three of the records, one run in ten is held out, and each record is a lesson of its own.
_SQLITE = """
CREATE TEMP TABLE shown AS SELECT row_number() OVER () - 1 AS place, experience_id, scope FROM records;
CREATE INDEX temp.places ON shown (place);
CREATE TEMP TABLE runs AS
WITH RECURSIVE series (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM series WHERE n + 1 < {runs})
SELECT n, printf('%08x-0000-4000-8000-%012x', n * 2654435761 % 4294967296, n) AS run_id,
       iif(n % 10, 'Treatment', 'Holdout') AS arm FROM series ORDER BY 2;
INSERT INTO trial_runs
SELECT 1, run_id, NULL, {now}, 'model', arm, {now}, n % 7 < 4, n % 3, n % 9, n % 5000 FROM runs;
INSERT INTO trial_lessons
SELECT scope, run_id, place, experience_id, {now}
  FROM runs CROSS JOIN shown ON place BETWEEN n / 10 % {starts} AND n / 10 % {starts} + {block} - 1;
INSERT INTO holdout_assignments
SELECT scope, run_id, experience_id, 1, arm, trial_runs.assigned_at
  FROM trial_lessons JOIN trial_runs USING (scope, run_id);
"""
_POSTGRES = """
CREATE TEMP TABLE shown AS
SELECT row_number() OVER () - 1 AS place, experience_id, scope FROM agent_experience_python.notes;
CREATE TEMP TABLE runs AS
SELECT n, md5(n::text)::uuid AS run_id, CASE WHEN n % 10 = 0 THEN 'Holdout' ELSE 'Treatment' END AS arm
  FROM generate_series(0, {runs} - 1) n;
CREATE TEMP TABLE due AS
SELECT * FROM runs CROSS JOIN generate_series(0, {block} - 1) k JOIN shown ON place = n / 10 % {starts} + k;
INSERT INTO agent_experience_python.trial_runs
       (scope, run_id, deadline_at, model, arm, assigned_at, outcome, failed_calls, tool_calls, tokens)
SELECT (SELECT scope FROM shown LIMIT 1), run_id, now(), 'model', arm, now(), (n % 7 < 4)::int, n % 3, n % 9,
       n % 5000 FROM runs;
INSERT INTO agent_experience_python.trial_lessons (scope, run_id, lesson, experience_id, assigned_at)
SELECT scope, run_id, place, experience_id, now() FROM due;
INSERT INTO agent_experience.experience_holdout_assignments
       (run_id, experience_id, tenant_id, application_id, project_id, revision, arm, assigned_at)
SELECT run_id, experience_id, scope[1], scope[2], scope[3], 1, arm, now() FROM due;
"""


async def _ours(mine: ScopedMemory) -> int:
    found = await mine.benefit.estimate()
    return found.treatment.runs + found.holdout.runs


async def _contracts(mine: ScopedMemory) -> int:
    found = (await mine.benefit.contract_estimate()).overall
    return found.treatment.runs + found.holdout.runs + found.pending


_ESTIMATES: dict[str, Callable[[ScopedMemory], Awaitable[int]]] = {
    "ours": _ours,
    "the contract's": _contracts,
}


async def run(bench: Bench) -> None:
    header("store", "rows", "estimate", "seconds", "peak MB", "invocation median ms", "p95 ms", "most ms")
    for store in bench.stores:
        for rows in bench.sizes or [_ROWS]:
            runs = -(-rows // _BLOCK)
            where = await _filled(bench, store, runs)
            for name in ("none", *_ESTIMATES):
                cost = ["", ""]
                if name in _ESTIMATES:  # A new process, so that its peak is the estimate's.
                    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                        cost = await asyncio.wrap_future(pool.submit(_alone, where.url, name, runs))
                times = sorted(await _invocations(where, name, bench.repeat))
                spread = statistics.median(times), times[int(len(times) * 0.95)], times[-1]
                row(STORE_NAMES[store], f"{rows:,}", name, *cost, *(f"{each:.1f}" for each in spread))


async def _filled(bench: Bench, store: str, runs: int) -> Filled:
    where = await bench.fill(store, _RECORDS, f"benefit-{runs}")
    await assign(where, runs=runs, records=_RECORDS)
    return where


async def assign(where: Filled, *, runs: int, records: int) -> None:
    """Fill the holdout of a store that has one scope."""
    sizes = {"runs": runs, "block": _BLOCK, "starts": records - _BLOCK + 1, "now": int(Instant.now())}
    if where.postgres:
        owner = await asyncpg.connect(where.postgres.superuser_url)
        await owner.execute(_POSTGRES.format(**sizes))
        await owner.execute("VACUUM ANALYZE")
        await owner.close()
    else:
        with closing(sqlite3.connect(where.url)) as connection:
            connection.executescript(f"PRAGMA cache_size = -400000; {_SQLITE.format(**sizes)}")


def _alone(url: str, name: str, runs: int) -> list[str]:
    """Return an estimate's seconds, and how far it raised the process's resident memory."""

    async def measure() -> list[str]:
        async with Memory(url) as memory:
            mine = memory.acting_as(IDENTITY)
            await mine.lessons(limit=1)
            before, started = _megabytes("VmRSS"), time.perf_counter()
            if (counted := await _ESTIMATES[name](mine)) < runs:
                raise RuntimeError(f"the estimate counted {counted} of {runs} runs")
            return [f"{time.perf_counter() - started:.1f}", f"{_megabytes('VmHWM') - before:.0f}"]

    return asyncio.run(measure())


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


async def _invocations(where: Filled, name: str, repeat: int) -> list[float]:
    """Time whole invocations from the start of an estimate to its end, or `repeat` of them without one."""
    requests = corpus.queries()
    times: list[float] = []
    async with Memory(where.url, settings=_SETTINGS, holdout=0.1) as memory:
        mine = memory.acting_as(IDENTITY)

        async def invoke(number: int) -> float:
            text, started = requests[number % len(requests)], time.perf_counter()
            async with mine.run("task", task=text, verify=corpus.VERIFY) as run:
                corpus.act(run, number, text)
            if run.stored is None or run.recalled is None or run.recalled.outcome != "Completed":
                raise RuntimeError(f"an invocation failed: {run.finalization}")
            return (time.perf_counter() - started) * 1000

        for number in range(20):
            await invoke(number)
        estimate = asyncio.ensure_future(_ESTIMATES[name](mine)) if name in _ESTIMATES else None
        while not estimate.done() if estimate else len(times) < repeat:
            times.append(await invoke(len(times)))
            await asyncio.sleep(0.02)
        if estimate:
            await estimate
    return times
