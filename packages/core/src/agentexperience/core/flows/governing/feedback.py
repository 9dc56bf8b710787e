"""Feedback on the lessons that a run was given: into the ledger first, then onto each record."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.governing.confidence import admissions, weigh
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.governance import feedback, reuse
from agentexperience.core.governance.confidence import Observation
from agentexperience.core.governance.feedback import (
    MOST_EXPOSURES,
    Attribution,
    ComparativeEvaluation,
    Disposition,
    Effect,
    FeedbackOutcome,
    FeedbackResult,
    HumanAssessment,
    Measure,
    Offered,
)
from agentexperience.core.governance.independence import Claim
from agentexperience.core.governance.tokens import Assessment
from agentexperience.core.observer import current, observe
from agentexperience.core.ports import Access
from agentexperience.core.record.feedback import AttributionSource, Benefit, Exposed, StoredFeedback
from agentexperience.core.record.ids import as_id, experience_id, feedback_ids, rating_id
from agentexperience.core.record.time import Instant, as_instant
from agentexperience.core.record.update import Source

_HUMAN_PRODUCER = "experience-reuse-feedback/human-assessment"
_DENIED = "the authorization does not permit this scope"


class Feedback:
    """A refusal is returned as an outcome. Only an outage, or an argument of the wrong kind, raises."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._ledger = runtime.store.feedback

    async def rate(self, run_id: UUID | str, *, helpful: bool) -> FeedbackResult:
        """Count the principal's one rating of a stored run for or against each lesson that it was given.

        A rating against a lesson withdraws it. The call is the assessment, so keep it from agents.
        """
        if not isinstance(helpful, bool):
            raise UsageError("helpful must be True or False")
        run = as_id(run_id)
        with observe("reuse_feedback", run_id=run):
            result = await self._rate(run, helpful)
            if not result.counted and result.reason is None:
                reasons = [each.reason for each in result.lessons] + [each.message for each in result.errors]
                result = replace(result, reason="; ".join(dict.fromkeys(filter(None, reasons))))
            return self._reported(run, result)

    async def submit(
        self,
        *,
        feedback_id: UUID | str,
        run_id: UUID | str,
        exposed: Iterable[UUID | str],
        run_outcome: str,
        measure: Measure,
        observed_at: datetime | Instant,
        claimed_benefit: str = Benefit.UNKNOWN,
        trial_label: str | None = None,
        human: HumanAssessment | None = None,
        comparative: ComparativeEvaluation | None = None,
    ) -> FeedbackResult:
        """Record what a run was given and how it went. Only an attribution moves confidence.

        Submitting the same values again counts whatever was left uncounted, and nothing twice.
        """
        offered = Offered(
            feedback_id=as_id(feedback_id),
            run_id=as_id(run_id),
            exposed=_ids(exposed),
            run_outcome=run_outcome,
            measure=measure,
            observed_at=as_instant(observed_at),
            claimed_benefit=claimed_benefit,
            trial_label=trial_label,
            human=human
            and replace(
                human,
                assessment_id=as_id(human.assessment_id),
                attributed=_ids(human.attributed),
                round_id=None if human.round_id is None else as_id(human.round_id),
            ),
            comparative=comparative
            and replace(
                comparative,
                run_id=as_id(comparative.run_id),
                attributed=_ids(comparative.attributed),
                round_id=as_id(comparative.round_id),
            ),
        )
        token = human.token if human else None
        with observe("reuse_feedback", feedback_id=offered.feedback_id, run_id=offered.run_id):
            return self._reported(offered.run_id, await self._submit(offered, token))

    async def get(self, feedback_id: UUID | str) -> StoredFeedback | None:
        """Return stored feedback, or None if it is missing or out of reach."""
        key = as_id(feedback_id)
        return await self._ledger.read(self._access, key) if self._access.permitted else None

    async def _rate(self, run_id: UUID, helpful: bool) -> FeedbackResult:
        access, store = self._access, self._runtime.store
        id = rating_id(run_id, access.scope, access.authorization.principal)
        current("reuse_feedback").note(feedback_id=id)
        if not access.permitted:
            return FeedbackResult(FeedbackOutcome.DENIED, id, reason=_DENIED)
        own = experience_id(run_id, access.scope)
        if (noted := (await store.get(access, [own])).get(own)) is None:
            reason = "this scope has no record of the run: a run is stored only once it has a verdict"
            return FeedbackResult(FeedbackOutcome.RUN_NOT_STORED, id, reason=reason)
        given = reuse.given(noted.record)
        found = await store.get(access, given) if given else {}
        if not (lessons := [each for each in given if each in found][:MOST_EXPOSURES]):
            reason = "the run was given no lesson that is in this scope"
            return FeedbackResult(FeedbackOutcome.NO_LESSON_GIVEN, id, reason=reason)
        benefit = Benefit.IMPROVED if helpful else Benefit.HARMED
        # No signed token is needed: the host assesses and submits in this one call.
        assessment = Assessment(id, tuple(lessons))

        async def submit(at: Instant) -> FeedbackResult:
            return await self._submit(feedback.rating(id, noted.record, lessons, benefit, at), assessment)

        result = await submit(self._runtime.now())
        # A repeat differs from the first rating only in its instant, so it takes that one's.
        if result.outcome is FeedbackOutcome.CONFLICT and (first := await self.get(id)):
            if first.claimed_benefit != benefit:
                return replace(result, reason="this principal rated the run the other way, and that stands")
            return await submit(first.observed_at)
        return result

    async def _submit(self, offered: Offered, proof: str | Assessment | None) -> FeedbackResult:
        access, id = self._access, offered.feedback_id
        if errors := tuple(feedback.problems(offered)):
            return FeedbackResult(FeedbackOutcome.INVALID, id, errors=errors)
        if not access.permitted:
            return FeedbackResult(FeedbackOutcome.DENIED, id, reason=_DENIED)
        attribution, principal, dropped = offered.attribution, access.authorization.principal, None
        if attribution and (
            faults := list(feedback.weaknesses(attribution, principal))
            or await self._unverified(offered.run_id, attribution, proof)
        ):
            attribution, dropped = None, f"the attribution was dropped: {'; '.join(faults)}"
        filed = feedback.submission(offered, attribution, access.scope, principal)
        if errors := tuple(feedback.unstorable(filed)):
            return FeedbackResult(FeedbackOutcome.INVALID, id, errors=errors)
        filing = await self._ledger.file(access, filed, self._runtime.now().truncated())
        if refusal := feedback.refusal(filed, filing, access.authorization):
            return refusal
        unmoved = dropped or "exposure without attribution moves nothing"
        lessons = [
            await self._apply(filed, each, proof)
            if each.evidence_id
            else Effect(each.experience_id, Disposition.EXPOSURE_ONLY, reason=unmoved)
            for each in filed.exposures
        ]
        outcome = FeedbackOutcome.RECORDED if filing.written else FeedbackOutcome.ALREADY_RECORDED
        return FeedbackResult(
            outcome, id, filed.benefit, filed.attribution_source, tuple(lessons), reason=dropped
        )

    async def _unverified(
        self, run_id: UUID, attribution: Attribution, proof: str | Assessment | None
    ) -> list[str]:
        if not self._runtime.settings.confidence.verifies:
            return []
        access, human = self._access, isinstance(attribution, HumanAssessment)
        claim = Claim(
            scope=access.scope,
            run_id=run_id,
            kind=feedback.kind(attribution.benefit),
            reviewer=access.authorization.principal if human else None,
            round_id=None if human else attribution.round_id,
            proof=proof,
        )
        verdicts = await admissions(self._runtime, access, claim, attribution.attributed)
        return list(feedback.unverified(attribution, verdicts))

    async def _apply(self, filed: StoredFeedback, exposed: Exposed, proof: str | Assessment | None) -> Effect:
        id, human = exposed.experience_id, filed.attribution_source is AttributionSource.HUMAN
        evidence_id, event_id = feedback_ids(filed.feedback_id, id)
        effect = "harm" if filed.benefit is Benefit.HARMED else "improvement"
        given = Observation(
            experience_id=id,
            event_id=event_id,
            evidence_id=evidence_id,
            kind=feedback.kind(filed.benefit),
            source=Source.HUMAN if human else Source.MACHINE,
            run_id=filed.run_id,
            round_id=None if human else filed.verification_round_id,
            reason=f"Reuse feedback {filed.feedback_id} attributed {effect} to this record.",
            producer=filed.evaluator_id or _HUMAN_PRODUCER,
            occurred_at=filed.observed_at,
            detail=filed.rationale,
            proof=proof,
        )
        try:
            applied = await weigh(self._runtime, self._access, given)
        except Exception as fault:
            return Effect(id, Disposition.FAILED, evidence_id, reason=cause(fault))
        why = applied.reason or f"applying the evidence ended as {applied.outcome}, and it was not counted"
        return Effect(
            id,
            feedback.disposition(applied.outcome),
            evidence_id,
            applied.counted,
            applied.update.new_reuse_confidence if applied.update else None,
            applied.status,
            None if applied.counted else why,
        )

    def _reported(self, run_id: UUID, result: FeedbackResult) -> FeedbackResult:
        self._runtime.report(
            Event(
                operation="reuse_feedback",
                outcome=result.outcome,
                failed=result.retryable,
                reason=next((each.reason for each in result.lessons if each.retryable), result.reason),
                run_id=run_id,
                experience_ids=tuple(each.id for each in result.lessons),
            )
        )
        return result


def _ids(ids: Iterable[UUID | str]) -> tuple[UUID, ...]:
    return tuple(map(as_id, ids or ()))
