"""Writes that go on after their agent has stopped waiting."""

import asyncio
from collections.abc import Hashable

_MOST = 1000


class LateWrites:
    """At most a thousand, so that a long outage cannot fill the process."""

    def __init__(self) -> None:
        self._keys: dict[asyncio.Task[None], Hashable] = {}

    @property
    def full(self) -> bool:
        return len(self._keys) >= _MOST

    def add(self, task: asyncio.Task[None], key: Hashable) -> None:
        self._keys[task] = key
        task.add_done_callback(self._keys.pop)

    async def wait_for(self, key: Hashable) -> None:
        """Let a key's earlier writes go first."""
        if self._keys and (earlier := [task for task, its in self._on_this_loop() if its == key]):
            await asyncio.wait(earlier)

    async def close(self, seconds: float) -> None:
        """Give up on those that do not end in time. Each was reported when it became late."""
        if tasks := [task for task, _ in self._on_this_loop()]:
            for task in (await asyncio.wait(tasks, timeout=seconds))[1]:
                task.cancel()

    def _on_this_loop(self) -> list[tuple[asyncio.Task[None], Hashable]]:
        loop = asyncio.get_running_loop()
        return [each for each in tuple(self._keys.items()) if each[0].get_loop() is loop]
