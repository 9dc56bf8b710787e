"""What the holdout shows. Every interval here holds however often it is read."""

from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.record.time import Instant


class Verdict(StrEnum):
    HELPS = "Helps"
    HURTS = "Hurts"
    NO_EVIDENCE = "NoEvidence"


class Interval(msgspec.Struct, frozen=True):
    value: float
    lower: float
    upper: float


class ArmResult(msgspec.Struct, frozen=True, kw_only=True):
    runs: int = 0
    """Those whose outcome is known."""
    verified: int = 0
    pending: int = 0
    rate: Interval | None = None
    failed_calls: Interval | None = None
    """The mean of a run, as are the next two. None when too few runs reported it.

    Their intervals are asymptotic: they do not allow for a rare huge run that has not come yet.
    """
    tool_calls: Interval | None = None
    tokens: Interval | None = None


class Effect(msgspec.Struct, frozen=True, kw_only=True):
    """Runs that were given lessons, beside runs that were denied them."""

    verdict: Verdict = Verdict.NO_EVIDENCE
    treatment: ArmResult = ArmResult()
    holdout: ArmResult = ArmResult()
    difference: Interval | None = None
    """In the share of runs that verified."""
    runs_needed: int | None = None
    """With no evidence yet, about how many more runs would show a gain of ten points.

    0 when the runs so far would probably have shown it. None when an arm gets no runs.
    """


class LessonEffect(Effect, frozen=True, kw_only=True):
    """It measures the blocks that the lesson was in, and is corrected for the number of lessons."""

    id: UUID
    lesson: int
    task_id: str


class ModelEffect(Effect, frozen=True, kw_only=True):
    model: str
    lessons: tuple[LessonEffect, ...] = ()


class Estimate(Effect, frozen=True, kw_only=True):
    """The effect of a scope's lessons together, and of each one."""

    outcome: str = "Found"
    """Or "Denied"."""
    tracked: bool = True
    """False when the database has no tables for the holdout."""
    lessons: tuple[LessonEffect, ...] = ()
    models: tuple[ModelEffect, ...] = ()


class Recent(msgspec.Struct, frozen=True, kw_only=True):
    """An estimate that may have been made a while ago."""

    estimate: Estimate
    """Its lessons are cut short: those that hurt, those that help, then those with the most runs."""
    lessons: int
    """How many lessons were measured."""
    made_at: Instant
    age_seconds: float = 0.0
