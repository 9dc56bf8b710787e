"""How recall's time grows with a scope and with its neighbours, and what its bounds cost in lessons.

`--sizes` gives the smaller scope. The larger one, and the other tenants together, hold ten times as much.
"""

from contextlib import AsyncExitStack
from functools import partial

from agentexperience.core import Memory
from tools.bench import corpus, exhaustive, loading, vectors
from tools.bench.harness import (
    IDENTITY,
    PATIENT,
    STORE_NAMES,
    Bench,
    Contender,
    header,
    race,
    recall,
    row,
    timed,
)
from tools.bench.loading import Plan


async def run(bench: Bench) -> None:
    small = min(bench.sizes, default=10_000)
    large = 10 * small
    shapes = (small, 0), (large, 0), (small, large)
    plans = [Plan(store, *shape) for store in bench.stores for shape in shapes]
    stores = dict(zip(plans, await loading.load(bench, plans), strict=True))
    embedder = await vectors.for_corpus(large)
    channels = {"text": None, "with vectors": embedder}
    queries = corpus.shuffled(corpus.queries())

    async with AsyncExitStack() as stack:
        contenders: dict[tuple[Plan, str], Contender] = {}
        for plan, where in stores.items():
            for channel, used in channels.items():
                memory = await stack.enter_async_context(Memory(where.url, embedder=used, settings=PATIENT))
                contenders[plan, channel] = timed(partial(recall, memory.acting_as(IDENTITY)))
        medians = await race(contenders, queries, bench.repeat)
    header("median ms", f"{small:,}", f"{large:,}", "ratio", f"{small:,} beside {large:,} of others", "ratio")
    for store in bench.stores:
        for channel in channels:
            base, *rest = (medians[Plan(store, *shape), channel] for shape in shapes)
            cells = (cell for each in rest for cell in (f"{each:.2f}", f"{each / base:.2f}×"))
            row(f"{STORE_NAMES[store]}, {channel}", f"{base:.2f}", *cells)

    print()
    header("Share of an exhaustive search's lessons", "records", "of others", *channels)
    for plan, where in stores.items():
        counts = await exhaustive.returned(where, embedder, queries[-min(bench.repeat, 100) :])
        cells = (f"{found / due:.1%} of {due}" for found, due in counts)
        row(STORE_NAMES[plan.store], f"{plan.size:,}", f"{plan.others:,}", *cells)
