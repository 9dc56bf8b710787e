import asyncio
import sys
from typing import Literal

import pytest
from agent_framework import Content, MCPStdioTool, MiddlewareTermination, function_middleware

from agentexperience.core import tool_succeeded
from agentexperience.maf.testing import block_in, call


async def test_parallel_calls_keep_the_models_order(world, ask):
    done = asyncio.Event()

    async def slow() -> str:
        await done.wait()
        return "late"

    async def quick() -> str:
        done.set()
        return "early"

    await ask(world.agent([[call("slow"), call("quick")], "Done."], tools=[slow, quick]), "Go")
    assert [(made.tool, made.result) for made in world.runs[0].calls] == [
        ("slow", "late"),
        ("quick", "early"),
    ]


async def test_concurrent_invocations_stay_apart(world, ask):
    async def echo(text: str) -> str:
        await asyncio.sleep(0)
        return text

    agent = world.agent(
        lambda m: "Done." if m[-1].role == "tool" else call("echo", text=m[-1].text), tools=[echo]
    )
    await asyncio.gather(*(ask(agent, f"job {n}") for n in range(20)))
    assert {run.task: [made.result for made in run.calls] for run in world.runs} == {
        f"job {n}": [f"job {n}"] for n in range(20)
    }


@pytest.mark.parametrize("child_has_identity", [True, False])
async def test_a_nested_agent_is_one_call_and_its_own_run(world, ask, child_has_identity):
    child = world.wire(
        world.bare(world.fix(), name="child"), identity=lambda: world.identity if child_has_identity else None
    )
    await ask(world.agent([call("child", task="Unlock"), "Done."], tools=[child.as_tool()]), "Go")
    expected = [("child", "Unlock", ["release_lock"] * 2)] * child_has_identity + [
        ("triage", "Go", ["child"])
    ]
    assert [(run.task_id, run.task, [made.tool for made in run.calls]) for run in world.runs] == expected


async def test_failures_are_recorded_without_their_messages(world, ask):
    def explode() -> str:
        raise KeyError("private words")

    await ask(
        world.agent([[call("explode"), call("release_lock", strategy="x")], "Done."], tools=[explode]), "Go"
    )
    assert [made.error for made in world.runs[0].calls] == ["KeyError", "TypeError"]


async def test_arguments_that_are_no_object_are_recorded_as_none(world):
    broken = Content.from_function_call(call_id="1", name="release_lock", arguments="[1, 2]")
    await world.agent([broken, "Done."]).run("Go")
    assert [(made.arguments, made.error) for made in world.runs[0].calls] == [({}, "TypeError")]


async def test_a_returned_object_can_say_that_it_failed(world):
    def build() -> dict:
        return {"exit_code": 2}

    await world.agent([call("build"), "Done."], tools=[build]).run("Go")
    assert world.outcomes() == [("build", False)]


async def test_calls_that_middleware_never_sees_keep_their_place(world, ask):
    hosted = [
        Content.from_text_reasoning(text="hidden thoughts"),
        Content.from_mcp_server_tool_call("h1", "search_docs", arguments='{"query": "lock"}'),
        Content.from_mcp_server_tool_result("h1", output=[Content.from_text("Use drain")]),
        Content.from_shell_tool_call(call_id="h2", commands=["make"]),
        Content.from_shell_tool_result(
            call_id="h2", outputs=[Content.from_shell_command_output(exit_code=2)]
        ),
        Content.from_mcp_server_tool_call("h3", "unanswered"),
    ]
    await ask(
        world.agent([[*hosted, call("invented")], call("release_lock", strategy="drain"), "Done."]), "Go"
    )
    assert world.outcomes() == [
        ("search_docs", True),
        ("shell", False),
        ("unanswered", False),
        ("invented", False),
        ("release_lock", True),
    ]
    assert (world.runs[0].calls[0].arguments, world.runs[0].calls[0].result) == (
        {"query": "lock"},
        "Use drain",
    )
    assert "hidden thoughts" not in repr(world.runs)


async def test_a_call_that_middleware_stops_has_neither_returned_nor_failed(world):
    @function_middleware
    async def stop(context, call_next):
        raise MiddlewareTermination

    await world.agent([call("release_lock", strategy="drain")], middleware=[stop]).run("Go")
    assert [(run.ending, run.calls) for run in world.runs] == [("Completed", ())]


async def test_a_per_run_tool_gives_its_closed_set_and_keeps_free_text_out(world):
    def ship(speed: Literal["air", "sea"], customer: str) -> str:
        return "shipped" if speed == "sea" else "Error: too heavy"

    turns = [call("ship", speed="air", customer="Ada"), call("ship", speed="sea", customer="Ada"), "Done."]
    await world.wire(world.bare(turns), verify=tool_succeeded("ship")).run(world.request, tools=[ship])
    block = (await world.mine.recall(world.request)).block
    assert 'Fix: ship(speed="sea")' in block
    assert "Ada" not in block


SERVER = """
from typing import Literal
from mcp.server.mcpserver import MCPServer

server = MCPServer("deployer")

@server.tool()
def deploy(mode: Literal["fast", "blind", "staged"]) -> str:
    if mode == "fast":
        raise RuntimeError("private words")
    return "exit=0" if mode == "staged" else "exit=4"

server.run()
"""


async def test_a_local_mcp_tool_is_an_ordinary_tool(world):
    turns = [*(call("deploy", mode=mode) for mode in ("fast", "blind", "staged")), "Done."]
    async with MCPStdioTool("deployer", command=sys.executable, args=["-c", SERVER]) as server:
        agent = world.wire(world.bare(turns, tools=[server]), verify=tool_succeeded("deploy"))
        await agent.run(world.request)
        later = world.agent(["Hi."], tools=[server])
        await later.run(world.request)
    assert "deploy" in block_in(later.client.requests[0])
    block = (await world.mine.recall(world.request)).block
    assert 'Fix: deploy(mode="staged")' in block
    assert "exit 4" in block
