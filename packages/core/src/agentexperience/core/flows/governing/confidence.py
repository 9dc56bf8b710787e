"""Weighing evidence for and against a record, and reading how it came by its confidence."""

import functools
from collections.abc import Iterable
from datetime import datetime
from typing import cast
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.callbacks import call
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.governing.lifecycle import rules_of
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.signing import vetted_by_id
from agentexperience.core.governance import confidence, engine, independence, lifecycle, tokens
from agentexperience.core.governance.confidence import EvidencePage, Filter, Observation, Reading, Tally
from agentexperience.core.governance.independence import Admitted, Claim, Refusal
from agentexperience.core.governance.lifecycle import MOST_ROWS, HistoryOutcome
from agentexperience.core.governance.tokens import IssuedToken
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.record.ids import as_id, experience_id, new_id
from agentexperience.core.record.ledger import ERASED, Problem, Transition
from agentexperience.core.record.time import Instant, as_instant
from agentexperience.core.record.update import Kind, Source, Update
from agentexperience.core.record.values import Record
from agentexperience.core.record.weighing import Applied, ApplyOutcome, Proposal

__all__ = ["Applied", "Confidence", "admissions", "scored", "weigh"]

_OVERTAKEN = (ApplyOutcome.STALE_REVISION, ApplyOutcome.STATUS_MISMATCH)


