"""Which feedback is refused, which attribution is dropped, and what is filed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.governance.independence import Admitted, Refusal
from agentexperience.core.governance.lifecycle import SEALED_PREFIX, UNSET, empty_ids
from agentexperience.core.governance.tokens import names_reviewer
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.feedback import AttributionSource, Benefit, Exposed, Filing, StoredFeedback
from agentexperience.core.record.ids import feedback_ids
from agentexperience.core.record.ledger import Problem
from agentexperience.core.record.time import Instant, as_instant
from agentexperience.core.record.update import Kind
from agentexperience.core.record.values import Evidence, Record, Verification
from agentexperience.core.text import is_blank, is_storable

MOST_EXPOSURES = 64


class Measure(msgspec.Struct, frozen=True):
    """Something that the host measured about the run, such as `Measure("tool-calls", 7)`."""

    kind: str
    value: float


class HumanAssessment(msgspec.Struct, frozen=True, kw_only=True):
    """A person's judgement that some lessons helped or harmed. The reviewer is the identity's principal."""

    assessment_id: UUID
    benefit: str
    attributed: Sequence[UUID]
    rationale: str
    assessed_at: datetime | Instant
    round_id: UUID | None = None
    """Stored for audit only."""
    token: str | None = None


class ComparativeEvaluation(msgspec.Struct, frozen=True, kw_only=True):
    """An evaluator's finding that the run did better or worse for some lessons."""

    evaluator_id: str
    run_id: UUID
    round_id: UUID
    benefit: str
    attributed: Sequence[UUID]
    evidence: Sequence[Evidence | None]
    summary: str
    evaluated_at: datetime | Instant


type Attribution = HumanAssessment | ComparativeEvaluation


class Offered(msgspec.Struct, frozen=True, kw_only=True):
    """Feedback as the host gave it."""

    feedback_id: UUID
    run_id: UUID
    exposed: Sequence[UUID]
    run_outcome: str
    measure: Measure | None
    observed_at: Instant
    claimed_benefit: str
    trial_label: str | None
    human: HumanAssessment | None
    comparative: ComparativeEvaluation | None

    @property
    def attribution(self) -> Attribution | None:
        return self.human or self.comparative


class FeedbackOutcome(StrEnum):
    RECORDED = "Recorded"
    ALREADY_RECORDED = "AlreadyRecorded"
    CONFLICT = "Conflict"
    DENIED = "Denied"
    INVALID = "Invalid"
    RUN_NOT_STORED = "RunNotStored"
    """Only from `rate`, as is the next."""
    NO_LESSON_GIVEN = "NoLessonGiven"


class Disposition(StrEnum):
    EXPOSURE_ONLY = "ExposureOnly"
    EVIDENCE_APPLIED = "EvidenceApplied"
    INELIGIBLE = "Ineligible"
    UNRESOLVED = "Unresolved"
    FAILED = "Failed"
    REFUSED = "Refused"


class Effect(msgspec.Struct, frozen=True):
    """What feedback did to one record."""

    id: UUID
    disposition: Disposition
    evidence_id: UUID | None = None
    counted: bool = False
    confidence: float | None = None
    status: str | None = None
    reason: str | None = None
    """Why it was not counted."""

    @property
    def retryable(self) -> bool:
        return self.disposition is Disposition.FAILED


class FeedbackResult(msgspec.Struct, frozen=True):
    outcome: FeedbackOutcome
    feedback_id: UUID
    benefit: Benefit = Benefit.UNKNOWN
    source: AttributionSource = AttributionSource.NONE
    lessons: tuple[Effect, ...] = ()
    errors: tuple[Problem, ...] = ()
    reason: str | None = None

    @property
    def counted(self) -> int:
        """How many records' confidence includes this feedback."""
        return sum(each.counted for each in self.lessons)

    @property
    def retryable(self) -> bool:
        """Whether sending the same feedback again may count more."""
        return any(each.retryable for each in self.lessons)


