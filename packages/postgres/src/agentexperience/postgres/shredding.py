"""The part of an erasure that destroys keys."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextvars import ContextVar
from typing import Any

import anyio

from agentexperience.postgres.sealing.cipher import KeyRef
from agentexperience.postgres.session import Session

_begun: ContextVar[Callable[[], None]] = ContextVar("begun")


async def seen_through[T](erasure: Coroutine[Any, Any, T]) -> T:
    """Await an erasure. Once it has begun to destroy keys, a cancellation waits for its commit."""
    begun = asyncio.Event()
    with _begun.set(begun.set):
        task = asyncio.create_task(erasure)
    try:
        await asyncio.wait([task])  # `shield` would log a later fault, with the key store's own message.
    except asyncio.CancelledError:
        if not begun.is_set():
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([asyncio.gather(task, return_exceptions=True)])
        raise
    return task.result()


async def destroy(session: Session, refs: Sequence[KeyRef]) -> None:
    """Call this last in the transaction of an erasure that is `seen_through`. A fault rolls that back."""
    if session.vault.seals:
        _begun.get()()
        await session.vault.destroy(refs)
