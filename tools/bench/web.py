"""How the time of each console page grows with a scope, through the ASGI app.

`--sizes` gives the smaller and the larger scope. Each has as many holdout runs as records.
"""

from contextlib import AsyncExitStack
from functools import partial

import httpx

from agentexperience.core import Memory, ScopedMemory
from agentexperience.web import console
from tools.bench import benefit, corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, STORE_NAMES, Bench, Filled, header, race, row, timed

_FAILURES_SKIPPED = 100


async def run(bench: Bench) -> None:
    sizes = min(bench.sizes, default=1_000), max(bench.sizes, default=100_000)
    plans = [loading.Plan(store, size, vectors=False) for store in bench.stores for size in sizes]
    filled = await loading.load(bench, plans)
    for where in filled:
        await benefit.assign(where, runs=where.size, records=where.size)
    header("page", "store", *(f"median ms at {size:,}" for size in sizes), "ratio")
    for small, large in zip(filled[::2], filled[1::2], strict=True):
        await compare(small, large, bench.repeat)


async def compare(small: Filled, large: Filled, repeat: int) -> None:
    async with AsyncExitStack() as stack:
        sites = []
        for where in (small, large):
            memory = await stack.enter_async_context(Memory(where.url, settings=PATIENT))
            transport = httpx.ASGITransport(console(memory, identify=lambda _: IDENTITY))
            client = await stack.enter_async_context(
                httpx.AsyncClient(transport=transport, base_url="http://localhost")
            )
            sites.append((client, await _pages(memory.acting_as(IDENTITY), where.size)))
        texts = corpus.shuffled(corpus.queries())[: repeat + repeat // 8]
        for name in sites[0][1]:
            views = {
                at: timed(partial(_view, client, *pages[name])) for at, (client, pages) in enumerate(sites)
            }
            few, many = (await race(views, texts, repeat)).values()
            row(name, STORE_NAMES[small.store], f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}×")


async def _pages(mine: ScopedMemory, size: int) -> dict[str, tuple[str, dict[str, str]]]:
    """Return each page's path and query. In a value, {text} is a request and {word} its longest word."""
    after = None
    for _ in range(min(size // 1_000, 10)):
        after = (await mine.lessons(limit=500, after=after)).next
    deep = {"after": after or ""}
    failures = await mine.failures(limit=_FAILURES_SKIPPED)
    return {
        "Lessons": ("/", {}),
        "Lessons, a deep page": ("/", deep),
        "Lessons, by status and task": ("/", {"status": "Validated", "task": "task"}),
        "Search for a word in every record": ("/", {"q": "task"}),
        "Search, a deep page": ("/", {"q": "task", **deep}),
        "Search with a status that none has": ("/", {"q": "task", "status": "Revoked"}),
        "Search for a request's longest word": ("/", {"q": "{word}"}),
        "Search for a word in none": ("/", {"q": "zqxzqx"}),
        "One record": (f"/records/{loading.record_id(size // 2)}", {}),
        "Try a request": ("/try", {"text": "{text}"}),
        "Benefit": ("/benefit", {}),
        "Failures": ("/failures", {}),
        "Failures, a deep page": ("/failures", {"after": failures.next or ""}),
    }


async def _view(client: httpx.AsyncClient, path: str, query: dict[str, str], text: str) -> None:
    word = max(text.split(), key=len)
    params = {name: value.format(text=text, word=word) for name, value in query.items()}
    if path == "/try":
        response = await client.post(path, data=params, headers={"sec-fetch-site": "same-origin"})
    else:
        response = await client.get(path, params=params)
    response.raise_for_status()
