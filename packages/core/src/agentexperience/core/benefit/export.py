"""Lessons with what was measured of them, for a listing or an export."""

from collections.abc import Callable
from typing import NamedTuple, Self
from uuid import UUID

import msgspec

from agentexperience.core.benefit.contract import Comparison
from agentexperience.core.benefit.results import Effect, Interval, Verdict
from agentexperience.core.block import brief, entries
from agentexperience.core.block.listing import LessonPage, LessonView
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.identity import Scope
from agentexperience.core.record.listed import Listed
from agentexperience.core.record.time import Instant

type Measurement = Effect | Comparison
"""The second where the policy acts on the contract's estimate."""


class Figures(NamedTuple):
    """What both kinds of measurement say. An arm is its verified runs and all its runs."""

    verdict: Verdict
    given: tuple[int, int]
    denied: tuple[int, int]
    difference: Interval | None

    @classmethod
    def of(cls, measured: Measurement) -> Self:
        if isinstance(measured, Effect):
            given, denied = ((arm.verified, arm.runs) for arm in (measured.treatment, measured.holdout))
            return cls(measured.verdict, given, denied, measured.difference)
        given, denied = ((arm.successes, arm.runs) for arm in (measured.treatment, measured.holdout))
        value, lower, upper = measured.difference, measured.lower, measured.upper
        gap = None if value is None or lower is None or upper is None else Interval(value, lower, upper)
        return cls(measured.verdict, given, denied, gap)


class MeasuredLesson(LessonView, frozen=True, kw_only=True):
    measured_benefit: Measurement | None


class MeasuredPage(LessonPage, frozen=True, kw_only=True):
    items: tuple[MeasuredLesson, ...] = ()


class ExportedLesson(msgspec.Struct, frozen=True, kw_only=True):
    id: UUID
    revision: int
    task_id: str
    text: str
    measured_benefit: Measurement


class Sync(msgspec.Struct, frozen=True):
    """How a sink's copy changed."""

    added: int
    updated: int
    removed: int


class LessonSet(msgspec.Struct, frozen=True, kw_only=True):
    """All of a scope's lessons that are measured as helping, by ID. It replaces any earlier set."""

    scope: Scope
    exported_at: Instant
    lessons: tuple[ExportedLesson, ...] = ()


class Export(LessonSet, frozen=True, kw_only=True):
    outcome: str = "Found"
    """Or "Denied", and then the sink was not called."""
    tracked: bool = False
    sync: Sync | None = None


type Sink = Callable[[LessonSet], MaybeAwaitable[Sync | None]]


def exported(row: Listed, measured: Measurement, policy: BlockPolicy) -> ExportedLesson:
    record = row.record
    # The contract's layouts quote stored prose, which no note vouches for, so `safe` never uses them.
    if policy.layout == "brief" or policy.detail == "safe":
        text = brief.body(record, row.note, policy)
    else:
        text = entries.lesson_text(record, policy)
    # The task ID becomes a heading, outside the fence that marks unconfirmed text.
    task_id = record.task_id if record.trust.content else "(unconfirmed)"
    return ExportedLesson(
        id=record.id, revision=record.revision, task_id=task_id, text=text, measured_benefit=measured
    )
