"""A support conversation is one run, and another process gives its verdict later. Needs no key or network."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from agent_framework import Agent, Message

from agentexperience.core import Identity, Memory, Scope
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, Turn, block_in, call

IDENTITY = Identity(principal="support-desk", scope=Scope("acme", "support", "refunds"))
TICKETS = {
    "ticket-7": (
        "My blender arrived broken and I would like a refund.",
        "It is order 4711.",
        "Is there another way to get the money back?",
    ),
    "ticket-8": ("My kettle arrived broken and I would like a refund.", "It is order 5230."),
}


def refund(order: int, method: Literal["card", "credit"]) -> str:
    """Refund an order."""
    result = "refunded" if method == "credit" else "Error: card refunds are closed for damaged goods"
    print(f'    refund(order={order}, method="{method}") -> {result}')
    return result


def model(messages: list[Message]) -> Turn:
    """Stand in for a model: try the card first, unless a lesson shows another method."""
    results = [part.result for each in messages for part in each.contents if part.type == "function_result"]
    if messages[-1].role == "tool":
        return "Your refund is on its way." if results[-1] == "refunded" else "Sorry, that did not work."
    orders = re.findall(r"order (\d+)", " ".join(message.text for message in messages))
    if not orders:
        return "Which order is it?"
    advised = re.findall(r'^Fix: .*?method="(\w+)"', block_in(messages), re.MULTILINE)
    return call("refund", order=int(orders[-1]), method=[*advised, "card", "credit"][len(results)])


async def converse(database: str, ticket: str) -> None:
    print(f"\n{ticket}")
    async with Memory(database) as memory:
        client = ScriptedClient(model)
        agent = Agent(client, name="refund-order", tools=[refund])
        use_experience(agent, memory, identity=IDENTITY, key=lambda agent, session: session.session_id)
        session = agent.create_session(session_id=ticket)
        for said in TICKETS[ticket]:
            print(f"  Customer: {said}")
            print(f"  Agent: {(await agent.run(said, session=session)).text}")
        block = block_in(client.requests[-1])
        print(f"\nThe agent was given this lesson:\n\n{block}" if block else "  It was given no lesson.")


async def settle(database: str, ticket: str) -> None:
    """What a nightly job does once the ticket has stayed closed."""
    async with Memory(database) as memory:
        settled = await memory.acting_as(IDENTITY).settle(ticket, passed=True, check="stayed-closed")
    print(f"\nAnother process settled {ticket}: {settled.outcome}")


def main() -> None:
    print("The model is scripted. The agent, its tool loop, the SQLite file and both processes are real.")
    with TemporaryDirectory() as folder:
        database = str(Path(folder, "lessons.db"))
        asyncio.run(converse(database, "ticket-7"))
        sys.stdout.flush()
        subprocess.run([sys.executable, __file__, "settle", database, "ticket-7"], check=True)
        asyncio.run(converse(database, "ticket-8"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["settle"]:
        asyncio.run(settle(*sys.argv[2:]))
    else:
        main()
