"""Candidates from a real streaming replica, as the restricted role under row-level security."""

import asyncio
import json
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Administration, Memory, Settings, Timeouts, UsageError
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.postgres import PostgresStore, replica
from tools import testdb
from tools.testdb.processes import free_port
from tools.testdb.proxy import proxy

PATIENT = Settings(timeouts=Timeouts(recall=20, vectors=10, hint=20, finalize=30, background=30))
LOCK, PARCEL, INVOICE = (
    "Release the stuck database lock",
    "Trace my missing parcel",
    "Correct a wrong invoice",
)


@pytest.fixture(scope="module")
def standby():
    try:
        with testdb.streaming() as standby:
            yield standby
    except testdb.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
async def db(standby):
    with standby.primary.database() as db:
        await standby.catch_up()
        yield db


@pytest.fixture
async def reading(db, standby, events):
    """Open a memory that searches on the replica, or on whatever stands in for it."""
    async with AsyncExitStack() as stack:

        async def reading(target=None, *, patience=10, **options):
            target = target or db.via(standby.port).app_url
            store = PostgresStore(db.app_url, replica=target, replica_patience=patience)
            memory = Memory(store, settings=PATIENT, on_event=events.append, **options)
            return await stack.enter_async_context(memory)

        yield reading


async def shown(mine, text):
    found = await mine.recall(text)
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


def outages(events):
    return [event.outcome for event in events if event.operation == "replica"]


async def test_lessons_and_hints_appear_once_the_replica_has_them(reading, standby, identity, learn, events):
    mine = (await reading()).acting_as(identity)

    async def hint():
        async with mine.run("other", task="Something else entirely") as run:
            run.record_call("refund", {"force": True}, error="exit 3")
            return await run.hint()

    await standby.pause()
    id = await learn(mine, LOCK, fix=True)
    assert await mine.get(id)
    assert (await shown(mine, LOCK), await hint()) == ([], "")

    await standby.catch_up()
    assert await shown(mine, LOCK) == [id]
    assert "Fix: refund(force=false)" in await hint()
    assert [event for event in events if event.failed] == []


@pytest.mark.pgvector
async def test_vectors_are_searched_on_the_replica(reading, db, standby, identity, learn, events):
    if not standby.primary.has_pgvector:
        pytest.skip("the local PostgreSQL has no pgvector")
    mine = (await reading(embedder=ScriptedEmbedder())).acting_as(identity)
    async with Memory(db.app_url) as writer:
        id = await learn(writer.acting_as(identity), LOCK)
    await standby.pause()
    await mine.index.rebuild()
    assert [each.cosine for each in (await mine.recall(LOCK)).lessons] == [None]

    await standby.pause()
    assert [each.cosine for each in (await mine.recall(LOCK)).lessons] == [pytest.approx(1)]
    await mine.retention.erase(id)
    assert await shown(mine, LOCK) == []
    assert [event for event in events if event.failed] == []


@pytest.mark.parametrize("change", ["revoke", "erase", "end the grant"])
async def test_what_the_primary_has_withdrawn_is_never_shown(change, reading, standby, identity, learn):
    memory, admin = await reading(), Administration("dana", authorized_at=datetime.now(UTC))
    owner, borrower = (
        memory.acting_as(replace(identity, scope=replace(identity.scope, team=team))) for team in "ab"
    )
    id = await learn(owner, LOCK, fix=True)
    to = replace(identity.scope, team="b")
    issued = await owner.grants.issue(id, to=to, reason="shared", expires=timedelta(days=1), admin=admin)
    await standby.pause()
    assert await shown(owner, LOCK) == await shown(borrower, LOCK) == [id]

    match change:
        case "revoke":
            await owner.lifecycle.revoke(id, reason="wrong")
        case "erase":
            await owner.retention.erase(id)
        case _:
            await owner.grants.revoke(issued.grant.id, reason="over", admin=admin)

    kept = change == "end the grant"
    assert await shown(owner, LOCK) == ([id] if kept else [])
    lost = await borrower.recall(LOCK)
    assert (lost.outcome, lost.block, lost.lessons) == ("Completed", "", ())
    async with owner.run("other", task="Something else entirely") as run:
        run.record_call("refund", {"force": True}, error="exit 3")
        assert bool(await run.hint()) == kept


