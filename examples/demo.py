"""An agent learns from its first run and does better on its second. Needs no key, network or server."""

import asyncio
import re
from typing import Literal

from agent_framework import Agent, Message

from agentexperience.core import Identity, Memory, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, Turn, block_in, call

REQUESTS = (
    "Refund 4711 is stuck behind a database lock. Release the lock.",
    "Refund 5230 is stuck behind a database lock. Please release the lock.",
)


def model(messages: list[Message]) -> Turn:
    """Stand in for a model: try a lesson's fix first, if there is one, and otherwise guess in order."""
    results = [
        str(part.result)
        for message in messages
        for part in message.contents
        if part.type == "function_result"
    ]
    if results and results[-1] == "released":
        return "The lock is released."
    advised = re.findall(r'^Fix: .*?strategy="(\w+)"', block_in(messages), re.MULTILINE)
    strategies = list(dict.fromkeys([*advised, "force", "retry", "drain"]))
    return call("release_lock", strategy=strategies[len(results)])


async def main() -> None:
    failures: list[str] = []

    def release_lock(strategy: Literal["force", "retry", "drain"]) -> str:
        """Release the lock on the refunds table."""
        result = "released" if strategy == "drain" else "exit=3 writers still hold the lock"
        print(f'  release_lock(strategy="{strategy}") -> {result}')
        if result != "released":
            failures.append(strategy)
        return result

    print("The model is scripted. The agent, its tool loop and the memory (SQLite, in memory) are real.")
    async with Memory(":memory:") as memory:
        client = ScriptedClient(model)
        agent = Agent(client, name="unblock-refund", tools=[release_lock])
        use_experience(
            agent, memory, identity=Identity.for_development("demo"), verify=tool_succeeded("release_lock")
        )
        for number, request in enumerate(REQUESTS, 1):
            failures.clear()
            print(f"\nRun {number}: {request}")
            await agent.run(request)
            print(f"  Failed calls: {len(failures)}")
            block = block_in(client.requests[-1])
            print(
                f"\nRun {number} was given this lesson:\n\n{block}" if block else "  It was given no lesson."
            )


if __name__ == "__main__":
    asyncio.run(main())
