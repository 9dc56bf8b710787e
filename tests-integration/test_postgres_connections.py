"""PostgreSQL as it is met in production: pooled, restarted, slow, misconfigured and far away."""

import asyncio
import logging
import socket
import traceback
from urllib.parse import urlsplit

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Authorization, ExperienceError, Identity, Memory, Scope, UsageError
from agentexperience.core.settings import Settings, Timeouts
from agentexperience.postgres import PostgresStore
from tools.testdb.proxy import proxy

REQUEST = "the refund is stuck on a database lock"
PATIENT = Settings(timeouts=Timeouts(recall=30, finalize=30))
HASTY = Settings(timeouts=Timeouts(recall=0.1, finalize=0.1, reflect=0.05, background=0.1))


async def recalled(mine):
    found = await mine.recall(REQUEST)
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


@pytest.fixture
async def wire(postgres):
    async with proxy(postgres.address) as wire:
        yield wire


async def test_text_that_jsonb_refuses_does_not_cost_the_lesson(mine):
    async with mine.run("triage", task=f"{REQUEST} \x00 \ud83d") as run:
        run.record_call("read", {"ratio": float("inf"), "k\x00": "\udc00"}, error="a\x00b \ud83d \\u0000")
        run.record_call("read", {"ratio": float("nan")}, result={"k\x00": "\ud83d"})
        run.verdict(True)

    failed, _ = (await mine.get(run.stored.id)).payload.attempts[0].tool_calls
    assert failed.error == "a\ufffdb \ufffd \\u0000"
    assert [lesson.id for lesson in (await mine.recall(f"\x00{REQUEST}\ud83d")).lessons] == [run.stored.id]


@pytest.mark.parametrize("tenant", ["a\x00b", "a\ud83d"])
def test_an_identifier_that_postgres_cannot_hold_is_refused(tenant):
    with pytest.raises(UsageError, match="tenant"):
        Scope(tenant, "support", "refunds")


async def serve_many_tenants(memory, learn):
    async def serve(tenant):
        mine = memory.acting_as(Identity(principal="svc", scope=Scope(tenant, "support", "refunds")))
        id = await learn(mine, REQUEST)
        for _ in range(3):
            assert await recalled(mine) == [id]

    await asyncio.gather(*map(serve, "abcdefgh"))


async def test_tenants_share_a_poolers_backends_and_leave_no_bounds_on_them(pooler, database, learn):
    url = pooler.through(database).app_url
    async with Memory(url, settings=PATIENT) as memory:
        await serve_many_tenants(memory, learn)

    next_client = await asyncpg.connect(url, statement_cache_size=0)
    for _ in range(6):  # Twice round the pooler's backends.
        assert await next_client.fetchval("SELECT count(*) FROM agent_experience.experience_records") == 0
    await next_client.close()


async def test_the_hosts_pool_works_behind_a_pooler_and_is_left_open(pooler, database, learn):
    async with asyncpg.create_pool(pooler.through(database).app_url, statement_cache_size=0) as pool:
        async with Memory(PostgresStore(pool), settings=PATIENT) as memory:
            await serve_many_tenants(memory, learn)

        assert await pool.fetchval("SELECT 1") == 1


def test_a_memory_outlives_its_event_loop(database, identity, learn):
    memory = Memory(database.app_url, settings=PATIENT)
    mine = memory.acting_as(identity)

    id = asyncio.run(learn(mine, REQUEST))

    assert asyncio.run(recalled(mine)) == asyncio.run(recalled(mine)) == [id]
    asyncio.run(memory.close())


async def test_the_hosts_pool_on_another_loop_is_named_as_the_cause(database, identity):
    async with asyncpg.create_pool(database.app_url, min_size=1) as pool:
        mine = Memory(PostgresStore(pool)).acting_as(identity)

        found = await asyncio.to_thread(asyncio.run, mine.recall(REQUEST))

    assert found.outcome == "Failed"
    assert "another event loop" in found.reason


