"""The ledger of reuse feedback."""

from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.ports import Access
from agentexperience.core.record.feedback import Filing, StoredFeedback, feedback_from
from agentexperience.core.record.time import Instant
from agentexperience.postgres.sealing.cipher import Column, DataKey, KeyRef
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.vault import PLACEHOLDER, sealed_text


class PostgresFeedback:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def file(self, access: Access, submission: StoredFeedback, now: Instant) -> Filing:
        filing = await self._sessions.run(access, _file, submission, now)
        if filing is not None:
            return filing
        stored = await self._read(access, submission.feedback_id)
        if stored and stored.rationale == PLACEHOLDER and submission.rationale is not None:
            # Every sealed copy of the rationale is unreadable now, so a replay cannot be told by its text.
            stored = replace(stored, rationale=submission.rationale)
        return Filing(stored=stored)

    async def read(self, access: Access, id: UUID) -> StoredFeedback | None:
        stored = await self._read(access, id)
        return stored if stored and stored.scope == access.scope else None

    async def _read(self, access: Access, id: UUID) -> StoredFeedback | None:
        for *columns, scope, exposures, copies in await self._sessions.fetch(access, "feedback_read", id):
            stored = feedback_from(columns, scope, exposures)
            sealed = {KeyRef(record, stored.scope): text for record, text in copies}
            for ref, key in (await self._sessions.vault.get(sealed)).items():
                return replace(stored, rationale=key.open(sealed[ref], Column.RATIONALE, id))
            return stored
        return None


class _ErasedError(Exception):
    """Rolls the submission back."""


async def _file(session: Session, submission: StoredFeedback, now: Instant) -> Filing | None:
    """Return None if the ID is taken."""
    id, exposed = submission.feedback_id, [each.experience_id for each in submission.exposures]
    rationale = submission.rationale if session.vault.seals else None
    columns = submission.columns | ({} if rationale is None else {"rationale": PLACEHOLDER})
    values = [v.to_datetime() if isinstance(v, Instant) else v for v in (*columns.values(), now)]
    try:
        async with session.transaction():
            if not await session.fetch("feedback_add", *values):
                return None
            keys, erased = await _lock(session, exposed, sealing=rationale is not None)
            if erased:
                raise _ErasedError
            copies = [
                sealed_text(keys[e], rationale, Column.RATIONALE, id) if e in keys else None for e in exposed
            ]
            await session.fetch(
                "feedback_expose", id, exposed, [e.evidence_id for e in submission.exposures], copies
            )
    except _ErasedError:
        return Filing(erased=erased)
    return Filing(written=True)


async def _lock(
    session: Session, ids: list[UUID], *, sealing: bool
) -> tuple[dict[UUID, DataKey], tuple[UUID, ...]]:
    """Return the records' keys, and which records are erased. With `sealing`, every live one gets a key."""
    scope, rows = session.access.scope, await session.fetch("feedback_lock", ids)
    found = await session.vault.get(KeyRef(id, scope) for id, _, sealed in rows if sealed)
    keys = {ref.id: key for ref, key in found.items()}
    if sealing:
        keys |= await session.vault.create(
            (id for id, gone, sealed in rows if not gone and not sealed), scope
        )
    return keys, tuple(id for id, gone, sealed in rows if gone or ((sealed or sealing) and id not in keys))