class Balancer:
    """One address for two servers: each connection comes from the next pool in `turns`."""

    def __init__(self):
        self.turns, self._lent = iter(()), {}

    async def acquire(self):
        pool = next(self.turns)
        connection = await pool.acquire()
        self._lent[connection] = pool
        return connection

    async def release(self, connection, **options):
        await self._lent.pop(connection).release(connection, **options)


@pytest.mark.parametrize("removal", [False, True])
async def test_servers_at_different_points_leave_no_gap_in_the_cache(
    removal, reading, db, standby, identity, learn, events
):
    writer = (await reading()).acting_as(identity)
    old, doomed = await learn(writer, LOCK, "release"), await learn(writer, INVOICE, "correct")
    await standby.pause()
    new = await learn(writer, PARCEL, "trace")
    if removal:
        await writer.lifecycle.revoke(doomed, reason="wrong")

    async with (
        asyncpg.create_pool(db.via(standby.port).app_url, min_size=1) as behind,
        asyncpg.create_pool(db.app_url, min_size=1) as ahead,
    ):
        balancer = Balancer()
        store = (await reading(balancer)).store
        for order in range(64):
            mine = Memory(store, settings=PATIENT, on_event=events.append).acting_as(identity)
            balancer.turns = iter([(behind, ahead)[order >> at & 1] for at in range(6)] + [ahead] * 99)
            assert await shown(mine, LOCK) == [old]
            assert await shown(mine, PARCEL) in ([], [new])
            balancer.turns = iter([ahead] * 99)
            assert await shown(mine, PARCEL) == [new]
    assert outages(events) == []


async def test_a_replica_that_is_down_is_reported_once(reading, db, identity, learn, events):
    mine = (await reading(db.via(free_port()).app_url)).acting_as(identity)
    id = await learn(mine, LOCK)

    assert await asyncio.gather(*(shown(mine, LOCK) for _ in range(5))) == [[id]] * 5
    assert await shown(mine, LOCK) == [id]
    assert outages(events) == ["Unavailable"]


async def test_a_stalled_replica_is_left_alone_and_then_used_again(
    reading, db, standby, identity, learn, events, monkeypatch
):
    async with proxy(("127.0.0.1", standby.port)) as path:
        memory = await reading(db.via(path.port).app_url, patience=0.1)
        mine = memory.acting_as(identity)
        id = await learn(mine, LOCK)
        await standby.catch_up()
        assert await shown(mine, LOCK) == [id]
        await memory.store.searches._tasks.drain()

        path.stall()
        assert await shown(mine, LOCK) == [id]
        await memory.store.searches._tasks.drain()
        connections = path.connections
        assert [await shown(mine, LOCK) for _ in range(5)] == [[id]] * 5
        assert (outages(events), path.connections) == (["Unavailable"], connections)

        path.resume()
        monkeypatch.setattr(replica, "_REST_SECONDS", 0)
        assert await shown(mine, LOCK) == [id]
        await memory.close()
        assert outages(events) == ["Unavailable", "Recovered"]


async def test_the_doctor_tells_how_the_replica_stands(reading, db, standby):
    async def finding(url=None):
        *_, last = (await (await reading(url)).store.diagnose()).findings
        assert last.topic == "replica"
        return last.text if not last.ok else None

    assert await finding() is None
    assert "it is a primary" in await finding(db.app_url)
    assert "no physical copy" in await finding(standby.superuser_url)
    assert "cannot be reached" in await finding(db.via(free_port()).app_url)
    await standby.pause()
    assert "paused" in await finding()


def test_the_command_takes_a_replica(db, standby):
    def doctor(url):
        options = ["--db", url, "--replica", db.via(standby.port).app_url]
        command = [sys.executable, "-m", "agentexperience.cli", "doctor", "--json", *options]
        return subprocess.run(command, capture_output=True, text=True)

    assert json.loads(doctor(db.app_url).stdout)["findings"][-1]["text"] == "caught up"
    assert "only PostgreSQL has replicas" in doctor(":memory:").stderr


@pytest.mark.parametrize("patience", [0, -1, float("nan"), "1"])
def test_patience_must_be_a_time(patience):
    with pytest.raises(UsageError, match="replica_patience"):
        PostgresStore("postgresql:///a", replica="postgresql:///b", replica_patience=patience)
