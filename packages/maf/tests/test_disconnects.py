"""A web server cancels a stream's anyio scope when its client goes."""

import gc
import weakref
from contextvars import copy_context
from typing import Literal

import anyio
import pytest

from agentexperience.maf.invocation import current
from agentexperience.maf.testing import call


@pytest.mark.parametrize("interrupted", ["card", "credit"])
async def test_a_call_cut_off_by_a_disconnect_does_not_change_the_lesson(world, ask, interrupted):
    scope = None

    async def refund(method: Literal["card", "credit"]) -> str:
        if scope:
            scope.cancel()
            await anyio.sleep_forever()
        return "refunded" if method == "credit" else "exit=3"

    async def turn(key, method):
        agent = world.bare([call("refund", method=method), "Done."], tools=[refund])
        await ask(world.wire(agent, key=key, verify=None), world.request)

    for key in ("calm", "cut-off"):
        await turn(key, "card")
        if key == "cut-off":
            with anyio.CancelScope() as scope:
                await turn(key, interrupted)
            scope = None
            with anyio.fail_after(10):
                while (await world.mine.open_runs())[0].calls < 2:  # noqa: ASYNC110
                    await anyio.sleep(0.01)
        await turn(key, "credit")
        await world.mine.settle(key, passed=True)

    block = (await world.mine.recall(world.request)).block
    assert "2 of 2 runs" in block
    assert [line for line in block.splitlines() if line.startswith(("Failed", "Fix"))] == [
        'Failed: refund(method="card") → exit 3',
        'Fix: refund(method="credit")',
    ]
    assert world.failures == []


async def test_a_context_that_outlives_a_request_does_not_keep_its_run(world, ask):
    contexts, runs = [], []

    async def connect() -> str:
        contexts.append(copy_context())  # As a pooled connection's transport and timers do.
        runs.append(weakref.ref(current().run))
        return "connected"

    agent = world.agent([call("connect"), "Done."] * 3, tools=[connect])
    for _ in range(3):
        await ask(agent, "Go")
    await world.memory.close()
    gc.collect()

    assert [run() for run in runs] == [None] * 3


async def test_a_run_and_its_raw_text_are_freed_without_the_cycle_collector(world):
    held = []

    async def connect() -> str:
        run = current().run
        held.extend(map(weakref.ref, (run, run._journal.recorder)))
        return "connected"

    agent = world.agent([call("connect"), "Done."], tools=[connect])
    gc.disable()
    try:
        await agent.run("Go")
        await world.memory.close()
        assert [each() for each in held] == [None, None]
    finally:
        gc.enable()
