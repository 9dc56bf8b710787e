"""A memory on each store, and shorthand for teaching it."""

import asyncio
import base64
import os
from functools import partialmethod

import pytest
from msgspec.structs import replace

from agentexperience.core import Identity, Memory, Scope, Settings, Timeouts
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import EnvelopeKeyStore, LocalKek, SqliteKeys

STORES = os.environ.get("AGENTEXPERIENCE_TEST_STORES", "sqlite,postgres").split(",")


@pytest.fixture(params=STORES)
def url(request, tmp_path, monkeypatch):
    """An empty, migrated database. PostgreSQL is used as the restricted role, under row-level security."""
    fixture = request.getfixturevalue
    if request.param == "sqlite":
        return str(tmp_path / "lessons.db")
    traits = set(request.param.split("+"))
    if not traits <= {"postgres", "sealed", "pgbouncer"}:
        pytest.fail(
            f"a store is sqlite, postgres, sealed, pgbouncer or sealed+pgbouncer, not {request.param!r}"
        )
    if "sealed" in traits:  # Every PostgreSQL store that the test opens gets the keys.
        keyed = partialmethod(PostgresStore.__init__, keys=fixture("keys"))
        monkeypatch.setattr(PostgresStore, "__init__", keyed)
    database = fixture("database")
    return (fixture("pooler").through(database) if "pgbouncer" in traits else database).app_url


@pytest.fixture
def keys(tmp_path):
    store = EnvelopeKeyStore(SqliteKeys(tmp_path / "keys.db"), LocalKek("test", bytes(range(32))))
    yield store
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(store.close())


@pytest.fixture
def keys_in_environment(keys, tmp_path, monkeypatch):
    """Give another process the same keys."""
    monkeypatch.setenv("AGENTEXPERIENCE_KEYS", str(tmp_path / "keys.db"))
    monkeypatch.setenv("AGENTEXPERIENCE_KEK", f"test:{base64.b64encode(bytes(range(32))).decode()}")


@pytest.fixture
async def open_memory(url):
    """Open more memories on the test's database, with any options."""
    opened = []

    def open_one(settings=Settings(), **options):  # noqa: B008
        if settings.timeouts == Timeouts():  # A busy machine must not look like a slow store.
            settings = replace(settings, timeouts=Timeouts(recall=20, vectors=10, finalize=30, background=30))
        opened.append(Memory(url, settings=settings, **options))
        return opened[-1]

    yield open_one
    for memory in opened:
        await memory.close()


@pytest.fixture
def events():
    return []


@pytest.fixture
def memory(open_memory, events):
    return open_memory(on_event=events.append)


@pytest.fixture
def identity():
    return Identity(principal="svc", scope=Scope("acme", "support", "refunds"))


@pytest.fixture
def mine(memory, identity):
    return memory.acting_as(identity)


@pytest.fixture
def learn():
    """Store one run that calls `tool`, failing first if `fix` is set, and return its record's ID."""

    async def learn(mine, task, tool="refund", *, passed=True, fix=False, task_id="triage", **options):
        async with mine.run(task_id, task=task, recall=False, **options) as run:
            if fix:
                run.record_call(tool, {"force": True}, error="exit 3")
            run.record_call(tool, {"force": False}, result="ok")
            run.verdict(passed)
        assert run.stored, run.finalization
        return run.stored.id

    return learn
