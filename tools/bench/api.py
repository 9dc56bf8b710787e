"""Recall, learning and listing through the Python API."""

import sys

from msgspec.structs import replace

from agentexperience.core import CommitOutcome, Memory, ScopedMemory
from tools.bench import corpus, loading, vectors
from tools.bench.harness import IDENTITY, PATIENT, Bench, Filled, header, learn, recall


async def run(bench: Bench) -> None:
    header()
    plain = [where async for where in bench.filled()]
    for where in plain:
        async with Memory(where.url) as memory:
            await _measure(bench, where, memory.acting_as(IDENTITY), "")
            await _govern(bench, where, memory)
    try:
        embedder = await vectors.for_corpus(max(where.size for where in plain))
    except vectors.NoModelError as error:
        print(f"Vectors are left out: {error}", file=sys.stderr)
        return
    for where in await loading.load(bench, [loading.Plan(each.store, each.size) for each in plain]):
        async with Memory(where.url, embedder=embedder, settings=PATIENT) as memory:
            await _measure(bench, where, memory.acting_as(IDENTITY), ", with vectors")


async def _measure(bench: Bench, where: Filled, mine: ScopedMemory, how: str) -> None:
    short, long = corpus.queries(), corpus.long_queries()
    await bench.time(f"recall{how}", where, lambda n: recall(mine, short[n % len(short)]))
    await bench.time(f"recall, long request{how}", where, lambda n: recall(mine, long[n % len(long)]))
    await bench.time(f"learn a five-call run{how}", where, lambda n: learn(mine, short[-1 - n % 500]))
    if not how:
        await bench.time("list 50 lessons", where, lambda _: mine.lessons(), repeat=30)


async def _govern(bench: Bench, where: Filled, memory: Memory) -> None:
    mine = memory.acting_as(IDENTITY)
    # Revoking runs learned here leaves the corpus whole for the rows that follow.
    for text in corpus.queries()[:40]:
        await learn(mine, text)
    ids = [each.id for each in (await mine.lessons(limit=40)).items]

    async def revoke(n: int) -> None:
        result = await mine.lifecycle.revoke(ids[n], reason="measured", copies=False)
        if result.outcome is not CommitOutcome.COMMITTED:
            raise RuntimeError(f"a record was not revoked: {result.outcome}")

    await bench.time("revoke one record", where, revoke, repeat=30)
    await bench.time("read a history", where, lambda n: mine.lifecycle.history(ids[n]), repeat=30)

    async def erase(n: int) -> None:
        result = await mine.retention.erase(ids[n])
        if (result.records, result.scrubbed) != (1, True):
            raise RuntimeError(f"a record was not erased: {result}")

    await bench.time("erase one record", where, erase, repeat=5)

    subjects = [f"customer-{n}" for n in range(10)]
    for subject in subjects:
        theirs = memory.acting_as(replace(IDENTITY, subject=subject))
        for text in corpus.queries()[:10]:
            await learn(theirs, text)

    async def erase_subject(n: int) -> None:
        result = await mine.retention.erase(subject=subjects[n])
        if (result.records, result.scrubbed) != (10, True):
            raise RuntimeError(f"a subject was not erased: {result}")

    await bench.time("erase a subject's 10 records", where, erase_subject, repeat=5)
