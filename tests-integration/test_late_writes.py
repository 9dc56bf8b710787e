"""Writes that outlast their agent's wait, and keyed rows that cannot be read."""

import asyncio

import pytest
from msgspec.structs import replace

from agentexperience.core import Settings, Timeouts, tool_succeeded
from agentexperience.postgres import PostgresStore
from tools.testdb.proxy import proxy

HASTY = Timeouts(recall=20, join=20, finalize=0.2, background=20)


@pytest.fixture
def gate():
    return asyncio.Event()


@pytest.fixture
def slow(open_memory, events, gate, monkeypatch):
    """A memory whose writes of runs wait for the gate, as they would for a full pool."""
    memory = open_memory(Settings(timeouts=HASTY), on_event=events.append)
    for name in ("insert", "swap_run"):

        async def held(*arguments, write=getattr(memory.store, name)):  # noqa: B008
            await gate.wait()
            return await write(*arguments)

        monkeypatch.setattr(memory.store, name, held)
    return memory


async def turn(mine, step, *, key="ticket", error=None, **options):
    run = mine.run("triage", task="the refund is stuck", key=key, **options)
    run.record_call("refund", {"step": step}, error=error)
    await run.finish()
    return run


async def steps(mine, id):
    attempts = (await mine.get(id)).payload.attempts
    return [call.arguments["step"] for attempt in attempts for call in attempt.tool_calls]


@pytest.mark.parametrize("key", [None, "ticket"])
async def test_a_write_that_outlasts_the_timeout_is_stored_and_reported(slow, identity, gate, events, key):
    run = await turn(slow.acting_as(identity), 1, key=key, verify=tool_succeeded("refund"))
    assert run.stored is None
    gate.set()
    await slow.close()

    assert [each.outcome for each in events if each.operation == "finalize"] == [
        "OutcomeUnknown",
        "Validated",
    ]
    assert (await run.finish()).id == run.stored.id


async def test_late_turns_keep_their_order(slow, mine, identity, gate):
    for step in range(3):
        await turn(slow.acting_as(identity), step)
    gate.set()
    await slow.close()

    assert await steps(mine, (await mine.settle("ticket", passed=True)).id) == [0, 1, 2]


async def test_a_late_pass_does_not_overrule_a_later_turn_on_another_worker(slow, mine, identity, gate):
    late = await turn(slow.acting_as(identity), 1, verify=tool_succeeded("refund"))
    await turn(mine, 2, error="exit 3")
    gate.set()
    await slow.close()

    assert late.finalization.reason == "a later turn of the run was stored first"
    assert [(each.invocations, each.calls) for each in await mine.open_runs()] == [(1, 1)]


async def test_a_damaged_keyed_run_is_listed_and_reported_and_hides_no_other(memory, mine, events):
    for key in "ab":
        await turn(mine, 1, key=key)
    row = await memory.store.read_run(mine._access, "a")
    await memory.store.swap_run(mine._access, replace(row, version=row.version + 1, state="{"))

    assert [(each.key, each.calls) for each in await mine.open_runs()] == [("a", 0), ("b", 1)]
    assert [(each.outcome, each.run_id) for each in events if each.failed] == [("Unreadable", row.run_id)]


async def test_callers_that_give_up_share_one_attempt_to_connect(postgres, database):
    async with proxy(postgres.address) as between:
        store = PostgresStore(database.via(between.port).app_url, max_size=1)
        await store.database._pool()
        between.stall()
        before = between.connections
        for _ in range(5):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(store.database.run(lambda each: each.fetchval("SELECT 1")), 0.05)
        between.resume()

        assert await store.database.run(lambda each: each.fetchval("SELECT 1")) == 1
        assert between.connections == before + 1
        await store.close()