def rating(id: UUID, run: Record, lessons: Sequence[UUID], benefit: Benefit, at: Instant) -> Offered:
    """Spell out a thumbs-up or a thumbs-down, whose ID is also its assessment's."""
    helpful = benefit is Benefit.IMPROVED
    rationale = f"The run was rated {'helpful' if helpful else 'unhelpful'}."
    return Offered(
        feedback_id=id,
        run_id=run.source_run_id,
        exposed=lessons,
        run_outcome=run.payload.outcome.status,
        measure=Measure("rating", helpful),
        observed_at=at,
        claimed_benefit=benefit,
        trial_label=None,
        human=HumanAssessment(
            assessment_id=id,
            benefit=benefit,
            attributed=lessons,
            rationale=rationale,
            assessed_at=at,
        ),
        comparative=None,
    )


def problems(offered: Offered) -> Iterator[Problem]:
    """List what makes the whole submission invalid."""
    yield from empty_ids(FeedbackId=offered.feedback_id, RunId=offered.run_id)
    if offered.run_outcome not in tuple(Verification):
        yield Problem("RunOutcome", "must be Unknown, Verified or Failed")
    if offered.claimed_benefit not in tuple(Benefit):
        yield Problem("ClaimedBenefit", "must be Unknown, Improved or Harmed")
    if offered.observed_at == UNSET:
        yield Problem("ObservedAt", "must be set")
    if offered.trial_label is not None and is_blank(offered.trial_label):
        yield Problem("TrialLabel", "must be None, or not blank")
    if offered.measure is None:
        yield Problem("Measure", "must be given")
    else:
        if is_blank(offered.measure.kind):
            yield Problem("Measure.Kind", "must not be blank")
        if not math.isfinite(offered.measure.value):
            yield Problem("Measure.Value", "must be a finite number")
    if not 1 <= len(offered.exposed) <= MOST_EXPOSURES:
        yield Problem("ExposedExperienceIds", f"must name from 1 to {MOST_EXPOSURES} records")
    yield from (Problem("ExposedExperienceIds", fault) for fault in _id_faults(offered.exposed))
    if offered.human and offered.comparative:
        yield Problem("HumanAssessment", "must not come with a comparative evaluation")
        return
    if attribution := offered.attribution:
        path, exposed = f"{type(attribution).__name__}.AttributedExperienceIds", set(offered.exposed)
        yield from (
            Problem(path, f"{id} is not exposed") for id in attribution.attributed if id not in exposed
        )
    if offered.comparative and offered.comparative.run_id != offered.run_id:
        yield Problem("ComparativeEvaluation.RunId", "must be the feedback's run")


def _id_faults(ids: Sequence[UUID]) -> Iterator[str]:
    seen = set()
    for id in ids:
        if not id.int:
            yield "must not hold the nil UUID"
        elif id in seen:
            yield f"must not repeat {id}"
        seen.add(id)


def weaknesses(attribution: Attribution, principal: str) -> Iterator[str]:
    """List what makes an attribution worthless as evidence."""
    if not attribution.attributed:
        yield "it attributes nothing to any record"
    yield from (f"the attributed IDs {fault}" for fault in _id_faults(attribution.attributed))
    if attribution.benefit not in (Benefit.IMPROVED, Benefit.HARMED):
        yield "its benefit must be Improved or Harmed"
    rationale, at = _grounds(attribution)
    if is_blank(rationale):
        yield "its rationale or summary is blank"
    if at == UNSET:
        yield "its instant is not set"
    if attribution.round_id is not None and not attribution.round_id.int:
        yield "its round is the nil UUID"
    if isinstance(attribution, HumanAssessment):
        if not attribution.assessment_id.int:
            yield "its assessment ID is the nil UUID"
        if not names_reviewer(principal):
            yield "the principal, who is its reviewer, is blank or padded"
        return
    if is_blank(attribution.evaluator_id):
        yield "its evaluator is blank"
    items = [each for each in attribution.evidence if each is not None]
    if not items or len(items) < len(attribution.evidence):
        yield "its evidence is missing, in whole or in part"
    yield from (f"its evidence IDs {fault}" for fault in _id_faults([each.evidence_id for each in items]))
    if any(each.verification_round_id != attribution.round_id for each in items):
        yield "some of its evidence is of another round"


def unverified(attribution: Attribution, verdicts: Mapping[UUID, Admitted | Refusal]) -> Iterator[str]:
    """List what keeps an attribution from being independent evidence about each of its records."""
    for refused in dict.fromkeys(each for each in verdicts.values() if isinstance(each, Refusal)):
        ids = ", ".join(str(id) for id, each in verdicts.items() if each is refused)
        yield f"{refused.reason} ({refused}: {ids})"
    signed = {each.assessment_id for each in verdicts.values() if isinstance(each, Admitted)}
    if isinstance(attribution, HumanAssessment) and signed - {attribution.assessment_id}:
        yield "its token was issued for another assessment ID"


