"""The runs that took part in the holdout. Without our schema, only the contract's rows are kept."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from msgspec.structs import astuple

from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import subject_digest
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import (
    Assignment,
    AssignmentRow,
    Ended,
    Entrant,
    Tallies,
    assignment_row_from,
    tallies_from,
)
from agentexperience.core.record.values import MODEL_KEY, Record
from agentexperience.postgres.catalog import Catalog
from agentexperience.postgres.records import owned
from agentexperience.postgres.session import Session, Sessions

_NIL = UUID(int=0)


class PostgresTrials:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    async def assign(self, access: Access, assignment: Assignment) -> bool:
        run, provider, records = assignment.run, assignment.provider, assignment.records
        values = (
            *_identified(access, run),
            assignment.arm,
            assignment.at.to_datetime(),
            *_described(run),
            assignment.entry,
        )
        name, named = (
            ("assign_provider", [provider])
            if provider
            else ("assign_records", [list(records), list(records.values())])
        )
        return await self._fetch(access, _assignments(provider), name, *values, *named) is not None

    async def end(self, access: Access, ended: Ended) -> bool:
        return await self._sessions.run(access, end, ended)

    async def refute(self, access: Access, run_id: UUID) -> None:
        await self._fetch(access, _own, "refute_run", run_id)

    async def tallies(
        self,
        access: Access,
        *,
        now: Instant,
        since: Instant | None = None,
        by_model: bool = False,
        provider: str | None = None,
    ) -> Tallies | None:
        name, key = ("provider_counts", [provider]) if provider else ("trial_counts", [])
        present = _assignments(provider)
        values = now.to_datetime(), _moment(since), by_model, *key
        counts = await self._fetch(access, lambda catalog: catalog.own and present(catalog), name, *values)
        if counts is None:
            return None
        whole = await owned(self._sessions, access, (row[0] for row in counts if row[1] == ""))
        tasks = {id: record.task_id for id, record in whole.items()}
        named = ((id, task or tasks.get(id), *rest) for id, task, *rest in counts)
        return await asyncio.to_thread(tallies_from, named, by_model=by_model)

    async def rows(
        self,
        access: Access,
        *,
        after: AssignmentRow | None,
        limit: int,
        since: Instant | None = None,
        provider: str | None = None,
    ) -> list[AssignmentRow] | None:
        run_id, id = (after.run_id, after.experience_id) if after else (_NIL, _NIL)
        name = "provider_rows" if provider else "assignment_rows"
        values = limit, _moment(since), MODEL_KEY, run_id, provider or id
        found = await self._fetch(access, _assignments(provider), name, *values)
        if found is None:
            return None
        whole = await owned(self._sessions, access, (id for row in found for id in row[-2:] if id))
        return [_assignment_row(row, whole) for row in found]

    async def read_view(self, access: Access) -> str | None:
        return next((view for (view,) in await self._fetch(access, _own, "read_view") or ()), None)

    async def write_view(self, access: Access, text: str) -> None:
        await self._fetch(access, _own, "write_view", text)

    async def _fetch(
        self, access: Access, present: Callable[[Catalog], bool], name: str, *arguments: object
    ) -> list[Any] | None:
        """Return None where the statement's tables are missing."""

        async def work(session: Session) -> list[Any] | None:
            return await session.fetch(name, *arguments) if present(session.catalog) else None

        return await self._sessions.run(access, work)


async def end(session: Session, ended: Ended) -> bool:
    if session.catalog.own:
        run = ended.run
        await session.fetch(
            "end_run",
            *_identified(session.access, run),
            *_described(run),
            ended.outcome,
            *astuple(ended.usage),
        )
    return session.catalog.own


def _assignment_row(row: Any, sealed: dict[UUID, Record]) -> AssignmentRow:
    """The row ends with the IDs of the run's record and the lesson's, where those are sealed."""
    run_id, arm, id, ticks, outcome, model, lesson_model, own, lesson = row
    if own in sealed:
        outcome = sealed[own].payload.outcome.status
        model = sealed[own].payload.environment.metadata.get(MODEL_KEY)
    if lesson in sealed:
        lesson_model = sealed[lesson].payload.environment.metadata.get(MODEL_KEY)
    return assignment_row_from(run_id, arm, id, ticks, outcome, model, lesson_model)


def _own(catalog: Catalog) -> bool:
    return catalog.own


def _assignments(provider: str | None) -> Callable[[Catalog], bool]:
    table = f"agent_experience.experience_{'provider_' if provider else ''}holdout_assignments"
    return lambda catalog: table in catalog.tables


def _identified(access: Access, run: Entrant) -> tuple[object, ...]:
    record, digest = experience_id(run.run_id, access.scope), subject_digest(access.scope, run.subject)
    return run.run_id, record, digest, run.began.to_datetime()


def _described(run: Entrant) -> tuple[object, ...]:
    return run.subject, run.deadline.to_datetime(), run.model


def _moment(instant: Instant | None) -> datetime | None:
    return None if instant is None else instant.to_datetime()
