"""Reading records through grants."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.grants import permit_from
from agentexperience.core.record.index import Noted, note_from
from agentexperience.postgres.records import readable
from agentexperience.postgres.session import Sessions


async def reach(sessions: Sessions, access: Access, ids: Sequence[UUID]) -> dict[UUID, Noted]:
    rows = await sessions.fetch(access, "reach_records", ids)
    return {
        record.id: Noted(record, note_from(row[11]), row[-1] and permit_from(*row[-1]))
        for record, row in await readable(sessions.vault, rows, owner_in)
    }


def owner_in(row: Any) -> Scope:
    """Read the column before the last, where a statement that honours grants puts the record's scope."""
    return Scope(*row[-2])
