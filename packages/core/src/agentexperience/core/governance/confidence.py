"""What each submission of evidence is answered, and how a record's confidence is accounted for."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.governance import lifecycle
from agentexperience.core.governance.independence import Admitted, Refusal
from agentexperience.core.governance.lifecycle import HistoryOutcome
from agentexperience.core.governance.tokens import Assessment, names_reviewer
from agentexperience.core.record.ledger import Problem, Transition
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Admission, Kind, Source, Update
from agentexperience.core.record.values import ELIGIBLE, Record, Status
from agentexperience.core.record.weighing import Applied, ApplyOutcome, EvidenceFacts, Weighed, Weighing
from agentexperience.core.text import is_blank, is_storable

_FULL = 2**31 - 1
_CLAIM = (
    "kind",
    "source",
    "run_id",
    "verification_round_id",
    "reviewer_identity",
    "rule_version",
    "detail",
    "assessment_id",
)


class Observation(msgspec.Struct, frozen=True, kw_only=True):
    """Evidence as a host submits it."""

    experience_id: UUID
    event_id: UUID
    evidence_id: UUID
    kind: Kind
    source: Source
    run_id: UUID
    round_id: UUID | None
    reason: str
    producer: str
    occurred_at: Instant
    detail: str | None
    proof: str | Assessment | None


class Filter(StrEnum):
    ALL = "All"
    EXCLUDE_HOST_TRUSTED = "ExcludeHostTrusted"
    VERIFIED_ONLY = "VerifiedOnly"


class Tally(msgspec.Struct, frozen=True):
    supporting: int = 0
    contradicting: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.supporting + other.supporting, self.contradicting + other.contradicting)

    def __sub__(self, other: Tally) -> Tally:
        """Stop at zero: a record's history may have been written by hand."""
        supporting, against = self.supporting - other.supporting, self.contradicting - other.contradicting
        return Tally(max(supporting, 0), max(against, 0))


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """A record's confidence under a filter, and where its counters came from."""

    experience_id: UUID
    revision: int
    status: str
    filter: Filter
    confidence: float
    tally: Tally
    stored_confidence: float
    stored: Tally
    origin: str
    initial: Tally
    verified: Tally
    host_trusted: Tally
    unrecorded: Tally
    """Counted by a writer that did not say how it admitted the evidence."""
    recorded_only: Tally


class Reading(msgspec.Struct, frozen=True):
    outcome: HistoryOutcome
    report: Report | None = None
    errors: tuple[Problem, ...] = ()


class EvidencePage(msgspec.Struct, frozen=True):
    """Some of a record's evidence, oldest first."""

    outcome: HistoryOutcome
    items: tuple[Weighed, ...] = ()
    errors: tuple[Problem, ...] = ()
    next_after: UUID | None = None
    """Where the next page starts. None only on an empty page."""


def request_problems(given: Observation, principal: str) -> Iterator[Problem]:
    """Name what is wrong with a submission, whatever its record."""
    yield from lifecycle.empty_ids(
        EventId=given.event_id,
        ExperienceId=given.experience_id,
        EvidenceId=given.evidence_id,
        RunId=given.run_id,
    )
    for path, value, known in (("Kind", given.kind, Kind), ("Source", given.source, Source)):
        if value not in tuple(known):
            yield Problem(path, f"must be one of {', '.join(known)}")
    if given.source == Source.MACHINE:
        if given.round_id is None or not given.round_id.int:
            yield Problem("VerificationRoundId", "must name the round that machine evidence comes from")
        if given.proof is not None:
            yield Problem("AssessmentToken", "belongs to human evidence only")
    elif given.source == Source.HUMAN:
        if given.round_id is not None:
            yield Problem("VerificationRoundId", "belongs to machine evidence only")
        if not names_reviewer(principal):
            yield Problem("Authorization.PrincipalId", "must name the reviewer, with no space around it")
    for path, text in (("Reason", given.reason), ("Producer", given.producer)):
        if not isinstance(text, str) or is_blank(text):
            yield Problem(path, "must be text that is not blank")
    if given.occurred_at <= lifecycle.UNSET:
        yield Problem("OccurredAt", "must be set")


def accepts_evidence(status: Status) -> bool:
    return status in ELIGIBLE or status is Status.CONTESTED


def status_after(status: Status, update: Update) -> Status:
    contests = update.counted and update.kind is Kind.CONTRADICTING and status in ELIGIBLE
    return Status.CONTESTED if contests else status


def tally_after(record: Record, kind: str) -> Tally:
    supports = kind == Kind.SUPPORTING
    return Tally(record.supporting + supports, record.contradictions + (not supports))


