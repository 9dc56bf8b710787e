import asyncio
import gc

import anyio
import pytest
from agent_framework import AgentResponse, Message, MiddlewareTermination, agent_middleware

from agentexperience.maf.testing import call


async def test_a_response_passes_through_unchanged(world, ask):
    def shape(response):
        return [(m.role, [(c.type, c.text, c.result) for c in m.contents]) for m in response.messages]

    wired = await ask(world.agent(world.fix()), world.request)
    assert shape(wired) == shape(await ask(world.bare(world.fix()), world.request))
    assert [(run.ending, run.task, run.result) for run in world.runs] == [
        ("Completed", world.request, "Done.")
    ]
    assert (world.outcomes(), world.failures) == ([("release_lock", False), ("release_lock", True)], [])


async def test_updates_pass_through_unchanged(world):
    async def updates(agent):
        return [[part.type for part in update.contents] async for update in agent.run("Go", stream=True)]

    assert await updates(world.agent(world.fix())) == await updates(world.bare(world.fix()))


async def test_an_error_is_raised_unchanged_and_recorded_by_type(world, ask):
    error = ConnectionError("private words")
    with pytest.raises(ConnectionError) as raised:
        await ask(world.agent([call("release_lock", strategy="drain"), error]), "Go")
    assert raised.value is error
    assert [(run.ending, run.error) for run in world.runs] == [("Failed", "ConnectionError")]


@pytest.mark.parametrize("how", ["task", "scope"])
async def test_cancelling_ends_the_run_and_fails_its_running_call(world, ask, how):
    async def wait() -> str:
        cancel()
        await asyncio.Event().wait()

    async def work():
        with scope:
            await ask(world.agent([call("wait")], tools=[wait]), "Go")

    scope = anyio.CancelScope()
    task = asyncio.create_task(work())
    cancel = task.cancel if how == "task" else scope.cancel
    await asyncio.wait([task])
    await world.memory.close()
    assert task.cancelled() or scope.cancelled_caught
    assert ([run.ending for run in world.runs], world.outcomes()) == (["Cancelled"], [("wait", False)])


async def test_leaving_a_stream_early_cancels_the_run(world):
    async with world.agent(world.fix()).run("Go", stream=True) as stream:
        await anext(stream)
    assert [run.ending for run in world.runs] == ["Cancelled"]


async def test_a_dropped_stream_is_finished_when_it_is_collected(world):
    async for _ in world.agent(world.fix()).run("Go", stream=True):
        break
    async with asyncio.timeout(5):
        while not world.runs:
            gc.collect()
            await asyncio.sleep(0.01)
    assert [run.ending for run in world.runs] == ["Cancelled"]


async def test_closing_the_memory_finishes_an_open_stream_once(world):
    stream = world.agent(world.fix()).run("Go", stream=True)
    await anext(stream)
    await world.memory.close()
    assert (await stream.get_final_response()).text == "Done."
    assert [run.ending for run in world.runs] == ["Cancelled"]


async def test_a_stream_that_is_stopped_after_its_check_passed_stores_nothing(world):
    agent = world.learner([call("release_lock", strategy="drain"), ["Done", "."]])
    async with agent.run(world.request, stream=True) as stream:
        async for update in stream:
            if update.text:
                break
    assert await world.records() == []


async def test_middleware_that_answers_for_the_agent_completes_the_run(world):
    @agent_middleware
    async def refuse(context, call_next):
        raise MiddlewareTermination(result=AgentResponse(messages=[Message("assistant", ["No."])]))

    assert (await world.agent([], middleware=[refuse]).run("Go")).text == "No."
    assert [(run.ending, run.result) for run in world.runs] == [("Completed", "No.")]
