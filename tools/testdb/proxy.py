"""A local TCP proxy that counts round trips, and can stop answering."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


class Proxy:
    """`round_trips` counts each time a client speaks after the server, on any connection."""

    def __init__(self, upstream: tuple[str, int]) -> None:
        self.port = 0
        self.connections = 0
        self.round_trips = 0
        self._upstream = upstream
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._relays: list[asyncio.Task[None]] = []

    def stall(self) -> None:
        """Go on accepting connections, but pass nothing on."""
        self._flowing.clear()

    def resume(self) -> None:
        self._flowing.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        self._relays.append(asyncio.create_task(self._relay(reader, writer)))

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        client_spoke_last = False

        async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal client_spoke_last
            try:
                with suppress(ConnectionError):
                    while data := await source.read(65536):
                        await self._flowing.wait()
                        self.round_trips += source is from_client and not client_spoke_last
                        client_spoke_last = source is from_client
                        sink.write(data)
                        await sink.drain()
            finally:
                sink.close()

        try:
            from_server, to_server = await asyncio.open_connection(*self._upstream)
            await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))
        finally:
            to_client.close()


@asynccontextmanager
async def proxy(upstream: tuple[str, int]) -> AsyncIterator[Proxy]:
    """Forward a free local port to `upstream`, on the running event loop."""
    made = Proxy(upstream)
    listener = await asyncio.start_server(made._accept, "127.0.0.1", 0)
    made.port = listener.sockets[0].getsockname()[1]
    try:
        yield made
    finally:
        listener.close()
        for relay in made._relays:
            relay.cancel()
        await asyncio.gather(*made._relays, return_exceptions=True)
