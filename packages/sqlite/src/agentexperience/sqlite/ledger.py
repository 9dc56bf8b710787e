"""Changes of status and of confidence, and their logs."""

from collections.abc import Sequence
from sqlite3 import Connection
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Noted
from agentexperience.core.record.ledger import (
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
from agentexperience.core.record.values import ELIGIBLE, Status
from agentexperience.core.record.weighing import Applied, EvidenceFacts, Proposal, Weighed, weighed_from
from agentexperience.sqlite import postings, records
from agentexperience.sqlite.database import Database
from agentexperience.sqlite.rows import fields, json
from agentexperience.sqlite.statements import sql


class SqliteLedger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def commit(self, access: Access, events: Sequence[Transition], rules: Rules) -> list[Commit]:
        return await self._database.write(
            lambda connection: [_commit(connection, access, event, rules) for event in events]
        )

    async def facts(self, access: Access, id: UUID, replacement: UUID | None) -> Facts:
        return await self._database.read(_facts, access.scope, id, replacement)

    async def history(
        self, access: Access, id: UUID, after: int, limit: int
    ) -> tuple[Standing | None, list[Logged]]:
        return await self._database.read(_history, access.scope, id, after, limit)

    async def kin(self, access: Access, id: UUID, after: UUID, limit: int) -> list[Kin]:
        return await self._database.read(_kin, access.scope, id, after, limit)

    async def weigh(self, access: Access, proposal: Proposal, rules: Rules) -> Applied:
        return await self._database.write(_weigh, access, proposal, rules)

    async def evidence(
        self, access: Access, id: UUID, after: UUID | None, limit: int
    ) -> tuple[Standing | None, list[Weighed]]:
        return await self._database.read(_evidence, access.scope, id, after, limit)


def _commit(connection: Connection, access: Access, event: Transition, rules: Rules) -> Commit:
    facts = _facts(connection, access.scope, event.experience_id, event.replacement_id)
    if place := sql.event_place(connection, event_id=str(event.event_id)):
        record, revision, owner = place
        stored = _events(connection, record, revision - 1, 1)[0] if owner == fields(access.scope) else None
        facts = replace(facts, stored=stored, taken=True)
    decision = rules.decide(event, facts)
    if decision.write:
        _write(connection, access, event, rules)
    return decision.result


def _weigh(connection: Connection, access: Access, proposal: Proposal, rules: Rules) -> Applied:
    event, cells, scope = proposal.event, update_cells(proposal.update), fields(access.scope)
    found = sql.standing(connection, fields=scope, id=str(event.experience_id))
    record, earlier = found and found[2], None
    place = sql.evidence_place(connection, evidence_id=cells["evidence_id"])
    if place and place[1] == scope:
        [row] = sql.evidence_rows(connection, record=place[0], only=cells["evidence_id"], after=None, most=1)
        earlier = weighed_from(row)
    counted, logged, spent = sql.evidence_held(
        connection, record=record, key=proposal.update.key, assessment_id=cells["assessment_id"]
    )
    weighing = proposal.decide(
        EvidenceFacts(
            record=found and Standing(*found[:2]),
            taken=bool(place or sql.event_place(connection, event_id=str(event.event_id))),
            earlier=earlier,
            key_counted=bool(counted),
            key_logged=bool(logged),
            spent=bool(spent),
        )
    )
    if row := weighing.row:
        sql.evidence_log(
            connection,
            record=record,
            event_id=row.event_id and str(row.event_id),
            actor=row.actor,
            now=row.recorded_at,
            revision=row.applied_revision,
            status=row.applied_status,
            counted=row.update.counted,
            key=proposal.update.key,
            **update_cells(row.update),
        )
        if row.event_id:
            _write(connection, access, event, rules)
    return weighing.result


def _write(connection: Connection, access: Access, event: Transition, rules: Rules) -> None:
    was, _, record, scope = sql.standing(connection, fields=fields(access.scope), id=str(event.experience_id))
    status, revision = event.current_status, event.expected_revision + 1
    cells = update_cells(event.confidence)
    sql.log_event(
        connection,
        event_id=str(event.event_id),
        record=record,
        prior_status=event.prior_status,
        current_status=status,
        reason=event.reason,
        producer=event.producer,
        occurred_at=event.occurred_at.truncated(),
        now=rules.now,
        revision=revision,
        actor=access.actor,
        replacement=event.replacement_id and str(event.replacement_id),
        **cells,
    )
    now = rules.now if event.refreshes else None
    sql.move_record(connection, record=record, status=status, revision=revision, now=now, **cells)
    if status == Status.REVOKED:
        sql.uncount_run(connection, record=record)
    if event.withdraws:
        postings.withdraw(connection, scope, record)
        sql.drop_vector(connection, record=record)
    elif was in ELIGIBLE:
        if event.refreshes:
            postings.reconsider(connection, scope, record)
    elif status in ELIGIBLE:
        [row] = records.get(connection, access.scope, [event.experience_id])
        postings.post(connection, scope, {record: rules.entry(Noted(row.record, row.note))})
        postings.lend(connection, record)


def _facts(connection: Connection, scope: Scope, id: UUID, replacement: UUID | None) -> Facts:
    other = _standing(connection, scope, replacement) if replacement else None
    loops = other and sql.leads_to(connection, start=str(replacement), goal=str(id))
    return Facts(record=_standing(connection, scope, id), replacement=other, loops=bool(loops))


def _standing(connection: Connection, scope: Scope, id: UUID) -> Standing | None:
    row = sql.standing(connection, fields=fields(scope), id=str(id))
    return Standing(*row[:2]) if row else None


def _history(
    connection: Connection, scope: Scope, id: UUID, after: int, limit: int
) -> tuple[Standing | None, list[Logged]]:
    row = sql.standing(connection, fields=fields(scope), id=str(id))
    return (Standing(*row[:2]), _events(connection, row[2], after, limit)) if row else (None, [])


def _events(connection: Connection, record: int, after: int, limit: int) -> list[Logged]:
    return list(map(logged_from, sql.events_after(connection, record=record, after=after, most=limit)))


def _evidence(
    connection: Connection, scope: Scope, id: UUID, after: UUID | None, limit: int
) -> tuple[Standing | None, list[Weighed]]:
    found = sql.standing(connection, fields=fields(scope), id=str(id))
    if not found:
        return None, []
    rows = sql.evidence_rows(connection, record=found[2], only=None, after=after and str(after), most=limit)
    return Standing(*found[:2]), list(map(weighed_from, rows))


def _kin(connection: Connection, scope: Scope, id: UUID, after: UUID, limit: int) -> list[Kin]:
    rows = sql.kin(
        connection, fields=fields(scope), id=str(id), statuses=json(ELIGIBLE), after=str(after), most=limit
    )
    return [
        Kin(UUID(each), Standing(status, revision), request, True) for each, status, revision, request in rows
    ]
