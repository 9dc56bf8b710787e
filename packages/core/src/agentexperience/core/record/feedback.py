"""Feedback on a run that was given lessons, as a store holds it."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Instant


class Benefit(StrEnum):
    UNKNOWN = "Unknown"
    IMPROVED = "Improved"
    HARMED = "Harmed"


class AttributionSource(StrEnum):
    NONE = "None"
    HUMAN = "HumanAssessment"
    COMPARATIVE = "ComparativeEvaluation"


class Exposed(msgspec.Struct, frozen=True):
    experience_id: UUID
    evidence_id: UUID | None = None
    """The ID that its evidence takes, if the record is attributed. That evidence may not have landed."""


class StoredFeedback(msgspec.Struct, frozen=True, kw_only=True):
    """All but the last two fields are columns."""

    feedback_id: UUID
    run_id: UUID
    run_outcome: str
    claimed_benefit: str
    benefit: Benefit = Benefit.UNKNOWN
    attribution_source: AttributionSource = AttributionSource.NONE
    reviewer_identity: str | None = None
    assessment_id: UUID | None = None
    evaluator_id: str | None = None
    verification_round_id: UUID | None = None
    rationale: str | None = None
    evidence_ids: tuple[UUID, ...] | None = None
    attributed_at: Instant | None = None
    measure_kind: str
    measure_value: float
    trial_label: str | None
    observed_at: Instant
    scope: Scope
    exposures: tuple[Exposed, ...]
    """In ID order."""

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _COLUMNS}


_COLUMNS = StoredFeedback.__struct_fields__[:-2]


class Filing(msgspec.Struct, frozen=True, kw_only=True):
    """What a store did with a submission."""

    written: bool = False
    stored: StoredFeedback | None = None
    """What held the ID already, unless the store hides its scope from this caller."""
    erased: tuple[UUID, ...] = ()
    """The exposed records that were erased in this scope. With any, nothing is written."""


def feedback_from(
    columns: Sequence[Any], scope: Iterable[str | None], exposures: Iterable[Sequence[Any]]
) -> StoredFeedback:
    """Read columns in the order of `StoredFeedback`'s fields, with IDs as text and instants as ticks."""
    named = dict(zip(_COLUMNS, columns, strict=True))
    named["scope"] = dict(zip(Scope.__struct_fields__, scope, strict=True))
    named["exposures"] = [{"experience_id": id, "evidence_id": evidence} for id, evidence in exposures]
    return msgspec.convert(named, StoredFeedback, dec_hook=lambda kind, ticks: kind(ticks))
