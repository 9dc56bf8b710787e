import pytest
from agent_framework import Agent, ContextProvider, FunctionTool

from agentexperience.maf.testing import ScriptedClient, block_in


def release_lock() -> str:
    return "released"


class Adds(ContextProvider):
    async def before_run(self, *, context, **_):
        context.extend_tools(self.source_id, [release_lock])


@pytest.mark.parametrize(
    ("built", "given", "shown"),
    [
        ({}, {}, False),
        ({"tools": [FunctionTool(name="other", func=release_lock), {"type": "web_search"}]}, {}, False),
        ({"tools": [{"type": "mcp", "allowed_tools": ["other"]}]}, {}, False),
        ({"tools": [release_lock]}, {}, True),
        ({}, {"tools": release_lock}, True),
        ({}, {"options": {"tools": [release_lock]}}, True),
        ({"context_providers": [Adds("adds")]}, {}, True),
        ({"tools": [{"type": "mcp", "allowed_tools": ["release_lock"]}]}, {}, True),
        ({"tools": [{"type": "mcp", "server_label": "unlisted"}]}, {}, True),
    ],
)
async def test_a_lesson_is_left_out_only_when_its_tool_is_known_to_be_gone(world, ask, built, given, shown):
    await world.learn()
    agent = world.wire(Agent(ScriptedClient(["Hi."]), **built))
    await ask(agent, world.request, **given)
    reasons = [reason for event in world.events for _, reason in event.omitted]
    assert (bool(block_in(agent.client.requests[0])), world.failures) == (shown, [])
    assert reasons == ([] if shown else ["ToolUnavailable"])


async def test_a_provider_added_after_wiring_may_still_bring_the_tool(world):
    await world.learn()
    agent = world.wire(Agent(ScriptedClient(["Hi."])))
    agent.context_providers.append(Adds("adds"))
    await agent.run(world.request)
    assert "release_lock" in block_in(agent.client.requests[0])
