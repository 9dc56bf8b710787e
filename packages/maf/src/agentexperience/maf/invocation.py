"""One invocation of a wired agent, from its first message to its ending."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any
from weakref import ref

from agent_framework import (
    AgentContext,
    AgentResponse,
    ChatContext,
    ChatResponse,
    Content,
    HistoryProvider,
    Message,
    SessionContext,
)

from agentexperience.core import Ending, Identity, Memory, Run
from agentexperience.core.block.task_text import HISTORY, ChatMessage, task_text
from agentexperience.core.events import Event
from agentexperience.core.observer import bookmark
from agentexperience.maf import blocks, pauses, tools
from agentexperience.maf.caller import Setting
from agentexperience.maf.calls import Calls
from agentexperience.maf.faults import Guard
from agentexperience.maf.hints import Hints
from agentexperience.maf.hooks import ChatHook
from agentexperience.maf.threads import Thread, thread_of

# Weak, because a pooled connection keeps the context that opened it, and a run holds unredacted text.
_CURRENT: ContextVar[ref[Invocation] | None] = ContextVar("agentexperience.invocation", default=None)


def as_current(invocation: Invocation | None) -> Setting[ref[Invocation] | None]:
    """Hand an invocation from the agent's middleware to its context providers, within a `with` block."""
    return Setting(_CURRENT, None if invocation is None else ref(invocation))


def current() -> Invocation | None:
    held = _CURRENT.get()
    return None if held is None else held()


