"""Measuring another context provider, by withholding what it adds from a share of runs."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from agent_framework import AgentSession, ContextProvider, HistoryProvider, Message, SessionContext

from agentexperience.core.benefit.assign import require_provider_key
from agentexperience.core.errors import UsageError
from agentexperience.core.record.trials import Arm
from agentexperience.maf.faults import Guard
from agentexperience.maf.invocation import current


def measured(provider: ContextProvider, *, key: str) -> ContextProvider:
    """Return `provider` under the holdout of the agent's memory. `key` names it in the estimate."""
    require_provider_key(key)
    if not isinstance(provider, ContextProvider):
        raise UsageError(f"measured needs a ContextProvider, not {type(provider).__name__}")
    if isinstance(provider, HistoryProvider):
        raise UsageError("a history provider holds the conversation itself, so it cannot be measured")
    return _Measured(provider, key)


class _Measured(ContextProvider):
    def __init__(self, provider: ContextProvider, key: str) -> None:
        super().__init__(provider.source_id)  # So the provider keeps its own session state.
        self.after_run_once_per_turn = provider.after_run_once_per_turn
        self._provider, self._key = provider, key

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        hook, invocation = self._provider.before_run, current()
        if invocation is None or invocation.agent is not agent or not invocation.memory.settings.holdout.rate:
            return await hook(agent=agent, session=session, context=context, state=state)
        run, before = invocation.run, None
        guard = Guard(invocation.memory, "record_provider_holdout", "Unexpected", run.id, "NotRecorded")
        with guard:
            before = _Snapshot(context)
        await hook(agent=agent, session=session, context=context, state=state)
        with guard:
            if before is not None and before.added_to():
                await run.join()
                if run.provider_arm(self._key) is Arm.HOLDOUT:
                    before.restore()
        return None

    async def after_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        await self._provider.after_run(agent=agent, session=session, context=context, state=state)


class _Snapshot:
    """All that a context would send to the model. The framework finds messages by identity, so the provider
    works on the real ones and its changes are undone in place."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._instructions = list(context.instructions)
        self._parts = {id(part): part for part in (*_messages(context), *context.tools)}
        self._saved = [(container, copy(container)) for container in _containers(context)]

    def added_to(self) -> bool:
        context = self._context
        return any(id(part) not in self._parts for part in (*_messages(context), *context.tools)) or any(
            text and context.instructions.count(text) > self._instructions.count(text)
            for text in context.instructions
        )

    def restore(self) -> None:
        for container, held in self._saved:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(held)


def _messages(context: SessionContext) -> list[Message]:
    return context.get_messages(include_input=True)


def _containers(context: SessionContext) -> Iterator[Any]:
    yield from (vars(context), context.input_messages, context.instructions, context.tools, context.options)
    for by_source in (context.context_messages, context.middleware):
        yield by_source
        yield from by_source.values()
    for message in _messages(context):
        yield from (vars(message), message.contents, message.additional_properties)
        yield from map(vars, message.contents)
