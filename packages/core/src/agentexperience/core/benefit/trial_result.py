"""What a trial found, as values and in words."""

from collections.abc import Sequence
from statistics import fmean

import msgspec

from agentexperience.core.benefit.paired import shift, success_difference
from agentexperience.core.benefit.results import Interval, Verdict


class TrialRun(msgspec.Struct, frozen=True, kw_only=True):
    task: int
    """The task's index among those given."""
    verified: bool
    failed_calls: int
    tool_calls: int
    tokens: int | None
    got_lesson: bool
    """In its block, or as a hint."""
    error: str | None = None
    """The type of the agent's exception, or the fault that kept the run from being judged or stored."""


class Paired(msgspec.Struct, frozen=True, kw_only=True):
    """One measure's mean in each arm, over the tasks that reported it in both."""

    pairs: int
    with_memory: float
    without_memory: float
    difference: Interval | None
    """With memory less without. None when the pairs are too few for an interval."""


class TrialResult(msgspec.Struct, frozen=True, kw_only=True):
    """Print it for a table. `with_memory` and `without_memory` hold the same tasks in the same order."""

    learning: tuple[TrialRun, ...]
    with_memory: tuple[TrialRun, ...]
    without_memory: tuple[TrialRun, ...]
    verdict: Verdict
    """On success alone."""
    success: Paired
    failed_calls: Paired | None
    tool_calls: Paired | None
    tokens: Paired | None

    def __str__(self) -> str:
        given, learned = self.with_memory, self.learning
        lines = [
            f"Learned on {len(learned)} tasks, of which {sum(run.verified for run in learned)} verified.",
            f"Ran {len(given)} other tasks with and without memory. "
            f"With it, {sum(run.got_lesson for run in given)} of {len(given)} got a lesson.",
            "",
            f"{'':<14}{'with':>10}{'without':>10}{'difference':>12}   95% interval",
            _row("Verified, %", self.success, 100, 0),
            _row("Failed calls", self.failed_calls, 1, 2),
            _row("Tool calls", self.tool_calls, 1, 2),
            _row("Tokens", self.tokens, 1, 0),
            "",
            _VERDICTS[self.verdict],
        ]
        if self.tokens is not None and self.tokens.pairs < len(given):
            lines.append(f"Tokens are from the {self.tokens.pairs} tasks that reported them in both arms.")
        parts = {"learning": learned, "with memory": given, "without memory": self.without_memory}
        lines += (
            f"Task {run.task}, {part}: {run.error}"
            for part, runs in parts.items()
            for run in runs
            if run.error
        )
        return "\n".join(lines)


_VERDICTS = {
    Verdict.HELPS: "More tasks verified with memory.",
    Verdict.HURTS: "Fewer tasks verified with memory.",
    Verdict.NO_EVIDENCE: "No evidence that memory changes how many tasks verify.",
}


def summed_up(
    learning: Sequence[TrialRun], given: Sequence[TrialRun], denied: Sequence[TrialRun]
) -> TrialResult:
    pairs = list(zip(given, denied, strict=True))
    gain = success_difference([one.verified - other.verified for one, other in pairs])
    return TrialResult(
        learning=tuple(learning),
        with_memory=tuple(given),
        without_memory=tuple(denied),
        verdict=Verdict.HELPS if gain.lower > 0 else Verdict.HURTS if gain.upper < 0 else Verdict.NO_EVIDENCE,
        success=Paired(
            pairs=len(pairs),
            with_memory=fmean(run.verified for run in given),
            without_memory=fmean(run.verified for run in denied),
            difference=gain,
        ),
        failed_calls=_paired([(one.failed_calls, other.failed_calls) for one, other in pairs]),
        tool_calls=_paired([(one.tool_calls, other.tool_calls) for one, other in pairs]),
        tokens=_paired([(one.tokens, other.tokens) for one, other in pairs]),
    )


def _paired(pairs: Sequence[tuple[int | None, int | None]]) -> Paired | None:
    whole = [(one, other) for one, other in pairs if one is not None and other is not None]
    if not whole:
        return None
    return Paired(
        pairs=len(whole),
        with_memory=fmean(one for one, _ in whole),
        without_memory=fmean(other for _, other in whole),
        difference=shift([one - other for one, other in whole]),
    )


def _row(name: str, measure: Paired | None, scale: int, digits: int) -> str:
    if measure is None:
        return f"{name:<14}  not reported"
    one, other, bounds = measure.with_memory * scale, measure.without_memory * scale, measure.difference
    interval = "too few tasks"
    if bounds is not None:
        interval = f"{bounds.lower * scale:+.{digits}f} to {bounds.upper * scale:+.{digits}f}"
    return f"{name:<14}{one:>10.{digits}f}{other:>10.{digits}f}{one - other:>+12.{digits}f}   {interval}"