def proposed(
    record: Record,
    given: Observation,
    reviewer: str | None,
    admitted: Admitted,
    rule: str,
    score: float | None,
) -> Update:
    """Spell out what evidence does to a record. Without a `score` it is recorded, and not counted."""
    after = tally_after(record, given.kind)
    update = Update(
        evidence_id=given.evidence_id,
        kind=Kind(given.kind),
        source=Source(given.source),
        run_id=given.run_id,
        verification_round_id=given.round_id,
        reviewer_identity=reviewer,
        rule_version=rule,
        prior_reuse_confidence=record.confidence,
        new_reuse_confidence=record.confidence if score is None else score,
        prior_supporting_validations=record.supporting,
        new_supporting_validations=after.supporting,
        prior_contradictions=record.contradictions,
        new_contradictions=after.contradicting,
        detail=given.detail,
        assessment_id=admitted.assessment_id,
        admission=admitted.admission,
    )
    return update.uncounted() if score is None else update


def unverified(refusal: Refusal, revision: int, status: str, event: Transition | None = None) -> Applied:
    return Applied(
        ApplyOutcome.UNVERIFIED, event, None, revision, status, reason=refusal.reason, refusal=refusal
    )


def counter_problems(record: Record) -> Iterator[Problem]:
    for path, count in (
        ("SupportingValidations", record.supporting),
        ("Contradictions", record.contradictions),
    ):
        if not 0 <= count < _FULL:
            yield Problem(path, "must be from 0 on, and leave room for one more")


def storage_problems(event: Transition, detail: str | None, actor: str | None) -> Iterator[Problem]:
    yield from lifecycle.problems(event)
    if detail is not None and not (isinstance(detail, str) and is_storable(detail)):
        yield Problem("Confidence.Detail", "must be text with no NUL or lone surrogate")
    elif detail and detail.startswith(lifecycle.SEALED_PREFIX):
        yield Problem("Confidence.Detail", f"must not start with {lifecycle.SEALED_PREFIX}")
    if actor is None:
        yield Problem("Authorization.PrincipalId", "must name who submits the evidence")


def decide(
    event: Transition, update: Update, actor: str | None, now: Instant, facts: EvidenceFacts
) -> Weighing:
    """Judge a proposed update against what the store holds under the record's lock."""
    if facts.earlier is not None and _repeats(event, update, facts.earlier):
        return Weighing(replace(_applied(event, facts.earlier), replay=True))
    revision, status = event.expected_revision, event.prior_status or event.current_status
    if facts.spent and not facts.taken:
        return Weighing(unverified(Refusal.TOKEN_REPLAYED, revision, status, event))
    if refused := lifecycle.refusal(event, facts):
        return Weighing(
            Applied(ApplyOutcome(refused.outcome), event, None, refused.revision, refused.current_status)
        )
    if facts.key_counted or (facts.key_logged and not update.counted):
        row = Weighed(event.experience_id, None, actor, now, revision, status, update.uncounted())
    else:
        row = Weighed(
            event.experience_id, event.event_id, actor, now, revision + 1, event.current_status, update
        )
    return Weighing(_applied(event, row), row)


def report(record: Record, updates: Iterable[Update], filter: Filter) -> Report:
    """Account for a record's counters by the updates of its history, oldest first.

    The confidence is the stored one: where the tally differs from the stored, the caller scores it.
    """
    counted: list[Update] = []
    uncounted: dict[str, Update] = {}
    for update in updates:
        if update.counted:
            counted.append(update)
        else:
            uncounted.setdefault(update.key, update)
    for update in counted:
        uncounted.pop(update.key, None)
    verified, trusted, unrecorded = (
        _tally(each for each in counted if each.admission == admission)
        for admission in (Admission.VERIFIED, Admission.HOST_TRUSTED, None)
    )
    stored, recorded_only = Tally(record.supporting, record.contradictions), _tally(uncounted.values())
    initial, finalized = stored - _tally(counted), record.payload.origin == "Finalized"
    tally = stored + recorded_only if filter is Filter.ALL else stored - trusted
    if filter is Filter.VERIFIED_ONLY:
        tally = tally - unrecorded - (Tally() if finalized else initial)
    return Report(
        experience_id=record.id,
        revision=record.revision,
        status=record.status,
        filter=filter,
        confidence=record.confidence,
        tally=tally,
        stored_confidence=record.confidence,
        stored=stored,
        origin="Finalized" if finalized else "HostWritten",
        initial=initial,
        verified=verified,
        host_trusted=trusted,
        unrecorded=unrecorded,
        recorded_only=recorded_only,
    )


def _tally(updates: Iterable[Update]) -> Tally:
    kinds = [each.kind for each in updates]
    return Tally(kinds.count(Kind.SUPPORTING), kinds.count(Kind.CONTRADICTING))


def _repeats(event: Transition, update: Update, earlier: Weighed) -> bool:
    return (
        earlier.experience_id == event.experience_id
        and earlier.event_id in (None, event.event_id)
        and all(getattr(update, name) == getattr(earlier.update, name) for name in _CLAIM)
    )


def _applied(event: Transition, row: Weighed) -> Applied:
    update = row.update
    return Applied(
        ApplyOutcome.APPLIED, event, update, row.applied_revision, row.applied_status, counted=update.counted
    )