class Confidence:
    """A refusal is returned as an outcome. An outage, an engine's fault or a malformed ID raises."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._ledger = runtime.store.ledger

    def issue_token(self, ids: Iterable[UUID | str], *, run_id: UUID | str, kind: str) -> IssuedToken:
        """Sign that the principal judged these records in a run. Keep this away from agent-driven code."""
        policy = self._runtime.settings.confidence
        if isinstance(ids, UUID | str):
            raise UsageError("ids must be a list of record IDs, even for one record")
        return tokens.issue(
            policy.signing_key(),
            assessment_id=new_id(),
            reviewer=self._access.authorization,
            scope=self._access.scope,
            run_id=as_id(run_id),
            kind=kind,
            ids=[as_id(id) for id in ids],
            now=self._runtime.now(),
            lifetime=policy.token_lifetime,
        )

    async def apply(
        self,
        id: UUID | str,
        *,
        event_id: UUID | str,
        evidence_id: UUID | str,
        kind: str,
        source: str,
        run_id: UUID | str,
        round_id: UUID | str | None = None,
        reason: str,
        producer: str,
        occurred_at: datetime | Instant,
        detail: str | None = None,
        assessment_token: str | None = None,
    ) -> Applied:
        """Weigh what the run `run_id` showed of a record. A retry with the same IDs gets the first answer."""
        given = Observation(
            experience_id=as_id(id),
            event_id=as_id(event_id),
            evidence_id=as_id(evidence_id),
            kind=cast(Kind, kind),  # The request is validated later, and any other text is refused there.
            source=cast(Source, source),
            run_id=as_id(run_id),
            round_id=None if round_id is None else as_id(round_id),
            reason=reason,
            producer=producer,
            occurred_at=as_instant(occurred_at),
            detail=detail,
            proof=assessment_token,
        )
        return await weigh(self._runtime, self._access, given)

    async def report(self, id: UUID | str, *, filter: str = Filter.ALL) -> Reading:
        """Score a record by the evidence that `filter` admits, and write nothing."""
        key = as_id(id)
        errors = lifecycle.empty_ids(ExperienceId=key)
        if filter not in tuple(Filter):
            errors += (Problem("Filter", f"must be one of {', '.join(Filter)}"),)
        if errors:
            return Reading(HistoryOutcome.INVALID, errors=errors)
        record = await _read(self._runtime, self._access, key)
        if isinstance(record, HistoryOutcome):
            return Reading(record)
        updates: list[Update] = []
        after = 0
        while after < record.revision:
            _, events = await self._ledger.history(self._access, key, after, MOST_ROWS)
            # An event that landed after the record was read is not in its counters.
            updates += [
                e.confidence for e in events if e.confidence and e.applied_revision <= record.revision
            ]
            after = events[-1].applied_revision if events else record.revision
        report = confidence.report(record, updates, Filter(filter))
        if report.tally != report.stored:
            score = await scored(self._runtime.settings.confidence.engine, record, report.tally)
            report = replace(report, confidence=score)
        return Reading(HistoryOutcome.FOUND, report)

    async def evidence(
        self, id: UUID | str, *, limit: int = 100, after: UUID | str | None = None
    ) -> EvidencePage:
        """List what was submitted for a record, duplicates included, past the evidence ID `after`."""
        key, start = as_id(id), None if after is None else as_id(after)
        if errors := (*lifecycle.empty_ids(ExperienceId=key), *lifecycle.limit_problems(limit)):
            return EvidencePage(HistoryOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return EvidencePage(HistoryOutcome.DENIED)
        record, rows = await self._ledger.evidence(self._access, key, start, limit)
        outcome = lifecycle.history_page(record, []).outcome
        return EvidencePage(outcome, tuple(rows), next_after=rows[-1].update.evidence_id if rows else None)


async def weigh(runtime: Runtime, access: Access, given: Observation) -> Applied:
    """Apply one observation, and report how that ended."""
    with observe("confidence.apply", experience_id=given.experience_id, event_id=given.event_id) as operation:
        result = await _weigh_latest(runtime, access, given)
        applied = result.update if result.outcome is ApplyOutcome.APPLIED else None
        operation.note(admission=applied and applied.admission, refusal=result.refusal)
        runtime.report(
            Event(
                operation="confidence.apply",
                outcome=result.outcome,
                reason=result.refusal or result.reason or lifecycle.described(result.errors),
                run_id=given.run_id,
                experience_ids=(given.experience_id,),
            )
        )
    return result


async def admissions(
    runtime: Runtime, access: Access, claim: Claim, ids: Iterable[UUID]
) -> dict[UUID, Admitted | Refusal]:
    """Judge one claim about several records, in one read."""
    wanted, run = list(ids), experience_id(claim.run_id, claim.scope)
    found = await _own(runtime, access, [*wanted, run])
    policy, now = runtime.settings.confidence, runtime.now()
    return {id: independence.admit(policy, claim, id, found.get(id), found.get(run), now) for id in wanted}


async def scored(custom: engine.ConfidenceEngine | None, record: Record, tally: Tally) -> float:
    if custom is None:
        return engine.score(tally.supporting, tally.contradicting)
    return engine.checked(custom, await call(custom.score, record, tally.supporting, tally.contradicting))


async def _own(runtime: Runtime, access: Access, ids: list[UUID]) -> dict[UUID, Record]:
    """Read records of exactly this scope: a grant lets no evidence through."""
    found = vetted_by_id(runtime, await runtime.store.get(access, list(dict.fromkeys(ids))))
    return {id: noted.record for id, noted in found.items() if noted.record.scope == access.scope}


async def _read(runtime: Runtime, access: Access, id: UUID) -> Record | HistoryOutcome:
    if not access.permitted:
        return HistoryOutcome.DENIED
    if record := (await _own(runtime, access, [id])).get(id):
        return record
    standing = (await runtime.store.ledger.facts(access, id, None)).record
    return HistoryOutcome.DELETED if standing and standing.status == ERASED else HistoryOutcome.NOT_FOUND


async def _weigh_latest(runtime: Runtime, access: Access, given: Observation) -> Applied:
    if errors := tuple(confidence.request_problems(given, access.authorization.principal)):
        return Applied(ApplyOutcome.INVALID, errors=errors)
    record = await _read(runtime, access, given.experience_id)
    # Read and try again whenever another writer has changed the record first.
    while isinstance(record, Record):
        result = await _weigh_as_read(runtime, access, record, given)
        if result.outcome not in _OVERTAKEN:
            return result
        seen, record = record.revision, await _read(runtime, access, given.experience_id)
        if isinstance(record, Record) and record.revision == seen:
            return result
    return Applied(ApplyOutcome(record))


async def _weigh_as_read(runtime: Runtime, access: Access, record: Record, given: Observation) -> Applied:
    refused = functools.partial(Applied, revision=record.revision, status=record.status)
    if not confidence.accepts_evidence(record.status):
        return refused(ApplyOutcome.INELIGIBLE, reason=f"a {record.status} record accepts no evidence")
    if errors := tuple(confidence.counter_problems(record)):
        return refused(ApplyOutcome.INVALID, errors=errors, reason="the record's counters cannot rise")
    policy, rules = runtime.settings.confidence, rules_of(runtime)
    claim = Claim(
        scope=access.scope,
        run_id=given.run_id,
        kind=given.kind,
        reviewer=access.authorization.principal if given.source == Source.HUMAN else None,
        round_id=given.round_id,
        proof=given.proof,
    )
    own = experience_id(given.run_id, access.scope)
    run = (await _own(runtime, access, [own])).get(own) if policy.verifies else None
    admitted = independence.admit(policy, claim, record.id, record, run, runtime.now())
    if isinstance(admitted, Refusal):
        return confidence.unverified(admitted, record.revision, record.status)
    after = confidence.tally_after(record, given.kind)
    score = await scored(policy.engine, record, after) if policy.counts else None
    update = confidence.proposed(record, given, claim.reviewer, admitted, engine.rule(policy.engine), score)
    event = Transition(
        event_id=given.event_id,
        experience_id=record.id,
        prior_status=record.status,
        current_status=confidence.status_after(record.status, update),
        reason=given.reason,
        producer=given.producer,
        occurred_at=given.occurred_at,
        expected_revision=record.revision,
        confidence=update,
    )
    if errors := tuple(confidence.storage_problems(event, given.detail, access.actor)):
        return Applied(ApplyOutcome.INVALID, event, errors=errors)
    decide = functools.partial(confidence.decide, event, update, access.actor, rules.now)
    return await runtime.store.ledger.weigh(
        access, Proposal(event=event, update=update, decide=decide), rules
    )
