"""A memory on each store, and shorthand for teaching it."""

import pytest

from agentexperience.core import Identity, Memory, Scope


@pytest.fixture(params=["sqlite"])
def url(tmp_path):
    """An empty, migrated database."""
    return str(tmp_path / "lessons.db")


@pytest.fixture
async def open_memory(url):
    """Open more memories on the test's database, with any options."""
    opened = []

    def open_one(**options):
        opened.append(Memory(url, **options))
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
