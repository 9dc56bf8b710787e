"""The middleware that the framework is given for one invocation.

The framework keeps its middleware in a cache and in reference cycles. These hold theirs weakly, so that a
run, with its unredacted text, is freed when its invocation ends.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol
from weakref import ref

from agent_framework import ChatMiddleware, FunctionMiddleware


class _Processes(Protocol):
    async def process(self, context: Any, call_next: Callable[[], Awaitable[None]]) -> None: ...


class _Hook:
    def __init__(self, target: _Processes) -> None:
        self._target = ref(target)

    async def process(self, context: Any, call_next: Callable[[], Awaitable[None]]) -> None:
        target = self._target()
        await (call_next() if target is None else target.process(context, call_next))


class ChatHook(_Hook, ChatMiddleware):
    pass


class FunctionHook(_Hook, FunctionMiddleware):
    pass
