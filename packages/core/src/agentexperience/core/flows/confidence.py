"""Weighing evidence for and against a record, and reading how it came by its confidence."""

import functools
from datetime import datetime
from typing import cast
from uuid import UUID

from agentexperience.core.events import Event
from agentexperience.core.flows.lifecycle import as_instant, rules_of
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.governance import confidence, lifecycle
from agentexperience.core.governance.confidence import EvidencePage, Filter, Observation, Reading
from agentexperience.core.governance.lifecycle import MOST_EVENTS, HistoryOutcome
from agentexperience.core.ports import Access
from agentexperience.core.record.ids import as_id
from agentexperience.core.record.ledger import ERASED, Problem, Transition
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Admission, Kind, Source, Update
from agentexperience.core.record.values import ELIGIBLE, Record, Status
from agentexperience.core.record.weighing import Applied, ApplyOutcome, Proposal

__all__ = ["Applied", "Confidence"]

_OVERTAKEN = (ApplyOutcome.STALE_REVISION, ApplyOutcome.STATUS_MISMATCH)


class Confidence:
    """A refusal is returned as an outcome. An outage, an engine's fault or a malformed ID raises."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._ledger = runtime.store.ledger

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
            kind=cast(Kind, kind),  # Screening refuses any other text.
            source=cast(Source, source),
            run_id=as_id(run_id),
            round_id=None if round_id is None else as_id(round_id),
            reason=reason,
            producer=producer,
            occurred_at=as_instant(occurred_at),
            detail=detail,
            assessment_token=assessment_token,
        )
        result = await self._apply(given)
        self._runtime.report(
            Event(
                operation="confidence.apply",
                outcome=result.outcome,
                reason=result.refusal or result.reason or lifecycle.described(result.errors),
                run_id=given.run_id,
                experience_ids=(given.experience_id,),
            )
        )
        return result

    async def report(self, id: UUID | str, *, filter: str = Filter.ALL) -> Reading:
        """Score a record by the evidence that `filter` admits, and write nothing."""
        key = as_id(id)
        errors = lifecycle.empty_ids(ExperienceId=key)
        if filter not in tuple(Filter):
            errors += (Problem("Filter", f"must be one of {', '.join(Filter)}"),)
        if errors:
            return Reading(HistoryOutcome.INVALID, errors=errors)
        record = await self._read(key)
        if isinstance(record, HistoryOutcome):
            return Reading(record)
        updates: list[Update] = []
        after = 0
        while after < record.revision:
            _, events = await self._ledger.history(self._access, key, after, MOST_EVENTS)
            # An event that landed after the record was read is not in its counters.
            updates += [
                e.confidence for e in events if e.confidence and e.applied_revision <= record.revision
            ]
            after = events[-1].applied_revision if events else record.revision
        return Reading(HistoryOutcome.FOUND, confidence.report(record, updates, Filter(filter), _score))

    async def evidence(
        self, id: UUID | str, *, limit: int = 100, after: UUID | str | None = None
    ) -> EvidencePage:
        """List what was submitted for a record, duplicates included, past the evidence ID `after`."""
        key, start = as_id(id), None if after is None else as_id(after)
        if errors := (*lifecycle.empty_ids(ExperienceId=key), *lifecycle.paging_problems(limit, None)):
            return EvidencePage(HistoryOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return EvidencePage(HistoryOutcome.DENIED)
        record, rows = await self._ledger.evidence(self._access, key, start, limit)
        outcome = lifecycle.history_page(record, []).outcome
        return EvidencePage(outcome, tuple(rows), next_after=rows[-1].update.evidence_id if rows else None)

    async def _apply(self, given: Observation) -> Applied:
        if errors := tuple(confidence.request_problems(given, self._access.authorization.principal)):
            return Applied(ApplyOutcome.INVALID, errors=errors)
        record = await self._read(given.experience_id)
        while isinstance(
            record, Record
        ):  # Each turn but the last means that another writer's event has landed.
            result = await self._weigh(record, given)
            if result.outcome not in _OVERTAKEN:
                return result
            seen, record = record.revision, await self._read(given.experience_id)
            if isinstance(record, Record) and record.revision == seen:
                return result
        return Applied(ApplyOutcome(record))

    async def _read(self, id: UUID) -> Record | HistoryOutcome:
        if not self._access.permitted:
            return HistoryOutcome.DENIED
        noted = (await self._runtime.store.get(self._access, [id])).get(id)
        if noted is not None and noted.record.scope == self._access.scope:
            return noted.record
        standing = (await self._ledger.facts(self._access, id, None)).record
        return HistoryOutcome.DELETED if standing and standing.status == ERASED else HistoryOutcome.NOT_FOUND

    async def _weigh(self, record: Record, given: Observation) -> Applied:
        refused = functools.partial(Applied, revision=record.revision, status=record.status)
        if record.status not in (*ELIGIBLE, Status.CONTESTED):
            return refused(ApplyOutcome.INELIGIBLE, reason=f"a {record.status} record accepts no evidence")
        if errors := tuple(confidence.counter_problems(record)):
            return refused(ApplyOutcome.INVALID, errors=errors, reason="the record's counters cannot rise")
        if given.run_id == record.source_run_id:
            reason = "a run cannot vouch for the record that it wrote"
            return refused(ApplyOutcome.UNVERIFIED, reason=reason, refusal="OwnRun")
        update = _proposed(record, given, self._access.authorization.principal)
        status = Status.CONTESTED if update.kind is Kind.CONTRADICTING else record.status
        event = Transition(
            event_id=given.event_id,
            experience_id=record.id,
            prior_status=record.status,
            current_status=status,
            reason=given.reason,
            producer=given.producer,
            occurred_at=given.occurred_at,
            expected_revision=record.revision,
            confidence=update,
        )
        actor, rules = self._access.actor, rules_of(self._runtime)
        if errors := tuple(confidence.storage_problems(event, given.detail, actor)):
            return Applied(ApplyOutcome.INVALID, event, errors=errors)
        decide = functools.partial(confidence.decide, event, update, actor, rules.now)
        proposal = Proposal(event=event, update=update, decide=decide)
        return await self._ledger.weigh(self._access, proposal, rules)


def _score(supporting: int, contradictions: int) -> float:
    return (1 + supporting) / (2 + supporting + contradictions)


def _proposed(record: Record, given: Observation, principal: str) -> Update:
    supporting = record.supporting + (given.kind == Kind.SUPPORTING)
    contradictions = record.contradictions + (given.kind == Kind.CONTRADICTING)
    return Update(
        evidence_id=given.evidence_id,
        kind=Kind(given.kind),
        source=Source(given.source),
        run_id=given.run_id,
        verification_round_id=given.round_id,
        reviewer_identity=principal if given.source == Source.HUMAN else None,
        rule_version="1.0.0",
        prior_reuse_confidence=record.confidence,
        new_reuse_confidence=_score(supporting, contradictions),
        prior_supporting_validations=record.supporting,
        new_supporting_validations=supporting,
        prior_contradictions=record.contradictions,
        new_contradictions=contradictions,
        detail=given.detail,
        assessment_id=None,
        admission=Admission.HOST_TRUSTED,
    )
