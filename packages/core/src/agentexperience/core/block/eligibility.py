"""Whether a record may be shown to an agent: one rule, for recall and for the listing."""

from datetime import timedelta
from enum import StrEnum
from typing import Protocol

import msgspec

from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.errors import UsageError
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import ELIGIBLE, Record, Status


class Ineligibility(StrEnum):
    """Why a record is never shown. The last two are known only once it is rendered."""

    STATUS = "Status"
    BELOW_CONFIDENCE_FLOOR = "BelowConfidenceFloor"
    MODEL_AUTHORED = "ModelAuthored"
    CONTENT_UNCONFIRMED = "ContentUnconfirmed"
    EXPIRED = "Expired"
    OVER_BYTE_BUDGET = "OverByteBudget"
    UNRENDERABLE = "Unrenderable"


class EligibilityPolicy(msgspec.Struct, frozen=True):
    """What a validated record must also meet."""

    min_confidence: float = 0.5
    max_age: timedelta | None = None
    """The longest time since a record's last lifecycle activity."""
    exclude_model_authored: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.min_confidence, int | float) or not 0 <= self.min_confidence <= 1:
            raise UsageError("min_confidence must be a number from 0 to 1")
        age = self.max_age
        if age is not None and (not isinstance(age, timedelta) or age <= timedelta(0)):
            raise UsageError("max_age must be a positive timedelta, or None for no limit")


class Standing(Protocol):
    """What eligibility asks of a record, or of a search's candidate."""

    @property
    def status(self) -> Status: ...
    @property
    def confidence(self) -> float: ...
    @property
    def model_authored(self) -> bool: ...
    @property
    def updated_at(self) -> int: ...


def ineligibility(record: Standing, policy: EligibilityPolicy, now: Instant) -> Ineligibility | None:
    """Return the first reason why `record` may not be shown, or None if it may."""
    if record.status not in ELIGIBLE:
        return Ineligibility.STATUS
    if not record.confidence >= policy.min_confidence:  # Written so that NaN is below any floor.
        return Ineligibility.BELOW_CONFIDENCE_FLOOR
    if policy.exclude_model_authored and record.model_authored:
        return Ineligibility.MODEL_AUTHORED
    if policy.max_age is not None and now - record.updated_at > Duration.of(policy.max_age):
        return Ineligibility.EXPIRED
    return None


def unshowable(
    record: Record, policy: EligibilityPolicy, block: BlockPolicy, now: Instant
) -> Ineligibility | None:
    """Do as `ineligibility` does, for a record that was read whole and so has had its signature checked."""
    why = ineligibility(record, policy, now)
    # `safe` shows only the host's words, and an unconfirmed record has none that is known to be.
    barred = not record.trust.content and (policy.exclude_model_authored or block.detail == "safe")
    return Ineligibility.CONTENT_UNCONFIRMED if barred and why in (None, Ineligibility.EXPIRED) else why
