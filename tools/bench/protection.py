"""What each protection adds to a recall. Every variant has a store of its own, and they take turns."""

import atexit
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from agentexperience.core import Administration, KeyRing, Memory
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import EnvelopeKeyStore, LocalKek, SqliteKeys
from tools import testdb
from tools.bench import corpus
from tools.bench.harness import IDENTITY, PATIENT, Bench, Contender, header, race, recall, row, timed

_GRANTS = 1_000


async def plain(url: str, texts: list[str]) -> Memory:
    memory = Memory(url, settings=PATIENT)
    await corpus.fill(memory.acting_as(IDENTITY), texts)
    return memory


async def with_grants(url: str, texts: list[str]) -> Memory:
    """The same requests can be found, but some are another team's, each lent by a grant."""
    lent = min(_GRANTS, len(texts) // 2)
    memory = await plain(url, texts[lent:])
    owner = memory.acting_as(replace(IDENTITY, scope=replace(IDENTITY.scope, team="lender")))
    await corpus.fill(owner, texts[:lent])
    admin, page = Administration("bench", datetime.now(UTC)), None
    while page is None or page.next:
        page = await owner.lessons(limit=100, after=page.next if page else None)
        for lesson in page.items:
            issued = await owner.grants.issue(
                lesson.id,
                to=IDENTITY.scope,
                reason="measured",
                expires=timedelta(days=1),
                admin=admin,
                disclosure="LessonAndApproach",
            )
            if issued.outcome != "Created":
                raise RuntimeError(f"a grant was not issued: {issued.outcome}")
    return memory


async def with_signing(url: str, texts: list[str]) -> Memory:
    memory = Memory(url, settings=PATIENT, signing=KeyRing({"bench": bytes(range(32))}))
    await corpus.fill(memory.acting_as(IDENTITY), texts)
    return memory


async def with_sealing(url: str, texts: list[str]) -> Memory:
    """The keys are in a local file under a local KEK, so no KMS's round trip is counted."""
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    keys = EnvelopeKeyStore(SqliteKeys(f"{folder.name}/keys.db"), LocalKek("bench", bytes(range(32))))
    memory = Memory(PostgresStore(url, keys=keys), settings=PATIENT)
    await corpus.fill(memory.acting_as(IDENTITY), texts)
    return memory


VARIANTS: dict[str, tuple[Callable[[str, list[str]], Awaitable[Memory]], tuple[str, ...]]] = {
    "plain": (plain, ("sqlite", "postgres")),
    "1,000 live grants": (with_grants, ("sqlite", "postgres")),
    "signing": (with_signing, ("sqlite", "postgres")),
    "sealing": (with_sealing, ("postgres",)),
}
"""How each variant fills an empty database, and the stores that have it."""


async def run(bench: Bench) -> None:
    header("recall", "store", "records", "median ms", "times plain")
    for store in bench.stores:
        for size in bench.sizes or (10_000,):
            async with AsyncExitStack() as stack:
                contenders: dict[str, Contender] = {}
                for name, (fill, stores) in VARIANTS.items():
                    if store in stores:
                        database = None
                        if store == "postgres":
                            assert bench.server
                            database = stack.enter_context(bench.server.database())
                        path = bench.scratch / f"protection-{size}-{len(contenders)}.db"
                        memory = await fill(
                            database.app_url if database else str(path), corpus.requests(size)
                        )
                        stack.push_async_callback(memory.close)
                        if database:
                            await testdb.execute(database.superuser_url, "VACUUM ANALYZE")
                        contenders[name] = timed(partial(recall, memory.acting_as(IDENTITY)))
                medians = await race(contenders, corpus.shuffled(corpus.queries()), bench.repeat)
            for name, median in medians.items():
                row(name, store, f"{size:,}", f"{median:.2f}", f"{median / medians['plain']:.2f}")
