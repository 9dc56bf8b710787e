"""Wrapping a plain function so that each call to it is recorded."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast

from agentexperience.core.callbacks import signature_of


class Ends(Protocol):
    def end(self, *, result: object = None, error: BaseException | None = None) -> None: ...


def recorded[Function: Callable[..., Any]](
    function: Function, begin: Callable[[dict[str, Any]], Ends]
) -> Function:
    """Return `function` with its results and exceptions unchanged. `begin` is told of each call."""
    try:
        signature = signature_of(function)
    except ValueError:  # Some built-ins have none.
        signature = signature_of(lambda *args, **kwargs: None)
    extras = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)

    def arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:  # Wrong arguments: calling the function will raise this error itself.
            return kwargs
        # A default is often what failed, and the fix is the value that replaced it.
        bound.apply_defaults()
        named = dict(bound.arguments)
        return (named.pop(extras) | named) if extras else named

    async def finish(call: Ends, pending: Awaitable[Any]) -> Any:
        try:
            result = await pending
        except BaseException as error:
            call.end(error=error)
            raise
        call.end(result=result)
        return result

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = begin(arguments(args, kwargs))
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            call.end(error=error)
            raise
        if inspect.iscoroutine(result):
            return finish(call, result)
        call.end(result=result)
        return result

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await wrapper(*args, **kwargs)

    chosen = async_wrapper if inspect.iscoroutinefunction(function) else wrapper
    return cast(Function, functools.wraps(function)(chosen))
