"""A scripted model behind the framework's real tool loop, for tests and examples that need no key."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from copy import copy
from itertools import count
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
    ResponseStream,
    UsageDetails,
)

from agentexperience.core.errors import UsageError
from agentexperience.maf.blocks import is_block, is_hint

__all__ = ["ScriptedClient", "Turn", "block_in", "call", "hints_in"]

type Turn = str | Content | Sequence[str | Content] | Exception
"""One reply of the model: text, a tool call, several of those, or an exception for it to raise."""

_call_numbers = count(1)


def call(tool: str, /, **arguments: object) -> Content:
    """Return the model's request to call `tool`."""
    return Content.from_function_call(call_id=f"call-{next(_call_numbers)}", name=tool, arguments=arguments)


def block_in(messages: Iterable[Message]) -> str:
    """Return the lessons that a request carries, or "" if it has none."""
    return next((message.text for message in messages if is_block(message) and not is_hint(message)), "")


def hints_in(messages: Iterable[Message]) -> list[str]:
    """Return the failure hints that a request carries, oldest first."""
    return [message.text for message in messages if is_hint(message)]


class ScriptedClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """A chat client that plays `turns` in order, or asks a function of the request's messages for each."""

    def __init__(
        self,
        turns: Iterable[Turn] | Callable[[list[Message]], Turn],
        *,
        model: str = "scripted",
        usage: UsageDetails | None = None,
        delay: float = 0,
    ) -> None:
        super().__init__()
        self.model = model
        self._usage = usage
        self._delay = delay
        self.requests: list[list[Message]] = []
        """The messages of every request so far."""
        self.request_options: list[dict[str, Any]] = []
        """The options of every request so far, such as its instructions."""
        self._turns = turns if callable(turns) else iter(turns)

    def _reply(self, messages: list[Message]) -> list[Content]:
        turn = self._turns(messages) if callable(self._turns) else next(self._turns, None)
        if turn is None:
            raise UsageError(f"the script has no turn for request {len(self.requests)}")
        if isinstance(turn, Exception):
            raise turn
        parts = [turn] if isinstance(turn, str | Content) else turn
        return [Content.from_text(part) if isinstance(part, str) else part for part in parts]

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **kwargs: Any
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        request = list(messages)
        self.requests.append(request)
        self.request_options.append(dict(options))

        async def whole() -> ChatResponse:
            return ChatResponse(
                messages=[Message("assistant", self._reply(request))],
                model=self.model,
                usage_details=copy(self._usage),
            )

        async def parts() -> AsyncIterator[ChatResponseUpdate]:
            usage = [Content.from_usage(copy(self._usage))] if self._usage else []
            for content in (*self._reply(request), *usage):
                if self._delay:
                    await asyncio.sleep(self._delay)
                yield ChatResponseUpdate(role="assistant", contents=[content], model=self.model)

        return ResponseStream(parts(), finalizer=ChatResponse.from_updates) if stream else whole()
