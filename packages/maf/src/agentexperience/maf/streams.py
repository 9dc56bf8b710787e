"""Seeing how a stream ends, which the framework's own hooks cannot tell."""

import asyncio
import weakref
from contextlib import suppress
from functools import partial
from typing import Any, Self

from agent_framework import AgentResponse, AgentResponseUpdate, ResponseStream

from agentexperience.core import Memory
from agentexperience.maf.invocation import Invocation, as_current

type Stream = ResponseStream[AgentResponseUpdate, AgentResponse[Any]]

# One set and one closing hook for each memory, however many agents a server wires to it.
_UNFINISHED: weakref.WeakKeyDictionary[Memory, set[Invocation]] = weakref.WeakKeyDictionary()


def watch(inner: Stream, invocation: Invocation) -> Stream:
    """Return a stream equal to `inner` that ends `invocation` once, whichever way it ends."""
    memory = invocation.memory
    unfinished = _UNFINISHED.get(memory)
    if unfinished is None:
        unfinished = _UNFINISHED[memory] = set()
        memory.on_close(partial(_abandon_all, unfinished))
    unfinished.add(invocation)
    reader = _Reader(inner, invocation)

    async def end() -> None:
        dropped.detach()
        try:
            with as_current(invocation):
                await inner.close(reader.error)
        finally:
            unfinished.discard(invocation)
            if reader.response is None:
                await invocation.abort(reader.error)
            else:
                await invocation.complete(reader.response)

    stream: Stream = ResponseStream(
        reader, finalizer=lambda _: inner.get_final_response(), cleanup_hooks=[end]
    )
    # After a bare `break` no hook ever runs.
    dropped = weakref.finalize(stream, _on_dropped, asyncio.get_running_loop(), invocation, unfinished)
    dropped.atexit = False
    return stream


class _Reader:
    """Not an async generator: collecting one would close the stream and run the providers late."""

    def __init__(self, inner: Stream, invocation: Invocation) -> None:
        self._inner = inner
        self._invocation = invocation
        self.response: AgentResponse[Any] | None = None
        self.error: BaseException | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AgentResponseUpdate:
        try:
            with as_current(self._invocation):  # Providers may run during any pull.
                return await self._inner.__anext__()
        except StopAsyncIteration:
            self.response = await self._inner.get_final_response()
            raise
        except BaseException as error:
            self.error = None if isinstance(error, GeneratorExit) else error
            raise


def _on_dropped(loop: asyncio.AbstractEventLoop, invocation: Invocation, unfinished: set[Invocation]) -> None:
    def abandon() -> None:
        if invocation in unfinished:
            unfinished.remove(invocation)
            invocation.memory.spawn(invocation.abort())

    # The collector runs in any thread. If the loop is gone, closing the memory finishes the run.
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(abandon)


async def _abandon_all(unfinished: set[Invocation]) -> None:
    invocations = list(unfinished)
    unfinished.clear()
    await asyncio.gather(*(invocation.abort() for invocation in invocations))
