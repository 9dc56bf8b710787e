"""The ledger of reuse feedback."""

from uuid import UUID

from agentexperience.core.ports import Access
from agentexperience.core.record.feedback import Filing, StoredFeedback, feedback_from
from agentexperience.core.record.time import Instant
from agentexperience.postgres.session import Session, Sessions


class PostgresFeedback:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def file(self, access: Access, submission: StoredFeedback, now: Instant) -> Filing:
        return await self._sessions.run(access, _file, submission, now)

    async def read(self, access: Access, id: UUID) -> StoredFeedback | None:
        stored = await self._sessions.run(access, _read, id)
        return stored if stored and stored.scope == access.scope else None


class _ErasedError(Exception):
    """Rolls the submission back."""


async def _file(session: Session, submission: StoredFeedback, now: Instant) -> Filing:
    id, exposed = submission.feedback_id, [each.experience_id for each in submission.exposures]
    values = [v.to_datetime() if isinstance(v, Instant) else v for v in (*submission.columns.values(), now)]
    try:
        async with session.transaction():
            if not await session.fetch("feedback_add", *values):
                return Filing(stored=await _read(session, id))
            if erased := await session.fetch("feedback_erased", exposed):
                raise _ErasedError
            await session.fetch("feedback_expose", id, exposed, [e.evidence_id for e in submission.exposures])
    except _ErasedError:
        return Filing(erased=tuple(row[0] for row in erased))
    return Filing(written=True)


async def _read(session: Session, id: UUID) -> StoredFeedback | None:
    for *columns, scope, exposures in await session.fetch("feedback_read", id):
        return feedback_from(columns, scope, exposures)
    return None
