"""What a session remembers of a conversation that the model's service keeps."""

from typing import Any

from agent_framework import AgentSession, SessionContext

from agentexperience.core.block.task_text import HISTORY, ChatMessage
from agentexperience.maf.blocks import SOURCE


class Thread:
    """A view of plain JSON in `session.state`."""

    def __init__(self, session: AgentSession, state: dict[str, Any], owner: list[str | None]) -> None:
        self._session, self._state, self._owner = session, state, owner
        self._began_at = session.service_session_id

    @property
    def advanced(self) -> bool:
        """Whether the session now continues from a request of this invocation."""
        return self._session.service_session_id != self._began_at

    @property
    def delivered(self) -> dict[str, Any]:
        """Core's account of the lessons that the thread holds."""
        delivered: dict[str, Any] = self._state.setdefault("delivered", {})
        return delivered

    def history(self) -> list[ChatMessage]:
        """Return the request before this one, unless another scope or subject made it."""
        last = self._state.get("last")
        if last is None or last["owner"] != self._owner:
            return []
        return [ChatMessage(role="user", parts=(last["task"],), source=HISTORY)]

    def remember(self, task: str) -> None:
        self._state["last"] = {"owner": self._owner, "task": task}


def thread_of(
    agent: Any, session: AgentSession, context: SessionContext, owner: list[str | None]
) -> Thread | None:
    """Return the session's thread, or None where its history is local."""
    given = {name: value for name, value in context.options.items() if value is not None}
    options = {**agent.default_options, **given}
    continued = bool(session.service_session_id or options.get("conversation_id"))
    store = options.get("store")
    if not (continued or (getattr(agent.client, "STORES_BY_DEFAULT", False) if store is None else store)):
        return None
    ours = session.state.setdefault(SOURCE, {})
    if not continued:  # The service begins a new thread, which holds nothing.
        ours.pop("thread", None)
    return Thread(session, ours.setdefault("thread", {}), owner)
