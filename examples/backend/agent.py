"""The support agent. Nothing here is wired to a memory."""

import re
from typing import Any, Literal

from agent_framework import Agent, Message

from agentexperience.maf.testing import ScriptedClient, Turn, block_in, call


def support_agent() -> Agent[Any]:
    client = ScriptedClient(scripted_model, delay=0.05)  # For a real model, replace this line.
    return Agent(
        client,
        name="refund-order",
        instructions="Refund damaged orders. Close the ticket once the customer says that all is well.",
        tools=[refund, close_ticket],
    )


def refund(method: Literal["card", "credit"]) -> str:
    """Refund the ticket's order."""
    return "refunded" if method == "credit" else "Error: card refunds are closed for damaged goods"


def close_ticket() -> str:
    """Close a ticket that the customer has confirmed as solved."""
    return "closed"


def scripted_model(messages: list[Message]) -> Turn:
    """Stand in for a model: try the card first, unless a lesson or the conversation says otherwise."""
    last = messages[-1]
    if results := [part.result for part in last.contents if part.type == "function_result"]:
        replies = {
            "refunded": "Your refund is on its way, as store credit.",
            "closed": "I am glad to hear it, and have closed the ticket. Have a good day!",
        }
        return re.findall(r"\S+ ?", replies.get(str(results[0]), "Sorry, I could not refund your card."))
    if "thank" in last.text.lower():
        return call("close_ticket")
    advised = re.search(r'^Fix: .*method="credit"', block_in(messages), re.MULTILINE)
    refused = any(message.text.startswith("Sorry") for message in messages)
    return call("refund", method="credit" if advised or refused or "credit" in last.text else "card")
