"""Changes of status, and their log. Triggers keep the text index in step."""

from collections.abc import Sequence
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.ports import Access
from agentexperience.core.record.ledger import (
    LAST_REVISION,
    Commit,
    Facts,
    Kin,
    Logged,
    Rules,
    Standing,
    Transition,
    logged_from,
)
from agentexperience.core.record.values import ELIGIBLE
from agentexperience.postgres.session import Session, Sessions


class PostgresLedger:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def commit(self, access: Access, events: Sequence[Transition], rules: Rules) -> list[Commit]:
        return await self._sessions.run(access, _commit_all, events, rules)

    async def facts(self, access: Access, id: UUID, replacement: UUID | None) -> Facts:
        return await self._sessions.run(access, _facts, id, replacement, None)

    async def history(
        self, access: Access, id: UUID, after: int, limit: int
    ) -> tuple[Standing | None, list[Logged]]:
        return await self._sessions.run(access, _history, id, after, limit)

    async def kin(self, access: Access, id: UUID, after: UUID, limit: int) -> list[Kin]:
        return await self._sessions.run(access, _kin, id, after, limit)


async def _commit_all(session: Session, events: Sequence[Transition], rules: Rules) -> list[Commit]:
    ids = [id for event in events for id in (event.experience_id, event.replacement_id) if id is not None]
    async with session.transaction():
        await session.fetch("lock_records", ids)
        return [await _commit(session, event, rules) for event in events]


async def _commit(session: Session, event: Transition, rules: Rules) -> Commit:
    id = event.experience_id
    facts = await _facts(session, id, event.replacement_id, event.event_id)
    decision = rules.decide(event, facts)
    if facts.taken:
        return decision.result
    # Only an insert can tell whether a scope that we cannot see holds the event's ID.
    if not await (_log if decision.write else _try_log)(session, event, rules):
        return rules.decide(event, replace(facts, taken=True)).result
    if decision.write:
        revision = event.expected_revision + 1
        await session.fetch("move_record", id, event.current_status, revision, rules.now.to_datetime())
        if event.withdraws and session.catalog.embeddings:
            await session.fetch("remove_embeddings", [id])
    return decision.result


async def _log(session: Session, event: Transition, rules: Rules) -> bool:
    written = await session.fetch(
        "log_event",
        event.event_id,
        event.experience_id,
        event.prior_status,
        event.current_status,
        event.reason,
        event.producer,
        event.occurred_at.to_datetime(),
        rules.now.to_datetime(),
        event.expected_revision,
        session.access.actor,
        event.replacement_id,
    )
    return bool(written)


async def _try_log(session: Session, event: Transition, rules: Rules) -> bool:
    """Say whether the event's ID is free, by logging it at a revision that no record has and undoing that."""
    await session.connection.execute("SAVEPOINT trial")
    free = await _log(session, replace(event, expected_revision=LAST_REVISION - 1), rules)
    await session.connection.execute("ROLLBACK TO trial; RELEASE trial")
    return free


async def _facts(session: Session, id: UUID, replacement: UUID | None, event_id: UUID | None) -> Facts:
    [(record, other, loops, stored)] = await session.fetch("lifecycle_facts", id, replacement, event_id)
    return Facts(
        record=record and Standing(*record),
        replacement=other and Standing(*other),
        loops=loops,
        stored=stored and logged_from(stored),
        taken=stored is not None,
    )


async def _history(
    session: Session, id: UUID, after: int, limit: int
) -> tuple[Standing | None, list[Logged]]:
    [(record, events)] = await session.fetch("lifecycle_history", id, after, limit)
    return record and Standing(*record), list(map(logged_from, events))


async def _kin(session: Session, id: UUID, after: UUID, limit: int) -> list[Kin]:
    rows = await session.fetch("own_kin", id, after, list(ELIGIBLE), limit)
    certain = session.catalog.own
    return [
        Kin(each, Standing(status, revision), request, certain) for each, status, revision, request in rows
    ]
