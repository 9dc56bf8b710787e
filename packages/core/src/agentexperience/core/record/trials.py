"""What a store keeps and sums up about the runs that took part in the holdout."""

from collections.abc import Mapping
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.record.time import Instant


class Arm(StrEnum):
    TREATMENT = "Treatment"
    HOLDOUT = "Holdout"


class Sums(msgspec.Struct, frozen=True, array_like=True):
    """A quantity over the runs that reported it: enough for its mean and its spread."""

    runs: int = 0
    total: float = 0.0
    squares: float = 0.0


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """The runs of one arm."""

    verified: int = 0
    not_verified: int = 0
    """Those that failed, and those that ended or passed their deadline with no verdict."""
    pending: int = 0
    failed_calls: Sums = Sums()
    tool_calls: Sums = Sums()
    tokens: Sums = Sums()


class Arms(msgspec.Struct, frozen=True):
    treatment: Tally = Tally()
    holdout: Tally = Tally()


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """The runs whose blocks held one lesson, through any of its copies."""

    lesson: int
    id: UUID
    """The copy that was assigned last."""
    task_id: str
    arms: Arms


class Tallies(msgspec.Struct, frozen=True, kw_only=True):
    overall: Arms = Arms()
    lessons: tuple[Measured, ...] = ()
    by_model: Mapping[str, "Tallies"] = {}
    """The same for the runs of each model, when that was asked for."""


class AssignmentRow(msgspec.Struct, frozen=True, kw_only=True):
    """What the contract's estimate reads: one record of one run's block."""

    run_id: UUID
    arm: Arm
    experience_id: UUID
    assigned_at: Instant
    run_outcome: str | None = None
    run_model: str | None = None
    lesson_model: str | None = None
