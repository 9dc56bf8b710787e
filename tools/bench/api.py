"""Recall, learning and reading through the Python API."""

from agentexperience.core import Memory, ScopedMemory
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, Bench, Filled, header, learn, recall

_READS = 30
_SUMS = 3


async def run(bench: Bench) -> None:
    header()
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=PATIENT) as memory:
            await recall_and_learn(bench, where, memory.acting_as(IDENTITY))
            await _read(bench, where, memory.acting_as(IDENTITY))


async def recall_and_learn(bench: Bench, where: Filled, mine: ScopedMemory) -> None:
    short, long = corpus.queries(), corpus.long_queries()
    await bench.time("recall", where, lambda n: recall(mine, short[n % len(short)]))
    await bench.time("recall, long request", where, lambda n: recall(mine, long[n % len(long)]))
    await bench.time("learn a five-call run", where, lambda n: learn(mine, short[-1 - n % 500]))


async def _read(bench: Bench, where: Filled, mine: ScopedMemory) -> None:
    texts, id, benefit = corpus.shuffled(corpus.queries()), loading.record_id, mine.benefit
    await bench.time("explain", where, lambda n: mine.explain(texts[n]), _READS)
    await bench.time("get", where, lambda n: mine.get(id(n)), _READS)
    await bench.time("describe", where, lambda n: mine.describe(id(n)), _READS)
    await bench.time("list 50 lessons", where, lambda _: mine.lessons(), _READS)
    await bench.time("search", where, lambda n: mine.lessons(search=max(texts[n].split(), key=len)), _READS)
    await bench.time("list 50 failures", where, lambda _: mine.failures(), _READS)
    page = await mine.lessons()
    await bench.time("estimate the benefit", where, lambda _: benefit.estimate(), _SUMS)
    await bench.time("the contract's estimate", where, lambda _: benefit.contract_estimate(), _SUMS)
    await bench.time("measure a page", where, lambda _: benefit.measured(page), _SUMS)
    await bench.time("export", where, lambda _: benefit.export(bench.scratch / "measured.md"), _SUMS)
