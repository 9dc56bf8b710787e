"""The names that every AgentExperience library shares, so that one dashboard serves them all."""

from collections.abc import Mapping

import msgspec

PREFIX = "agentexperience."
CORE = "AgentExperience.Core"
FRAMEWORK = "AgentExperience.MicrosoftAgentFramework"
STORAGE = "AgentExperience.Storage.Postgres"


class Row(msgspec.Struct, frozen=True):
    """How one operation is emitted."""

    source: str
    facts: tuple[str, ...] = ()
    """The only facts that its span may carry."""
    outcomes: Mapping[str, str] = {}
    """The shared word for each outcome that only this library has."""
    span: bool = True


_BACKGROUND = Row(FRAMEWORK, span=False)

OPERATIONS = {
    "capture.start_run": Row(CORE, ("run_id",)),
    "capture.append_attempt": Row(CORE, ("run_id", "attempt_id")),
    "capture.complete_run": Row(CORE, ("run_id",)),
    "verify": Row(CORE),
    "reflect": Row(CORE, ("run_id", "reflection_id")),
    "finalize": Row(
        CORE,
        ("run_id", "stage", "experience_id", "screening_refusal", "submitted"),
        {
            "NoVerdict": "RunNotFinished",
            "Open": "RunNotFinished",
            "OutcomeUnknown": "Failed",
            "Revoked": "AlreadyFinalized",
        },
    ),
    "lifecycle.commit": Row(CORE, ("experience_id", "event_id")),
    "confidence.apply": Row(CORE, ("experience_id", "event_id", "admission", "refusal")),
    "reuse_feedback": Row(
        CORE, ("feedback_id", "run_id"), {"RunNotStored": "Invalid", "NoLessonGiven": "Invalid"}
    ),
    "retrieve": Row(CORE, ("correlation_id",)),
    "retrieve.signature": Row(CORE, ("correlation_id", "channel", "match")),
    "index": Row(CORE, ("experience_id",)),
    "reindex": Row(CORE),
    "inject": Row(FRAMEWORK, ("correlation_id", "omitted_count", "retracted_count")),
    "recall": Row(FRAMEWORK, ("match", "record_count")),
    "record_injection": _BACKGROUND,
    "record_holdout": _BACKGROUND,
    "record_provider_holdout": _BACKGROUND,
    "benefit_refresh": _BACKGROUND,
    "record_holdout_outcome": _BACKGROUND,
    "delete": Row(STORAGE, ("experience_id",)),
    "retention.sweep": Row(STORAGE, ("erased_count", "interrupted", "scope_match")),
    "grant.purge": Row(STORAGE, ("erased_count",)),
    "grant.access.purge": Row(STORAGE, ("erased_count", "scope_match")),
    "record.seal": Row(STORAGE, ("sealed_count", "scope_match")),
}

_DOTTED = {
    "screening_refusal": "reflection.screening_refusal",
    "submitted": "reuse_evidence.submitted",
    "admission": "confidence.admission",
    "refusal": "independence.refusal",
    "channel": "retrieval.channel",
    "match": "signature.match",
}

ATTRIBUTES = {fact: PREFIX + _DOTTED.get(fact, fact) for row in OPERATIONS.values() for fact in row.facts}
"""The span attribute for each fact."""
