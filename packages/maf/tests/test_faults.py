import asyncio
import inspect
import logging
import sqlite3
import threading
from contextlib import closing

import pytest

from agentexperience.core import Memory, Run, Settings, check, tool_succeeded
from agentexperience.core.record.codec import record_to_json
from agentexperience.core.settings import Timeouts
from agentexperience.maf.testing import block_in, call
from agentexperience.sqlite import SqliteStore


async def test_a_secret_reaches_no_row_block_log_or_event(world, ask, caplog):
    secret, pasted = "k-123456", "sk-proj-" + "a1B2" * 10

    def sign_in(api_key: str, loudly: bool) -> str:
        if loudly:
            raise PermissionError(f"{api_key} was refused")
        return f"Error: {api_key} was refused"

    attempts = [call("sign_in", api_key=secret, loudly=loudly) for loudly in (True, False)]
    turns = [*attempts, call("release_lock", strategy="drain"), f"I used {secret}."]
    agent = world.wire(world.bare(turns, tools=[sign_in]), verify=tool_succeeded("release_lock"))
    with caplog.at_level(logging.DEBUG, "agentexperience"):
        await ask(agent, f"{world.request} with {secret} or {pasted}")
    (record,) = await world.records()
    block = (await world.mine.recall(world.request)).block
    await world.memory.close()

    files = [path.read_bytes() for path in world.path.parent.iterdir()]
    logs = [entry.getMessage() for entry in caplog.records if entry.name.startswith("agentexperience")]
    everything = repr((record_to_json(record), block, world.events, logs, files))
    assert "sign_in" in block
    assert secret not in everything
    assert pasted not in everything


async def test_a_store_that_never_answers_does_not_stall_the_agent(world, ask):
    class Silent(SqliteStore):
        def __getattribute__(self, name):
            found = super().__getattribute__(name)
            if name != "close" and inspect.iscoroutinefunction(found):
                return lambda *args, **kwargs: asyncio.Event().wait()
            return found

    settings = Settings(timeouts=Timeouts(recall=0.05, finalize=0.05, late=0.05))
    async with Memory(Silent(":memory:"), settings=settings, on_event=world.events.append) as memory:
        agent = world.learner(world.fix(), memory=memory)
        async with asyncio.timeout(4):
            assert (await ask(agent, world.request)).text == "Done."
    assert (len(agent.client.requests), len(world.failures)) == (3, 3)  # Block, hint, record.


@pytest.mark.parametrize("hook", ["verify", "identity"])
async def test_a_blocking_callback_leaves_the_event_loop_running(world, hook):
    loop, released, waited = asyncio.get_running_loop(), threading.Event(), []

    def block(value):
        loop.call_soon_threadsafe(released.set)
        waited.append(released.wait(2))
        return value

    hooks = {"verify": check("slow", lambda run: block(True)), "identity": lambda: block(world.identity)}
    await world.wire(world.bare(world.fix()), **{hook: hooks[hook]}).run(world.request)
    assert waited == [True]


async def test_a_run_is_committed_when_the_agent_returns(world, ask):
    await ask(world.learner(world.fix()), world.request)
    async with Memory(str(world.path)) as other:
        assert len((await other.acting_as(world.identity).lessons()).items) == 1


async def test_a_lost_write_is_logged_without_content(world, caplog):
    await world.learn()
    with closing(sqlite3.connect(world.path)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if not table.startswith("sqlite_"):
                database.execute(
                    f"CREATE TRIGGER x{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(FAIL, 'x'); END"
                )
    async with Memory(str(world.path)) as memory:
        assert (
            await world.learner(world.fix(), memory=memory, inject=False).run(world.request)
        ).text == "Done."
    assert [(entry.name, entry.levelname) for entry in caplog.records] == [("agentexperience", "WARNING")]
    assert "refund" not in caplog.text
    assert len(await world.records()) == 1


async def test_a_failing_verifier_is_reported_and_the_agent_answers(world, ask):
    agent = world.wire(world.bare(world.fix()), verify=check("broken", lambda run: 1 / 0))
    assert (await ask(agent, world.request)).text == "Done."
    assert (len(world.failures), await world.records()) == (1, [])


@pytest.mark.parametrize("step", ["start", "declare", "begin_call", "set_model", "finish"])
async def test_a_fault_of_our_own_never_reaches_the_agent(world, ask, monkeypatch, step):
    def broken(*args, **kwargs):
        raise RuntimeError("private words")

    monkeypatch.setattr(Run, step, broken)
    agent = world.agent(world.fix())
    response = await ask(agent, world.request)
    results = [part.result for message in response.messages for part in message.contents if part.result]
    assert (results, response.text, block_in(agent.client.requests[0])) == (
        ["exit=3", "released"],
        "Done.",
        "",
    )
    assert {event.reason for event in world.failures} == {"RuntimeError"}
