"""Recall, learning and re-indexing with an embedder whose vectors are precomputed."""

import sys

from agentexperience.core import Memory
from tools.bench import api, loading, vectors
from tools.bench.harness import IDENTITY, PATIENT, Bench, header


async def run(bench: Bench) -> None:
    plans = [loading.Plan(store, size) for store in bench.stores for size in bench.sizes or (1_000, 10_000)]
    try:
        embedder = await vectors.for_corpus(max(plan.size for plan in plans))
    except vectors.NoModelError as error:
        print(f"Vectors are left out: {error}", file=sys.stderr)
        return
    header()
    for where in await loading.load(bench, plans):
        async with Memory(where.url, embedder=embedder, settings=PATIENT) as memory:
            await api.recall_and_learn(bench, where, memory.acting_as(IDENTITY))
