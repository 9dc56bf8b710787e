"""Changes of status and of confidence, and their logs. Triggers keep the text index in step."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.ports import Access
from agentexperience.core.record.ledger import (
    ERASED,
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
from agentexperience.postgres import records
from agentexperience.postgres import sealed_logs as logs
from agentexperience.postgres.sealing.cipher import DataKey, KeyRef
from agentexperience.postgres.session import Session, Sessions

type Keys = dict[UUID, DataKey | None]
"""The keys of the records that are sealed: None where it is destroyed."""


class PostgresLedger:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def commit(self, access: Access, events: Sequence[Transition], rules: Rules) -> list[Commit]:
        return await self._sessions.run(access, _commit_all, events, rules)

    async def facts(self, access: Access, id: UUID, replacement: UUID | None) -> Facts:
        row = await self._sessions.run(access, _read_facts, id, replacement, None)
        sealed = [
            each
            for each, standing in ((id, row[0]), (replacement, row[1]))
            if each and standing and standing[2]
        ]
        found = await self._sessions.vault.get(KeyRef(each, access.scope) for each in sealed)
        return _facts_from(
            row, id, replacement, {each: found.get(KeyRef(each, access.scope)) for each in sealed}
        )

    async def history(
        self, access: Access, id: UUID, after: int, limit: int
    ) -> tuple[Standing | None, list[Logged]]:
        [(record, rows)] = await self._sessions.fetch(access, "lifecycle_history", id, after, limit)
        return await self._opened(access, id, record, list(map(logged_from, rows)))

    async def kin(self, access: Access, id: UUID, after: UUID, limit: int) -> list[Kin]:
        while True:
            rows, certain = await self._sessions.run(access, _kin, id, after, limit)
            sealed = {row[0] for row in rows if row[4]}
            whole = await records.owned(self._sessions, access, sealed)
            kin = [
                Kin(
                    each,
                    Standing(status, revision),
                    whole[each].payload.task_summary if each in whole else request,
                    certain,
                )
                for each, status, revision, request, _ in rows
                if each in whole or each not in sealed
            ]
            if kin or not rows:  # An empty page means the end, so one whose keys are all destroyed is passed.
                return kin
            after = rows[-1][0]

    async def weigh(self, access: Access, proposal: Proposal, rules: Rules) -> Applied:
        return await self._sessions.run(access, _weigh, proposal, rules)

    async def evidence(
        self, access: Access, id: UUID, after: UUID | None, limit: int
    ) -> tuple[Standing | None, list[Weighed]]:
        [(record, rows)] = await self._sessions.fetch(access, "evidence_page", id, after, limit)
        return await self._opened(access, id, record, list(map(weighed_from, rows)))

    async def _opened[Row: Logged | Weighed](
        self, access: Access, id: UUID, record: Any, rows: list[Row]
    ) -> tuple[Standing | None, list[Row]]:
        if not (record and record[2]) and not any(map(logs.holds_sealed, rows)):
            return _standing(record, id, {}), rows
        key = await self._sessions.vault.key(id, access.scope)
        return _standing(record, id, {id: key}), [logs.opened(row, key) for row in rows] if key else []


async def _commit_all(session: Session, events: Sequence[Transition], rules: Rules) -> list[Commit]:
    ids = [id for event in events for id in (event.experience_id, event.replacement_id) if id is not None]
    async with session.transaction():
        keys = await records.lock(session, ids)
        return [await _commit(session, event, rules, keys) for event in events]


async def _commit(session: Session, event: Transition, rules: Rules, keys: Keys) -> Commit:
    id = event.experience_id
    facts = await _facts(session, id, event.replacement_id, event.event_id, keys)
    decision = rules.decide(event, facts)
    if facts.taken:
        return decision.result
    # Only an insert can tell whether a scope that we cannot see holds the event's ID.
    if not await (_log if decision.write else _try_log)(
        session, logs.sealed_event(event, keys.get(id)), rules
    ):
        return rules.decide(event, replace(facts, taken=True)).result
    if decision.write:
        await _move(session, event, rules)
    return decision.result


async def _weigh(session: Session, proposal: Proposal, rules: Rules) -> Applied:
    event, update = proposal.event, proposal.update
    id = event.experience_id
    async with session.transaction():
        keys = await records.lock(session, [id])
        key, known = keys.get(id), await _facts(session, id, None, event.event_id, keys)
        [(earlier, counted, logged, spent)] = await session.fetch(
            "evidence_facts", id, update.evidence_id, proposal.update.key, update.assessment_id
        )
        facts = EvidenceFacts(
            record=known.record,
            taken=known.taken or earlier is not None,
            earlier=earlier and await _earlier(session, weighed_from(earlier), id, key),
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
        if not (
            await _log_evidence(session, logs.sealed_evidence(row, key))
            and await log(session, logs.sealed_event(event, key), rules)
        ):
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


async def _facts(session: Session, id: UUID, replacement: UUID | None, event_id: UUID, keys: Keys) -> Facts:
    facts = _facts_from(await _read_facts(session, id, replacement, event_id), id, replacement, keys)
    return replace(facts, stored=facts.stored and await _earlier(session, facts.stored, id, keys.get(id)))


async def _read_facts(session: Session, id: UUID, replacement: UUID | None, event_id: UUID | None) -> Any:
    [row] = await session.fetch("lifecycle_facts", id, replacement, event_id)
    return row


def _facts_from(row: Any, id: UUID, replacement: UUID | None, keys: Keys) -> Facts:
    record, other, loops, stored = row
    return Facts(
        record=_standing(record, id, keys),
        replacement=_standing(other, replacement, keys),
        loops=loops,
        stored=stored and logged_from(stored),
        taken=stored is not None,
    )


def _standing(row: Any, id: UUID | None, keys: Keys) -> Standing | None:
    """A sealed record whose key is destroyed stands as a tombstone."""
    return row and Standing(ERASED if id in keys and keys[id] is None else row[0], row[1])


async def _earlier[Row: Logged | Weighed](session: Session, row: Row, id: UUID, key: DataKey | None) -> Row:
    """Open a row that a replay is compared with. Another record's differs anyway."""
    if row.experience_id != id or not logs.holds_sealed(row):
        return row
    key = key or await session.vault.key(id, session.access.scope)
    return logs.opened(row, key) if key else row


async def _kin(session: Session, id: UUID, after: UUID, limit: int) -> tuple[list[Any], bool]:
    return await session.fetch("own_kin", id, after, list(ELIGIBLE), limit), session.catalog.own