def kind(benefit: str) -> Kind:
    return Kind.CONTRADICTING if benefit == Benefit.HARMED else Kind.SUPPORTING


def _grounds(attribution: Attribution) -> tuple[str, Instant]:
    if isinstance(attribution, HumanAssessment):
        return attribution.rationale, as_instant(attribution.assessed_at)
    return attribution.summary, as_instant(attribution.evaluated_at)


def submission(
    offered: Offered, attribution: Attribution | None, scope: Scope, principal: str
) -> StoredFeedback:
    """Lay out valid feedback, with its attribution if that was kept."""
    assert offered.measure is not None
    attributed = set(attribution.attributed) if attribution else set()
    plain = StoredFeedback(
        feedback_id=offered.feedback_id,
        run_id=offered.run_id,
        run_outcome=offered.run_outcome,
        claimed_benefit=offered.claimed_benefit,
        measure_kind=offered.measure.kind,
        measure_value=float(offered.measure.value),
        trial_label=offered.trial_label,
        observed_at=offered.observed_at.truncated(),
        scope=scope,
        exposures=tuple(
            Exposed(id, feedback_ids(offered.feedback_id, id)[0] if id in attributed else None)
            for id in sorted(offered.exposed)
        ),
    )
    if attribution is None:
        return plain
    rationale, at = _grounds(attribution)
    judged = replace(
        plain,
        benefit=Benefit(attribution.benefit),
        attribution_source=AttributionSource(type(attribution).__name__),
        verification_round_id=attribution.round_id,
        rationale=rationale,
        attributed_at=at.truncated(),
    )
    if isinstance(attribution, HumanAssessment):
        return replace(judged, reviewer_identity=principal, assessment_id=attribution.assessment_id)
    evidence = tuple(each.evidence_id for each in attribution.evidence if each)
    return replace(judged, evaluator_id=attribution.evaluator_id, evidence_ids=evidence)


def unstorable(filed: StoredFeedback) -> Iterator[Problem]:
    texts = {
        "ReviewerIdentity": filed.reviewer_identity,
        "EvaluatorId": filed.evaluator_id,
        "Rationale": filed.rationale,
        "Measure.Kind": filed.measure_kind,
        "TrialLabel": filed.trial_label,
    }
    for path, text in texts.items():
        if text and not is_storable(text):
            yield Problem(path, "must not hold NUL or a lone surrogate")
    if filed.rationale and (filed.rationale == "(sealed)" or filed.rationale.startswith(SEALED_PREFIX)):
        yield Problem("Rationale", "must not look like sealed text")


def refusal(filed: StoredFeedback, filing: Filing, authorization: Authorization) -> FeedbackResult | None:
    """Say why the ledger does not hold this submission, if it does not."""
    if filing.erased:
        errors = tuple(Problem("Exposures", f"{id} was erased") for id in filing.erased)
        return FeedbackResult(FeedbackOutcome.INVALID, filed.feedback_id, errors=errors)
    if filing.written or filing.stored == filed:
        return None
    reason = "different feedback is stored under this ID, and it stands"
    seen = filing.stored.exposures if filing.stored and authorization.permits(filing.stored.scope) else ()
    lessons = tuple(Effect(e.experience_id, Disposition.REFUSED, e.evidence_id, reason=reason) for e in seen)
    return FeedbackResult(FeedbackOutcome.CONFLICT, filed.feedback_id, lessons=lessons, reason=reason)


def disposition(outcome: str) -> Disposition:
    """Name what became of a record, given how applying its evidence ended."""
    return _DISPOSITIONS.get(outcome, Disposition.REFUSED)


_DISPOSITIONS = {
    "Applied": Disposition.EVIDENCE_APPLIED,
    "Ineligible": Disposition.INELIGIBLE,
    "NotFound": Disposition.UNRESOLVED,
    "Denied": Disposition.UNRESOLVED,
    "StaleRevision": Disposition.FAILED,
    "StatusMismatch": Disposition.FAILED,
}
