"""One invocation of a wired agent, from its first message to its ending."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentSession,
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    Content,
    HistoryProvider,
    Message,
    SessionContext,
)

from agentexperience.core import Ending, Identity, Memory, Run
from agentexperience.core.block.frame import STAMP
from agentexperience.core.block.task_text import task_text
from agentexperience.core.events import Event
from agentexperience.maf import blocks, pauses
from agentexperience.maf.calls import Calls
from agentexperience.maf.faults import Guard

CURRENT: ContextVar["Invocation | None"] = ContextVar("agentexperience.invocation", default=None)
"""How the agent's middleware hands an invocation to the agent's context provider."""


class Invocation(ChatMiddleware):
    """Feeds a run, and as chat middleware keeps exactly one block in each request to the model."""

    def __init__(
        self,
        memory: Memory,
        run: Run,
        *,
        agent: Any,
        session: AgentSession | None,
        identity: Identity,
        messages: Sequence[Message],
        role: str | None,
    ) -> None:
        self.memory = memory
        self.agent = agent
        self._run = run
        self._session = session
        self._identity = identity
        self._role = role  # None when nothing is injected.
        self._block: Message | None = None
        self._asked: list[Message] = []
        self._started = self._ended = False

        paused = None if session is None else pauses.take(session, pauses.owner_of(identity), messages)
        if paused is not None:
            run.resume(paused[0])
        self._resumed = self._sent = paused is not None
        self._capturing = Guard(memory, "capture", "Capture", run.id)
        self._injecting = Guard(memory, "inject", "Inject", run.id)
        self.calls = Calls(run, self._capturing)
        if paused is not None:
            self.calls.waiting = paused[1]
            self.calls.note_rejections(messages)
        if model := agent.default_options.get("model"):
            run.set_model(model)

    async def prepare(self, context: SessionContext) -> None:
        """Start the run and add its block. Auto-approval repeats this step within one invocation."""
        with self._injecting:
            context.extend_middleware(blocks.SOURCE, [self])
            if not self._started:
                self._started = True
                await self._start(context)
            if self._role is None or not self._run.block:
                return
            asked = blocks.without_replayed(context.input_messages)
            self._asked = [message for message in asked if blocks.is_request(message)] or self._asked
            if self._block is None:
                # After an approval the framework would put a provider's message behind the tool's result.
                holder = SessionContext(input_messages=[]) if self._resumed else context
                block = Message(self._role, [self._run.block], additional_properties={STAMP: True})
                holder.extend_messages(blocks.SOURCE, [block])
                # The attributed copy: history providers would save any other message as the user's input.
                self._block = holder.context_messages[blocks.SOURCE][-1]

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = context.options or {}
        with self._capturing:
            self.calls.offered = options.get("tools") or self.calls.offered
            self.calls.note_results(context.messages)
        if self._role is not None:
            with self._injecting:
                context.messages = self._with_block(context.messages, bool(options.get("conversation_id")))
        if context.stream:
            context.stream_result_hooks.append(self._note_reply)
        await call_next()
        if isinstance(context.result, ChatResponse):
            self._note_reply(context.result)

    async def complete(self, response: object) -> None:
        """End an invocation that returned: finish its run, unless that waits for the host."""
        if self._ended:
            return
        self._ended = True
        with self._capturing:
            answer = None
            if isinstance(response, AgentResponse):
                self.calls.note_results(response.messages)
                if requests := pauses.open_requests(response.messages):
                    self._pause({**self.calls.waiting, **requests})
                    return
                answer = response.text or None
            await self._finish(Ending.COMPLETED, result=answer)

    async def abort(self, error: BaseException | None = None) -> None:
        """End an invocation that raised, was cancelled, or whose caller stopped reading."""
        if self._ended:
            return
        self._ended = True
        with self._capturing:
            if error is None or isinstance(error, asyncio.CancelledError):
                await self._finish(Ending.CANCELLED)
            else:
                await self._finish(Ending.FAILED, error=error)

    async def _finish(
        self, ending: Ending, *, result: str | None = None, error: BaseException | None = None
    ) -> None:
        if self._resumed:
            self.calls.declare_offered()
        await self._run.finish(ending, result=result, error=error)

    def _pause(self, waiting: dict[str, Content]) -> None:
        if self._session is None:
            self._capturing.report("the run paused for the host's input, and only a session can keep it")
            return
        pauses.keep(self._session, pauses.owner_of(self._identity), self._run.pause(), waiting)
        self.memory.report(Event(operation="capture", outcome="Paused", run_id=self._run.id))

    async def _start(self, context: SessionContext) -> None:
        """Search with the history and the input, and keep the input alone as the run's request."""
        run, policy = self._run, self.memory.settings.task_text
        if self._resumed or run.task:
            await run.start()
            return
        turns = blocks.user_turns(context.input_messages)
        providers = self.agent.context_providers
        sources = {provider.source_id for provider in providers if isinstance(provider, HistoryProvider)}
        if self._role is not None and (history := context.get_messages(sources=sources)):
            await run.start(task_text(blocks.user_turns(history, "ChatHistory") + turns, policy))
        await run.start(task_text(turns, policy))  # A run searches only once.

    def _with_block(self, messages: Sequence[Message], on_thread: bool) -> list[Message]:
        kept = blocks.without_replayed(messages)
        # A service-side thread keeps what it was sent.
        if self._block is not None and not (on_thread and self._sent):
            index = blocks.position(kept, self._asked)
            if index is not None or not self._sent:
                kept.insert(index or 0, self._block)
                self._sent = True
        return kept

    def _note_reply(self, response: ChatResponse[Any]) -> None:
        with self._capturing:
            if response.model:
                self._run.set_model(response.model)
            self.calls.note_reply(response.messages)
