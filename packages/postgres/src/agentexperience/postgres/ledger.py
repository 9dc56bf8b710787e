"""Changes of status and of confidence, and their logs. Triggers keep the text index in step."""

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
from agentexperience.core.record.update import update_cells
from agentexperience.core.record.values import ELIGIBLE
from agentexperience.core.record.weighing import Applied, EvidenceFacts, Proposal, Weighed, weighed_from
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

    async def weigh(self, access: Access, proposal: Proposal, rules: Rules) -> Applied:
        return await self._sessions.run(access, _weigh, proposal, rules)

    async def evidence(
        self, access: Access, id: UUID, after: UUID | None, limit: int
    ) -> tuple[Standing | None, list[Weighed]]:
        return await self._sessions.run(access, _evidence, id, after, limit)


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
        await _move(session, event, rules)
    return decision.result


async def _weigh(session: Session, proposal: Proposal, rules: Rules) -> Applied:
    event, update = proposal.event, proposal.update
    id = event.experience_id
    async with session.transaction():
        await session.fetch("lock_records", [id])
        known = await _facts(session, id, None, event.event_id)
        [(earlier, counted, logged, spent)] = await session.fetch(
            "evidence_facts", id, update.evidence_id, proposal.update.key, update.assessment_id
        )
        facts = EvidenceFacts(
            record=known.record,
            taken=known.taken or earlier is not None,
            earlier=earlier and weighed_from(earlier),
            key_counted=counted,
            key_logged=logged,
            spent=spent,
        )
        weighing = proposal.decide(facts)
        if (row := weighing.row) is None:
            return weighing.result
        # Only an insert can tell whether a scope that we cannot see holds either ID.
        await session.connection.execute("SAVEPOINT evidence")
        log = _log if row.event_id else _try_log
        if not (await _log_evidence(session, row) and await log(session, event, rules)):
            await session.connection.execute("ROLLBACK TO evidence")
            return proposal.decide(replace(facts, taken=True)).result
        if row.event_id:
            await _move(session, event, rules)
        return weighing.result


async def _log_evidence(session: Session, row: Weighed) -> bool:
    written = await session.fetch(
        "evidence_log",
        row.experience_id,
        row.event_id,
        row.actor,
        row.recorded_at.to_datetime(),
        row.applied_revision,
        row.applied_status,
        row.update.counted,
        *update_cells(row.update).values(),
    )
    return bool(written)


async def _move(session: Session, event: Transition, rules: Rules) -> None:
    cells = update_cells(event.confidence)
    await session.fetch(
        "move_record",
        event.experience_id,
        event.current_status,
        event.expected_revision + 1,
        rules.now.to_datetime() if event.refreshes else None,
        cells["new_reuse_confidence"],
        cells["new_supporting_validations"],
        cells["new_contradictions"],
    )
    if event.withdraws and session.catalog.embeddings:
        await session.fetch("remove_embeddings", [event.experience_id])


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
        *update_cells(event.confidence).values(),
    )
    return bool(written)


async def _try_log(session: Session, event: Transition, rules: Rules) -> bool:
    """Say whether the event's ID is free, by logging it at a revision that no record has and undoing that."""
    await session.connection.execute("SAVEPOINT trial")
    free = await _log(session, replace(event, expected_revision=LAST_REVISION - 1, confidence=None), rules)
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


async def _evidence(
    session: Session, id: UUID, after: UUID | None, limit: int
) -> tuple[Standing | None, list[Weighed]]:
    [(record, rows)] = await session.fetch("evidence_page", id, after, limit)
    return record and Standing(*record), list(map(weighed_from, rows))


async def _kin(session: Session, id: UUID, after: UUID, limit: int) -> list[Kin]:
    rows = await session.fetch("own_kin", id, after, list(ELIGIBLE), limit)
    certain = session.catalog.own
    return [
        Kin(each, Standing(status, revision), request, certain) for each, status, revision, request in rows
    ]
