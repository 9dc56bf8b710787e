"""What a store keeps and sums up about the runs that took part in the holdout."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum, StrEnum
from operator import add
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.record.time import Instant
from agentexperience.core.text import is_blank

UNKNOWN_MODEL = "unknown"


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
    by_model: Mapping[str, Tallies] = {}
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


class RunOutcome(IntEnum):
    """Of two outcomes of one run the greater stands, so the order of their writes does not matter."""

    NOT_VERIFIED = 0
    VERIFIED = 1
    REFUTED = 2
    """The host failed the run after it had ended."""


class Usage(msgspec.Struct, frozen=True, array_like=True):
    failed_calls: int = 0
    tool_calls: int = 0
    tokens: int | None = None

    def __add__(self, other: Usage) -> Usage:
        tokens = [each for each in (self.tokens, other.tokens) if each is not None]
        return Usage(
            self.failed_calls + other.failed_calls,
            self.tool_calls + other.tool_calls,
            sum(tokens) if tokens else None,
        )


class Entrant(msgspec.Struct, frozen=True, kw_only=True):
    """What either of a run's writes needs to make its row."""

    run_id: UUID
    subject: str | None
    deadline: Instant
    model: str | None
    began: Instant
    """If its subject has been erased since, nothing is written."""


class Assignment(msgspec.Struct, frozen=True, kw_only=True):
    """A run's arm, for a block or a hint of ours or else for a provider."""

    run: Entrant
    arm: Arm
    at: Instant
    records: Mapping[UUID, int] = {}
    """The revision of each record that was due."""
    entry: bool = False
    """Whether these are the first lessons that the run was due. What it is due later depends on its arm,
    so only the first are compared lesson by lesson."""
    provider: str | None = None


class Ended(msgspec.Struct, frozen=True):
    run: Entrant
    outcome: RunOutcome
    usage: Usage


def assignment_row_from(
    run_id: UUID, arm: str, id: UUID, ticks: int, outcome: str | None, own: str | None, lessons: str | None
) -> AssignmentRow:
    """Read a row whose last columns are the run's model and the lesson's."""
    return AssignmentRow(
        run_id=run_id,
        arm=Arm(arm),
        experience_id=id,
        assigned_at=Instant(ticks),
        run_outcome=outcome,
        run_model=None if own is None or is_blank(own) else own,
        lesson_model=None if lessons is None or is_blank(lessons) else lessons,
    )


def tallies_from(rows: Iterable[Sequence[Any]], *, by_model: bool) -> Tallies:
    """Gather rows of a copy's ID, its task ID, the lesson, the model, the arm and a `Tally`'s 12 numbers.

    A row with no lesson is the scope's own. One with no task ID is of a lesson whose copy is erased.
    """
    named: dict[int, tuple[UUID, str]] = {}
    sums: defaultdict[str | None, dict[tuple[int | None, str], Sequence[Any]]] = defaultdict(dict)
    for id, task_id, lesson, model, arm, *numbers in rows:
        if lesson is not None and task_id is None:
            continue
        if lesson is not None:
            named[lesson] = id, task_id
        for group in (None, model or UNKNOWN_MODEL) if by_model else (None,):
            before = sums[group].get((lesson, arm))
            sums[group][lesson, arm] = (
                numbers if before is None else list(map(add, before, numbers, strict=True))
            )

    def tallies(group: str | None) -> Tallies:
        def arms(lesson: int | None) -> Arms:
            return Arms(*(_tally(sums[group].get((lesson, arm))) for arm in (Arm.TREATMENT, Arm.HOLDOUT)))

        lessons = sorted({lesson for lesson, _ in sums[group] if lesson is not None})
        return Tallies(
            overall=arms(None),
            lessons=tuple(
                Measured(lesson=each, id=named[each][0], task_id=named[each][1], arms=arms(each))
                for each in lessons
            ),
            by_model={} if group else {name: tallies(name) for name in sorted(filter(None, sums))},
        )

    return tallies(None)


def _tally(numbers: Sequence[Any] | None) -> Tally:
    if numbers is None:
        return Tally()
    return Tally(
        verified=numbers[0],
        not_verified=numbers[1],
        pending=numbers[2],
        failed_calls=Sums(*numbers[3:6]),
        tool_calls=Sums(*numbers[6:9]),
        tokens=Sums(*numbers[9:12]),
    )