class Invocation:
    """Feeds a run, and as chat middleware puts its block and hints in the requests to the model."""

    def __init__(
        self,
        memory: Memory,
        run: Run,
        invoked: AgentContext,
        *,
        identity: Identity,
        keyed: bool,
        role: str | None,
        served: dict[str | None, str],
    ) -> None:
        session, messages = invoked.session, invoked.messages
        self.memory = memory
        agent: Any = invoked.agent
        self.agent = agent
        self.run = run
        self._invoked = invoked
        self._session = session
        self._owner = pauses.owner_of(identity)
        self._keyed = keyed
        self._thread: Thread | None = None
        self._hints = Hints(run)
        self._hook = ChatHook(self)
        self._role = role  # None when nothing is injected.
        self._block: Message | None = None
        self._asked: list[Message] = []
        self._started = self._ended = False
        self._in_trace = bookmark()

        paused = None if session is None else pauses.take(session, self._owner, messages)
        if paused is not None:
            run.resume(paused[0])
        self._resumed = self._sent = paused is not None
        self._capturing = Guard(memory, "capture", "Capture", run.id)
        self._injecting = Guard(memory, "inject", "Inject", run.id)
        self.calls = Calls(run, self._capturing)
        if paused is not None or keyed:
            self.calls.waiting = paused[1] if paused else pauses.answered_in(messages)
            self.calls.note_rejections(messages)
        # A service answers an alias with a dated name. The look-up, and a run that gets no reply, must count
        # under the same model as the rest, so `served` keeps the agent's latest answer to each name.
        self._served = served
        self._model = (invoked.options or {}).get("model") or agent.default_options.get("model")
        run.set_model(served.get(self._model, self._model))

    def outlive_context(self) -> None:
        """Let go of the framework's context: it will hold the stream, which must stay collectable."""
        held = self._invoked
        self._invoked = AgentContext(agent=held.agent, messages=[], tools=held.tools, options=held.options)

    async def prepare(self, context: SessionContext) -> None:
        """Start the run and add its block. Auto-approval repeats this step within one invocation."""
        with self._injecting:
            context.extend_middleware(blocks.SOURCE, [self._hook])
            if not self._started:
                self._started = True
                self._in_trace = bookmark()  # The framework's span is over by the time that the run ends.
                await self._start(context)
            if self._role is None or not self.run.block:
                return
            asked = blocks.without_replayed(context.input_messages)
            self._asked = [message for message in asked if blocks.is_request(message)] or self._asked
            if self._block is None:
                # After an approval the framework would put a provider's message behind the tool's result.
                self._block = blocks.stamped(self._role, self.run.block, None if self._resumed else context)

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = context.options or {}
        with self._capturing:
            self.calls.offered = options.get("tools") or self.calls.offered
            self.calls.note_results(context.messages)
        if self._role is not None:
            with self._injecting:
                on_thread = bool(options.get("conversation_id"))
                context.messages = self._with_block(context.messages, on_thread)
                context.messages = await self._hints.added_to(context.messages, on_thread)
        if context.stream:
            context.stream_result_hooks.append(self._note_reply)
        try:
            await call_next()
        finally:  # History that is saved after each model call is read from here.
            if any(map(blocks.is_hint, context.messages)):
                context.messages = [message for message in context.messages if not blocks.is_hint(message)]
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
                    await self._pause({**self.calls.waiting, **requests})
                    return
                answer = response.text or None
            await self._finish(Ending.COMPLETED, result=answer)

    async def abort(self, error: BaseException | None = None) -> None:
        """End an invocation that raised, was cancelled, or whose caller stopped reading."""
        if self._ended:
            return
        self._ended = True
        with self._capturing:
            if self._thread is not None and self._thread.advanced:
                self.run.delivered()
            if error is None or isinstance(error, asyncio.CancelledError):
                await self._finish(Ending.CANCELLED)
            else:
                await self._finish(Ending.FAILED, error=error)

    async def _finish(
        self, ending: Ending, *, result: str | None = None, error: BaseException | None = None
    ) -> None:
        self._wrap_up()
        with self._in_trace():
            await self.run.finish(ending, result=result, error=error)

    async def _pause(self, waiting: dict[str, Content]) -> None:
        if self._session is None and not self._keyed:
            self._capturing.report(
                "the run paused for the host's input, and only a session or a key keeps it"
            )
            return
        self._wrap_up()
        with self._in_trace():
            state = await self.run.suspend()
        if self._session is not None:
            pauses.keep(self._session, self._owner, state, waiting)
        self.memory.report(Event(operation="capture", outcome="Paused", run_id=self.run.id))

    def _wrap_up(self) -> None:
        if self._resumed:
            self.calls.declare_offered()
        # Only now, because a call may have revealed a secret that the request repeats.
        if self._thread is not None and not self._keyed and (task := self.run.task):
            self._thread.remember(task)

    async def _start(self, context: SessionContext) -> None:
        """Search with the history and the input, and keep the input alone as the run's request."""
        run, policy = self.run, self.memory.settings.task_text
        if self._role is not None:
            with self._injecting:
                if (specs := tools.whole_set(self._invoked, context)) is not None:
                    run.declare(*specs, complete=True)
            if self._session is not None:
                self._thread = thread_of(self.agent, self._session, context, self._owner)
        delivered = None if self._thread is None else self._thread.delivered
        if self._resumed or run.task:
            await run.start(thread=delivered)
        elif self._keyed:
            await run.start(task_text([blocks.own_turn(context.input_messages)], policy), thread=delivered)
        else:
            turns = blocks.user_turns(context.input_messages)
            if self._role is not None and (history := self._history(context)):
                await run.start(task_text(history + turns, policy), thread=delivered)
            await run.start(task_text(turns, policy), thread=delivered)  # A run searches only once.

    def _history(self, context: SessionContext) -> list[ChatMessage]:
        providers = self.agent.context_providers
        sources = {provider.source_id for provider in providers if isinstance(provider, HistoryProvider)}
        local = blocks.user_turns(context.get_messages(sources=sources), HISTORY)
        return local or ([] if self._thread is None else self._thread.history())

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
            if response.model and response.model.strip():
                self._served[self._model] = response.model
                self.run.set_model(response.model)
            self.calls.note_reply(response.messages)
            # Each reply's own count: the agent's response sums them, but a run that raises has none.
            if (tokens := _tokens(response.usage_details or {})) is not None:
                self.run.add_usage(tokens)


def _tokens(usage: Mapping[str, Any]) -> int | None:
    parts = [usage[name] for name in ("input_token_count", "output_token_count") if usage.get(name)]
    return usage.get("total_token_count") or sum(parts) or None
