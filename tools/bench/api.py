"""Recall, learning and listing through the Python API."""

from agentexperience.core import Memory, RecallOutcome, ScopedMemory
from tools.bench import corpus
from tools.bench.harness import IDENTITY, Bench, Filled, header


async def run(bench: Bench) -> None:
    header()
    async for where in bench.filled():
        async with Memory(where.url) as memory:
            await _measure(bench, where, memory.acting_as(IDENTITY))


async def recall(mine: ScopedMemory, texts: list[str], number: int) -> None:
    found = await mine.recall(texts[number % len(texts)])
    if found.outcome is not RecallOutcome.COMPLETED:
        raise RuntimeError(f"a recall ended {found.outcome}: {found.reason}")


async def learn(mine: ScopedMemory, number: int) -> None:
    text = corpus.queries()[-1 - number % 500]
    async with mine.run("task", task=text, verify=corpus.VERIFY, recall=False) as run:
        corpus.act(run, number, text)
    if run.stored is None:
        raise RuntimeError(f"a run was not stored: {run.finalization}")


async def _measure(bench: Bench, where: Filled, mine: ScopedMemory) -> None:
    short, long = corpus.queries(), corpus.long_queries()
    await bench.time("recall", where, lambda number: recall(mine, short, number))
    await bench.time("recall, long request", where, lambda number: recall(mine, long, number))
    await bench.time("learn a five-call run", where, lambda number: learn(mine, number))
    await bench.time("list 50 lessons", where, lambda _: mine.lessons(), repeat=30)
