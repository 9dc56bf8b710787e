"""The estimate as the other libraries compute it. Its intervals hold for one look at one comparison."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import sqrt
from uuid import UUID

import msgspec

from agentexperience.core.benefit.results import Verdict
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.record.trials import UNKNOWN_MODEL, Arm, AssignmentRow
from agentexperience.core.text import is_blank, ordinal

_Z = 1.959963984540054
type _Kind = str | tuple[Arm, bool]
"""Why a run is left out, or else its arm and whether it verified."""


class Rate(msgspec.Struct, frozen=True):
    runs: int = 0
    successes: int = 0
    rate: float | None = None


class Comparison(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    treatment: Rate = Rate()
    holdout: Rate = Rate()
    difference: float | None = None
    lower: float | None = None
    upper: float | None = None
    verdict: Verdict = Verdict.NO_EVIDENCE
    unverified: int = 0
    pending: int = 0
    mixed_arm: int = 0


class ModelPair(msgspec.Struct, frozen=True, rename="camel"):
    lesson_model: str
    run_model: str
    comparison: Comparison


class LessonComparison(msgspec.Struct, frozen=True, rename="camel"):
    experience_id: UUID
    comparison: Comparison
    by_model_pair: tuple[ModelPair, ...] | None = None


class ModelComparison(msgspec.Struct, frozen=True):
    model: str
    comparison: Comparison


class ContractEstimate(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    minimum_runs_per_arm: int = 20
    overall: Comparison = Comparison()
    lessons: tuple[LessonComparison, ...] = ()
    by_consuming_model: tuple[ModelComparison, ...] | None = None
    tracked: bool = True
    outcome: str = "Found"
    """Or "Denied"."""


def rate_of(runs: int, successes: int) -> Rate:
    return Rate(runs, successes, successes / runs if runs else None)


def compare(treatment: Rate, holdout: Rate, minimum: int) -> Comparison:
    """Compare two arms by Newcombe's interval."""
    if treatment.rate is None or holdout.rate is None:
        return Comparison(treatment=treatment, holdout=holdout)
    below_1, above_1 = _wilson(treatment.rate, treatment.runs)
    below_2, above_2 = _wilson(holdout.rate, holdout.runs)
    difference = treatment.rate - holdout.rate
    lower = max(-1.0, difference - sqrt(below_1**2 + above_2**2))
    upper = min(1.0, difference + sqrt(above_1**2 + below_2**2))
    verdict = Verdict.NO_EVIDENCE
    if min(treatment.runs, holdout.runs) >= minimum and (lower > 0 or upper < 0):
        verdict = Verdict.HELPS if lower > 0 else Verdict.HURTS
    return Comparison(
        treatment=treatment, holdout=holdout, difference=difference, lower=lower, upper=upper, verdict=verdict
    )


def _wilson(rate: float, runs: int) -> tuple[float, float]:
    """Return how far Wilson's interval reaches below and above the rate."""
    scale = 1 + _Z * _Z / runs
    centre = (rate + _Z * _Z / (2 * runs)) / scale
    half = _Z * sqrt(rate * (1 - rate) / runs + _Z * _Z / (4 * runs * runs)) / scale
    return rate - max(0.0, centre - half), min(1.0, centre + half) - rate


class Fold:
    """Takes rows in order of run ID, in pages of any size. It holds one run's rows, and counts."""

    def __init__(self, minimum_runs_per_arm: int = 20, split_by_model: bool = False) -> None:
        if minimum_runs_per_arm < 1:
            raise UsageError("minimum_runs_per_arm must be at least 1")
        self._minimum = minimum_runs_per_arm
        self._split = split_by_model
        self._run_id = -1
        self._run: list[AssignmentRow] = []
        self._overall: Counter[_Kind] = Counter()
        self._lessons: defaultdict[UUID, Counter[_Kind]] = defaultdict(Counter)
        self._models: defaultdict[str, Counter[_Kind]] = defaultdict(Counter)
        self._pairs: defaultdict[UUID, defaultdict[tuple[str, str], Counter[_Kind]]] = defaultdict(
            lambda: defaultdict(Counter)
        )

    def add(self, rows: Iterable[AssignmentRow]) -> None:
        for row in rows:
            if row.run_id.int != self._run_id or not self._run:
                # Rows come sorted by run ID, so a run is counted once without keeping the IDs already seen.
                if row.run_id.int <= self._run_id:
                    raise FormatError("holdout assignments must come in order of run ID")
                self._close_run()
                self._run_id = row.run_id.int
            self._run.append(row)

    def result(self) -> ContractEstimate:
        """Return the estimate. The last run is taken to be complete."""
        self._close_run()
        models = tuple(
            ModelComparison(model, self._compare(self._models[model]))
            for model in sorted(self._models, key=ordinal)
        )
        return ContractEstimate(
            minimum_runs_per_arm=self._minimum,
            overall=self._compare(self._overall),
            lessons=tuple(map(self._lesson, sorted(self._lessons))),
            by_consuming_model=models if self._split else None,
        )

    def _close_run(self) -> None:
        rows, self._run = self._run, []
        if not rows:
            return
        kind = _classify(rows)
        self._overall[kind] += 1
        lesson_models: dict[UUID, list[str | None]] = {}
        for row in rows:
            lesson_models.setdefault(row.experience_id, []).append(row.lesson_model)
        for lesson in lesson_models:
            self._lessons[lesson][kind] += 1
        if self._split:
            model = _least(row.run_model for row in rows)
            self._models[model][kind] += 1
            for lesson, names in lesson_models.items():
                self._pairs[lesson][_least(names), model][kind] += 1

    def _lesson(self, lesson: UUID) -> LessonComparison:
        comparison = self._compare(self._lessons[lesson])
        if not self._split:
            return LessonComparison(lesson, comparison)
        pairs = self._pairs[lesson]
        order = sorted(pairs, key=lambda pair: tuple(map(ordinal, pair)))
        return LessonComparison(
            lesson, comparison, tuple(ModelPair(*pair, self._compare(pairs[pair])) for pair in order)
        )

    def _compare(self, counts: Counter[_Kind]) -> Comparison:
        treatment, holdout = (
            rate_of(counts[arm, True] + counts[arm, False], counts[arm, True])
            for arm in (Arm.TREATMENT, Arm.HOLDOUT)
        )
        return msgspec.structs.replace(
            compare(treatment, holdout, self._minimum),
            unverified=counts["unverified"],
            pending=counts["pending"],
            mixed_arm=counts["mixed"],
        )


def _classify(rows: list[AssignmentRow]) -> _Kind:
    arm = rows[0].arm
    if any(row.arm != arm for row in rows):
        return "mixed"
    ended = [row for row in rows if row.run_outcome is not None]
    if not ended:
        return "pending"
    outcome = min(ended, key=lambda row: row.experience_id.int).run_outcome
    return (arm, outcome == "Verified") if outcome in ("Verified", "Failed") else "unverified"


def _least(models: Iterable[str | None]) -> str:
    return min((each for each in models if each and not is_blank(each)), key=ordinal, default=UNKNOWN_MODEL)
