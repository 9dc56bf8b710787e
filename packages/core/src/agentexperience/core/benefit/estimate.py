"""From a store's tallies to verdicts that stay valid however often they are read.

The scope as a whole, its lessons, its models, and its lessons by model are four families. In each,
the chance that any member ever gets a false verdict is at most `sequence.ALPHA`.
"""

from typing import Any

from agentexperience.core.benefit import sequence
from agentexperience.core.benefit.results import (
    ArmResult,
    Estimate,
    Interval,
    LessonEffect,
    ModelEffect,
    Verdict,
)
from agentexperience.core.record.trials import Arms, Tallies, Tally
from agentexperience.core.text import ordinal

GAIN = 0.10
"""The gain that `runs_needed` plans for."""


def estimate(tallies: Tallies, rate: float) -> Estimate:
    """Judge a scope's tallies. `rate` is the configured holdout; at 0 the observed share is planned with."""
    given, denied = _assigned(tallies.overall.treatment), _assigned(tallies.overall.holdout)
    share = rate or denied / max(given + denied, 1)
    per_model = sequence.shared(len(tallies.by_model))
    per_pair = sequence.shared(sum(len(each.lessons) for each in tallies.by_model.values()))
    return Estimate(
        **_effect(tallies.overall, share, sequence.ALPHA),
        lessons=_lessons(tallies, share, sequence.shared(len(tallies.lessons))),
        models=tuple(
            ModelEffect(
                **_effect(tallies.by_model[model].overall, share, per_model),
                model=model,
                lessons=_lessons(tallies.by_model[model], share, per_pair),
            )
            for model in sorted(tallies.by_model, key=ordinal)
        ),
    )


def verdict_of(difference: Interval | None) -> Verdict:
    if difference and difference.lower > 0:
        return Verdict.HELPS
    if difference and difference.upper < 0:
        return Verdict.HURTS
    return Verdict.NO_EVIDENCE


def _lessons(tallies: Tallies, share: float, alpha: float) -> tuple[LessonEffect, ...]:
    return tuple(
        LessonEffect(**_effect(each.arms, share, alpha), id=each.id, lesson=each.lesson, task_id=each.task_id)
        for each in tallies.lessons
    )


def _effect(arms: Arms, share: float, alpha: float) -> dict[str, Any]:
    """Return the fields of an `Effect`."""
    difference = sequence.difference(arms.treatment, arms.holdout, alpha)
    verdict = verdict_of(difference)
    return {
        "verdict": verdict,
        "treatment": _arm(arms.treatment, alpha),
        "holdout": _arm(arms.holdout, alpha),
        "difference": difference,
        "runs_needed": _runs_needed(arms, share, alpha) if verdict is Verdict.NO_EVIDENCE else None,
    }


def _arm(tally: Tally, alpha: float) -> ArmResult:
    return ArmResult(
        runs=_known(tally),
        verified=tally.verified,
        pending=tally.pending,
        rate=sequence.rate(tally, alpha),
        failed_calls=sequence.mean(tally.failed_calls, alpha),
        tool_calls=sequence.mean(tally.tool_calls, alpha),
        tokens=sequence.mean(tally.tokens, alpha),
    )


def _runs_needed(arms: Arms, share: float, alpha: float) -> int | None:
    given, denied = _known(arms.treatment), _known(arms.holdout)
    # Drawn towards a half, which needs the most runs, while the holdout is small.
    base = (arms.holdout.verified + 5) / (denied + 10)
    return sequence.runs_to_show(GAIN, base=base, share=share, alpha=alpha, given=given, denied=denied)


def _known(tally: Tally) -> int:
    return tally.verified + tally.not_verified


def _assigned(tally: Tally) -> int:
    return _known(tally) + tally.pending
