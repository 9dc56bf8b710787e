"""The environment attributes of sealed records, which the index may not hold."""

from collections.abc import Iterable
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.flows import borrowing
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access
from agentexperience.core.recall.selection import Scored

_BATCH = 200


class Attributes:
    """Reads each sealed candidate whole, once, for a request that filters or ranks by attributes."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._known: dict[UUID, str] = {}

    async def fill(self, scored: Iterable[Scored], floor: float = 0.0) -> list[Scored]:
        """Give their attributes to the candidates whose relevance reaches `floor`."""
        scored, known = list(scored), self._known
        ids = list({c.id for match, c in scored if not c.metadata_json and match >= floor}.difference(known))
        for at in range(0, len(ids), _BATCH):
            for id, noted in (
                await borrowing.read(self._runtime, self._access, ids[at : at + _BATCH])
            ).items():
                known[id] = msgspec.json.encode(noted.record.payload.environment.metadata).decode()
        return [(match, replace(c, metadata_json=known[c.id]) if c.id in known else c) for match, c in scored]
