"""Carrying context variables across the framework's lazy invocations.

`agent.run()` returns before any middleware runs. By the time its result is awaited or read, the
variables that say who is calling may belong to another request, so they are copied at the call.
"""

from collections.abc import Awaitable
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial, wraps
from typing import Any

from agent_framework import ResponseStream

_CALLER: ContextVar[tuple[object, Context] | None] = ContextVar("agentexperience.caller", default=None)


class Setting[T]:
    """A `with` block in which a context variable has a value."""

    __slots__ = ("_token", "_value", "_variable")

    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable = variable
        self._value = value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        with suppress(ValueError):  # The collector closes a dropped coroutine in another context.
            self._variable.reset(self._token)


def remember_callers(agent: Any) -> None:
    """Make `agent.run` copy its caller's context variables."""
    # A subclass, because a wrapper kept on the instance would make a copy of the agent run the original.
    agent.__class__ = _remembering(agent.__class__)


def callers_context(agent: object) -> Context:
    """Return the context variables as they were when the current `agent.run()` was called."""
    caller = _CALLER.get()
    return caller[1].copy() if caller is not None and caller[0] is agent else copy_context()


@cache
def _remembering(base: Any) -> type:
    @wraps(base.run)
    def run(self: object, *args: Any, **kwargs: Any) -> Any:
        setting = partial(Setting, _CALLER, (self, copy_context()))
        result = base.run(self, *args, **kwargs)
        if isinstance(result, ResponseStream):
            return result.with_pull_context_manager(setting)
        return _within(setting(), result) if isinstance(result, Awaitable) else result

    names = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__doc__": base.__doc__}
    return type(base.__name__, (base,), {"run": run, **names})


async def _within[T](setting: Setting[Any], result: Awaitable[T]) -> T:
    with setting:
        return await result
