"""Opening connections for callers that may not wait long enough."""

import asyncio
from collections.abc import Callable
from typing import Any


class Connector:
    """Hands an attempt whose caller gave up to the next caller.

    A recall's timeout is shorter than a busy server's login. Were each attempt dropped, no recall would
    ever get a connection, and each would cost the server another process.
    """

    def __init__(self, connect: Callable[..., Any]) -> None:
        self.open = connect
        self._spare: list[asyncio.Task[Any]] = []

    async def connect(self, *arguments: Any, **options: Any) -> Any:
        self._spare = [each for each in self._spare if not each.done() or _is_open(each)]
        attempt = (
            self._spare.pop(0) if self._spare else asyncio.ensure_future(self.open(*arguments, **options))
        )
        try:
            await asyncio.wait([attempt])
        except asyncio.CancelledError:
            attempt.add_done_callback(_is_open)  # Nobody may ever ask for its fault.
            self._spare.append(attempt)
            raise
        return attempt.result()

    def close(self) -> None:
        for attempt in self._spare:
            if not attempt.cancel() and _is_open(attempt):
                attempt.result().terminate()


def _is_open(attempt: asyncio.Task[Any]) -> bool:
    return not (attempt.cancelled() or attempt.exception() or attempt.result().is_closed())
