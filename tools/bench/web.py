"""How the time of each console page grows with a scope, through the ASGI app.

`--sizes` gives the smaller and the larger scope. Each has as many holdout runs as records.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from uuid import UUID

import httpx

from agentexperience.core import Memory, ScopedMemory
from agentexperience.web import console
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, STORE_NAMES, Bench, Filled, fresh, header, race, row, timed

_FAILURES_SKIPPED = 100


async def run(bench: Bench) -> None:
    filled = await loading.shared(bench, default=(1_000, 100_000))
    sizes = min(where.size for where in filled), max(where.size for where in filled)
    header("page", "store", *(f"median ms at {size:,}" for size in sizes), "ratio")
    for store in bench.stores:
        await compare(bench.shared[store, sizes[0]], bench.shared[store, sizes[1]], bench.repeat)
    print()
    header()
    for where in filled:
        await _changes(bench, where)


@asynccontextmanager
async def _site(where: Filled) -> AsyncIterator[tuple[httpx.AsyncClient, ScopedMemory]]:
    async with Memory(where.url, settings=PATIENT) as memory:
        app = console(memory, identify=lambda _: IDENTITY, allow=("revoke", "supersede", "erase"))
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            yield client, memory.acting_as(IDENTITY)


async def _changes(bench: Bench, where: Filled) -> None:
    async with _site(where) as (client, mine):

        async def post(id: UUID, change: str, **fields: object) -> None:
            (await client.post(f"/api/records/{id}/{change}", json=fields)).raise_for_status()

        best, *ids = await fresh(mine, 25)
        better = {"reason": "measured", "replacement": str(best)}
        await bench.time("supersede", where, lambda n: post(ids[n], "supersede", **better), 10)
        await bench.time("revoke", where, lambda n: post(ids[-1 - n], "revoke", reason="measured"), 10)
        await bench.time("erase", where, lambda n: post(ids[n], "erase", confirm=True), 3)


async def compare(small: Filled, large: Filled, repeat: int) -> None:
    async with AsyncExitStack() as stack:
        sites = []
        for where in (small, large):
            client, mine = await stack.enter_async_context(_site(where))
            sites.append((client, await _pages(mine, where.size)))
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