@pytest.mark.parametrize("loop_notices", [True, False])
async def test_memory_goes_on_after_the_server_restarts(postgres, database, identity, learn, loop_notices):
    async with Memory(database.app_url, settings=PATIENT) as memory:
        mine = memory.acting_as(identity)
        id = await learn(mine, REQUEST)
        await asyncio.gather(*(recalled(mine) for _ in range(4)))

        if loop_notices:
            await asyncio.to_thread(postgres.restart)
        else:
            postgres.restart()  # The loop is blocked, so the pool still takes its connections for live.

        assert await mine.get(await learn(mine, "rotate the signing keys"))
        assert await recalled(mine) == [id]


async def test_a_refused_authorization_never_connects(wire, database, identity):
    async with Memory(database.via(wire.port).app_url) as memory:
        outsider = memory.acting_as(
            replace(identity, authorization=Authorization(principal="svc", tenant="rival"))
        )
        async with outsider.run("triage", task=REQUEST) as run:
            run.verdict(True)

        assert run.finalization.outcome == "NotAuthorized"
        assert (await outsider.lessons()).outcome == "Denied"
        assert wire.connections == 0
        await memory.acting_as(identity).lessons()
        assert wire.connections > 0


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("postgresql://{user}:hunter2@{server}/{name}", "user or password"),
        ("postgresql://{user}:hunter2@{closed}/{name}", "cannot be reached"),
        ("postgresql://{user}:hunter2@127.0.0.1:port/{name}", "URL"),
        ("postgresql://{user}:hunter2@127.0.0.1:99999/{name}", "URL"),
        ("postgresql://127.0.0.1:hunter2/x@{server}/{name}", "URL"),
        ("postgresql://{user}:[hunter2@{server}/{name}", "URL"),
        ("postgresql://{user}@{server}/{name}?password=hunter2&sslmode=hunter2", "URL"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(empty_database, identity, caplog, template, cause):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = template.format(
            user=empty_database.role,
            server=urlsplit(empty_database.app_url).netloc.rpartition("@")[2],
            closed=f"127.0.0.1:{closed.getsockname()[1]}",
            name=empty_database.name,
        )
        async with Memory(url, settings=PATIENT) as memory:
            mine = memory.acting_as(identity)
            async with mine.run("triage", task=REQUEST) as run:
                run.verdict(True)
            with pytest.raises(ExperienceError, match=cause) as raised:
                await mine.lessons()

    assert run.stored is None
    assert cause in caplog.text
    said = [
        caplog.text,
        repr(run.finalization),
        repr(memory.store),
        *traceback.format_exception(raised.value),
    ]
    assert "hunter2" not in "".join(said)


async def run_unanswered(memory, identity):
    async with asyncio.timeout(4):  # Far over the settings' limits, and under any of the driver's own.
        async with memory.acting_as(identity).run("triage", task=REQUEST) as run:
            run.verdict(True)
        await memory.close()
    assert (run.block, run.stored) == ("", None)


async def test_a_server_that_accepts_and_never_answers_holds_neither_a_run_nor_closing(identity, events):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://app:secret@127.0.0.1:{silent.getsockname()[1]}/lessons"

        await run_unanswered(Memory(url, settings=HASTY, on_event=events.append), identity)

    assert {event.operation for event in events if event.failed} == {"inject", "finalize"}


async def test_a_server_that_stops_answering_holds_neither_a_run_nor_closing(wire, database, identity):
    memory = Memory(database.via(wire.port).app_url, settings=HASTY)
    await asyncio.gather(*(memory.acting_as(identity).lessons() for _ in range(4)))

    wire.stall()

    await run_unanswered(memory, identity)


async def test_learning_takes_one_round_trip_and_a_warm_recall_two(wire, database, identity, learn):
    async with Memory(database.via(wire.port).app_url, settings=PATIENT) as memory:
        mine = memory.acting_as(identity)
        id = await learn(mine, REQUEST)
        await recalled(mine)

        wire.round_trips = 0
        await learn(mine, "rotate the signing keys")
        assert wire.round_trips == 1

        wire.round_trips = 0
        assert await recalled(mine) == [id]
        assert wire.round_trips == 2
