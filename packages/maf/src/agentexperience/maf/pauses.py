"""Keeping a run in its session while the host decides on an approval or runs a tool itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agent_framework import AgentSession, Content, Message

from agentexperience.core import Identity
from agentexperience.maf.blocks import SOURCE, last_reply


def open_requests(messages: Iterable[Message]) -> dict[str, Content]:
    """Return what a response still waits for, by call ID."""
    requests: dict[str, Content] = {}
    for message in messages:
        for content in message.contents:
            if content.user_input_request:
                call = content.function_call or content
                requests[call.call_id or ""] = call
            elif content.type == "function_result":
                requests.pop(content.call_id or "", None)
    return requests


def answered_in(messages: Sequence[Message]) -> dict[str, Content]:
    """Return, by call ID, the calls that input answers when no session has kept their pause."""
    calls = (
        content.function_call or content
        for message in messages[max(last_reply(messages), 0) :]
        for content in message.contents
        if content.type in ("function_call", "function_approval_response")
    )
    return {call.call_id or "": call for call in calls if not (call.informational_only or call.hosted)}


def keep(
    session: AgentSession, owner: list[str | None], run: dict[str, Any], waiting: Mapping[str, Content]
) -> None:
    """Save a paused run as plain JSON. Of the calls it waits for, only IDs and names are kept."""
    names = {call_id: call.name or "" for call_id, call in waiting.items()}
    paused = session.state.setdefault(SOURCE, {}).setdefault("paused", [])
    paused.append({"owner": owner, "run": run, "waiting": names})


def take(
    session: AgentSession, owner: list[str | None], messages: Iterable[Message]
) -> tuple[dict[str, Any], dict[str, Content]] | None:
    """Remove and return the paused run that `messages` answer, with the calls it waits for."""
    paused = session.state.get(SOURCE, {}).get("paused")
    if not paused:
        return None
    answered = {
        (content.function_call or content).call_id
        for message in messages
        for content in message.contents
        if content.type in ("function_approval_response", "function_result")
    }
    for pause in reversed(paused):
        if pause["owner"] == owner and not answered.isdisjoint(pause["waiting"]):
            paused.remove(pause)
            return pause["run"], {
                call_id: Content.from_function_call(call_id=call_id, name=name)
                for call_id, name in pause["waiting"].items()
            }
    return None


def owner_of(identity: Identity) -> list[str | None]:
    """A run's calls and block must not pass to another scope or subject that resumes its session."""
    return [*identity.scope.fields, identity.subject]
