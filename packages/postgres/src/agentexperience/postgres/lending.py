"""Taking connections from a pool and giving them back."""

import asyncio
from contextlib import suppress
from typing import Any

from agentexperience.postgres.faults import DRIVER_FAULTS

type Connection = Any
"""An asyncpg connection, or a pool's proxy for one."""

_RELEASE_SECONDS = 5.0
_KEEP_SECONDS = 0.05


class Lender:
    """Gives each connection straight back, as the host's pool expects."""

    def __init__(self, pool: Any) -> None:
        self.pool = pool

    async def take(self) -> Connection:
        return await self.pool.acquire()

    def keeps(self, connection: Connection) -> bool:
        """Offer a connection whose work went well. Unless it is kept, the caller must give it back."""
        return False

    async def give_back(self, connection: Connection) -> None:
        # On a fault the pool drops the connection, and the work's own outcome is what counts.
        with suppress(*DRIVER_FAULTS):
            await self.pool.release(connection, timeout=_RELEASE_SECONDS)

    async def settle(self) -> None:
        """Leave every idle connection with the pool."""


class KeepingLender(Lender):
    """Keeps idle connections for a moment, since a recall's statements follow each other at once.

    A trip through the pool costs a task, two timers and three turns of the event loop.
    """

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        self._kept: list[Connection] = []
        self._waiting = 0
        self._timer: asyncio.TimerHandle | None = None
        self._returning: set[asyncio.Task[None]] = set()

    async def take(self) -> Connection:
        if self._kept and _is_idle(self._kept[-1]):
            return self._kept.pop()
        self._return_kept()
        self._waiting += 1
        try:
            return await self.pool.acquire()
        finally:
            self._waiting -= 1

    def keeps(self, connection: Connection) -> bool:
        if self._waiting or not _is_idle(connection):
            return False
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._return_kept)
        self._kept.append(connection)
        return True

    async def settle(self) -> None:
        self._return_kept()
        if self._returning:
            await asyncio.wait(self._returning)

    def _return_kept(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        kept, self._kept, self._timer = self._kept, [], None
        for connection in kept:
            task = asyncio.create_task(self.give_back(connection))
            self._returning.add(task)
            task.add_done_callback(self._returning.discard)


def _is_idle(connection: Connection) -> bool:
    try:
        return not (connection.is_closed() or connection.is_in_transaction())
    except DRIVER_FAULTS:  # The pool takes a lost connection back by itself.
        return False
