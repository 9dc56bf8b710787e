"""Run an agent's tasks with and without memory, on a scripted model or on an OpenAI-compatible endpoint."""

import argparse
import asyncio
import os
import re
from typing import Any, Literal

from agent_framework import Agent, Message

from agentexperience.core import run_trial, tool_succeeded
from agentexperience.maf import in_trial
from agentexperience.maf.testing import ScriptedClient, Turn, block_in, call

INSTRUCTIONS = "You look after a database. Release the lock. Make two attempts at most, then report briefly."
# Which strategy works can only be found by trying, or by remembering.
PROBLEMS = {
    "payments": ("A refund is stuck behind a lock on the payments table", "drain"),
    "stock": ("The nightly warehouse count hangs because stock is locked", "failover"),
    "accounts": ("Customers cannot sign in while accounts stays blocked", "wait"),
}
TASKS = [f"{problem} (ticket {number})" for problem, _ in PROBLEMS.values() for number in range(101, 117)]


def release_lock(
    table: Literal["payments", "stock", "accounts"], strategy: Literal["force", "wait", "drain", "failover"]
) -> str:
    """Release the lock on a table."""
    return "released" if strategy == PROBLEMS[table][1] else "Error: the lock is still held"


def scripted(messages: list[Message]) -> Turn:
    """Stand in for a model: make two attempts, and begin with a lesson's strategy for this table."""
    results = [part.result for each in messages for part in each.contents if part.type == "function_result"]
    if "released" in results or len(results) == 2:
        return "Done." if "released" in results else "I could not release it."
    table = next(name for name, (problem, _) in PROBLEMS.items() if any(problem in m.text for m in messages))
    advised = re.findall(r'^Fix: .*?strategy="(\w+)"', block_in(messages), re.MULTILINE)
    ticket = int(re.findall(r"ticket (\d+)", " ".join(each.text for each in messages))[-1])
    guesses = [*advised[:1], "force", ("wait", "drain", "failover")[ticket % 3]]
    return call("release_lock", table=table, strategy=guesses[len(results)])


def client_for(base_url: str | None, model: str) -> Any:
    if base_url is None:
        print("The model is scripted to follow lessons. This checks the mechanism only, and is no evidence")
        print("that memory helps a real model: for that, pass --base-url and --model.\n")
        return ScriptedClient(scripted)
    from agent_framework.openai import OpenAIChatCompletionClient

    print(f"The model is {model}, and the tasks are made up.\n")
    # Not OPENAI_API_KEY, which would send that key to whichever endpoint was named.
    key = os.environ.get("TRIAL_API_KEY") or "none"
    return OpenAIChatCompletionClient(model, base_url=base_url, api_key=key)


async def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="The endpoint's key is read from TRIAL_API_KEY."
    )
    parser.add_argument("--base-url", help="such as http://localhost:11434/v1; needs agent-framework-openai")
    parser.add_argument("--model", help="the model's name at that endpoint")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if (given.base_url is None) != (given.model is None):
        parser.error("--base-url and --model go together")

    agent = Agent(client_for(given.base_url, given.model), instructions=INSTRUCTIONS, tools=[release_lock])
    print(await run_trial(TASKS, in_trial(agent), verify=tool_succeeded("release_lock"), seed=given.seed))


if __name__ == "__main__":
    asyncio.run(main())
