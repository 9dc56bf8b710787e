"""Calling the host's functions, which may be sync or async."""

import inspect
from annotationlib import Format
from collections.abc import Awaitable, Callable
from typing import Any, cast

type MaybeAwaitable[T] = T | Awaitable[T]


async def call[T](function: Callable[..., MaybeAwaitable[T]], /, *args: Any) -> T:
    """Run a host's callback without blocking the event loop: a sync one goes to a worker thread."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        result = function(*args)
    else:
        import anyio.to_thread  # Slow to import, and only needed for sync callbacks.

        result = await anyio.to_thread.run_sync(function, *args, abandon_on_cancel=True)
    return cast(T, await result if inspect.isawaitable(result) else result)


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Read a host's signature, whose annotations may name types imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
