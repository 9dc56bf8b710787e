"""Background work, each piece with an owner that awaits it."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from agentexperience.core.observer import DEADLINE

_GRACE = 1.0


class Tasks:
    """The tasks that one `Memory` has started."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._abandoned: dict[asyncio.Task[Any], str] = {}

    def spawn[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.get_running_loop().create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def within[T](self, seconds: float, work: Coroutine[Any, Any, T], kind: str = "") -> T:
        """Await `work`, or raise `TimeoutError` on time even if it is slow to honour its cancellation."""
        return await self.finish(asyncio.get_running_loop().create_task(work), seconds, kind)

    async def finish[T](self, task: asyncio.Task[T], seconds: float, kind: str = "") -> T:
        """Do as `within` does, for a task that has been started."""
        late = True
        try:
            if not task.done():
                await asyncio.wait((task,), timeout=max(seconds, 0))
        except asyncio.CancelledError as cancelled:
            late = cancelled.args == (DEADLINE,)
            raise
        finally:
            if abandoned := not task.done():
                self.abandon(task, kind, late=late)
        if abandoned:
            raise TimeoutError
        # We did not cancel it, and a CancelledError would look like the caller's own cancellation.
        if task.cancelled():
            raise RuntimeError("the work cancelled itself")
        return task.result()

    def abandon(self, task: asyncio.Task[Any], kind: str = "", *, late: bool = False) -> None:
        """Cancel a task, and keep it until it ends."""
        if task not in self._abandoned:
            task.cancel(DEADLINE if late else None)
            self._abandoned[task] = kind
            task.add_done_callback(self._forget)

    def abandoned(self, kind: str) -> int:
        """Count the tasks of one kind that timed out and have still not ended."""
        return sum(each == kind for each in self._abandoned.values())

    async def drain(self) -> None:
        """Wait for this event loop's tasks, and for those that they start."""
        loop, current = asyncio.get_running_loop(), asyncio.current_task()
        while mine := [
            t for t in tuple(self._running) if t.get_loop() is loop and t is not current and not t.done()
        ]:
            await asyncio.wait(mine)
        if stuck := [task for task in tuple(self._abandoned) if task.get_loop() is loop]:
            await asyncio.wait(stuck, timeout=_GRACE)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._abandoned[task]
        if not task.cancelled():
            task.exception()  # Its timeout was reported already.
