"""A catch-all tool of a real agent."""

import asyncio

from agent_framework import Agent

from agentexperience.core import CatchAll, Identity, Memory, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, block_in, call


def test_an_agents_bash_calls_are_named_and_its_next_run_gets_the_fix():
    turns = iter(
        [*(call("bash", command=each) for each in ("pytest", "pip install x", "pytest")), "ok", "ok"]
    )
    results = iter(["exit=2", "exit=0", "exit=0"])

    def bash(command: str) -> str:
        """Run a command."""
        return next(results)

    async def go():
        async with Memory(":memory:", catch_all=[CatchAll("bash", names=["pytest", "pip"])]) as memory:
            client = ScriptedClient(lambda _: next(turns))
            agent = Agent(client, name="coder", tools=[bash])
            use_experience(
                agent, memory, identity=Identity.for_development("x"), verify=tool_succeeded("pytest")
            )
            for _ in range(2):
                await agent.run("Make the billing tests pass")
            return block_in(client.requests[-1])

    assert "Failed: bash:pytest → exit 2\nFix: bash:pip, bash:pytest\n" in asyncio.run(go())
