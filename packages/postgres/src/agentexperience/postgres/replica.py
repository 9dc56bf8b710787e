"""Searching on a read replica, with the primary standing in when it fails or is late."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate

from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import cause
from agentexperience.core.flows.tasks import Tasks
from agentexperience.core.ports import Access
from agentexperience.postgres.database import Database
from agentexperience.postgres.session import Session, Sessions

_STALLED_SECONDS = 2.0
_REST_SECONDS = 30.0


class Replica(Sessions):
    """Runs only reads whose results are checked against the primary before anything is shown.

    A read that outlasts `patience` is asked of the primary too, as is every other until it ends. It is left
    to run, since a first connection is slow without being broken.
    """

    def __init__(self, database: Database, primary: Sessions, patience: float) -> None:
        if not (isinstance(patience, int | float) and 0 < patience < float("inf")):
            raise UsageError("replica_patience must be a number of seconds above 0")
        super().__init__(database, primary.vault)
        self.report: Callable[[Event], None] = lambda _: None
        self._primary, self._patience = primary, patience
        self._tasks = Tasks()
        self._late: set[asyncio.Task[Any]] = set()
        self._failed_at: float | None = None

    async def run[**P, T](
        self,
        access: Access,
        work: Callable[Concatenate[Session, P], Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        if access.transaction is None and not self._late and not self._resting():
            attempt = self._tasks.spawn(self._attempt(access, lambda session: work(session, *args, **kwargs)))
            await asyncio.wait((attempt,), timeout=self._patience)
            if not attempt.done():
                self._late.add(attempt)
                attempt.add_done_callback(self._late.discard)
            elif answered := attempt.result():
                return answered[0]
        return await self._primary.run(access, work, *args, **kwargs)

    async def close(self) -> None:
        await self._tasks.drain()
        await self.database.close()

    def _resting(self) -> bool:
        return self._failed_at is not None and time.monotonic() - self._failed_at < _REST_SECONDS

    async def _attempt[T](self, access: Access, work: Callable[[Session], Awaitable[T]]) -> tuple[T] | None:
        seconds = max(_STALLED_SECONDS, self._patience)
        try:
            answer = await self._tasks.within(seconds, super().run(access, work))
        except Exception as error:
            if not self._resting():  # Reads that fail together are one outage.
                self._failed_at = time.monotonic()
                why = f"no answer within {seconds:g} s" if isinstance(error, TimeoutError) else cause(error)
                reason = f"{why}; the primary serves for the next {_REST_SECONDS:g} s"
                self.report(Event(operation="replica", outcome="Unavailable", failed=True, reason=reason))
            return None
        if self._failed_at is not None and not self._resting():
            self._failed_at = None
            self.report(Event(operation="replica", outcome="Recovered"))
        return (answer,)
