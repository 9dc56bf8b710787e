"""An estimate in plain words. The result is plain text: whoever shows it escapes it."""

from collections.abc import Iterable

from agentexperience.core.benefit.results import ArmResult, Effect, Interval, LessonEffect, Verdict

INTERVALS = "Ranges are 95% intervals. A verdict holds however often you look."
LESSONS = (
    "A lesson's figures measure the blocks that it was in, since a held-out run loses the whole block. "
    "They are corrected for the number of lessons."
)
UNTRACKED = "This database has no tables for the holdout, so nothing is measured."
VERDICTS = {Verdict.HELPS: "helps", Verdict.HURTS: "hurts", Verdict.NO_EVIDENCE: "no evidence"}

_UNKNOWN = "-"


def took_part(effect: Effect) -> int:
    return sum(arm.runs + arm.pending for arm in (effect.treatment, effect.holdout))


def summary(effect: Effect, provider: str | None = None) -> list[str]:
    """Return the verdict, and then what it takes to reach one, a sentence each."""
    subject = "Memory" if provider is None else f"The provider {provider}"
    due = "a lesson is due" if provider is None else f"a provider measured as {provider} adds to it"
    if not took_part(effect):
        return [
            "No run has taken part yet.",
            f"A run takes part when the agent's Memory has a holdout, such as holdout=0.1, and {due}.",
        ]
    if effect.verdict is Verdict.NO_EVIDENCE:
        said = ["No evidence yet, which is not the same as no effect."]
    else:
        said = [f"{subject} {VERDICTS[effect.verdict]}."]
    if effect.difference is not None:
        said.append(f"Given it, the share of runs that verified differed by {points(effect.difference)}.")
    return said + (_outlook(effect) if effect.verdict is Verdict.NO_EVIDENCE else [])


def _outlook(effect: Effect) -> list[str]:
    """Say what stands between the runs so far and a verdict."""
    given, denied = effect.treatment, effect.holdout
    said = []
    if given.runs + denied.runs and not given.verified + denied.verified:
        said.append("No run has verified in either arm. Check that runs get a verdict: one with none fails.")
    if not denied.runs + denied.pending:
        said.append("No run has been held out yet, so there is nothing to compare with.")
    elif not given.runs + given.pending:
        said.append("Every run so far was held out, so there is nothing to compare with.")
    if effect.runs_needed:
        said.append(f"About {effect.runs_needed:,} more runs would show a gain of 10 points.")
    elif effect.runs_needed == 0 and not given.pending + denied.pending:
        said.append("A gain of 10 points would probably have shown by now.")
    if given.pending + denied.pending:
        said.append("Runs that await a verdict widen the ranges until they get one or their deadline passes.")
    return said


def arms(effect: Effect) -> list[tuple[str, ...]]:
    """Return a table of the two arms, with its header."""
    both = (effect.treatment, effect.holdout)
    rows = [
        ("Runs", *(f"{arm.runs:,}" for arm in both)),
        ("Verified", *(_share(arm.rate) for arm in both)),
        ("Failed calls a run", *(_mean(arm.failed_calls, 2) for arm in both)),
        ("Tool calls a run", *(_mean(arm.tool_calls, 2) for arm in both)),
        ("Tokens a run", *(_mean(arm.tokens, 0) for arm in both)),
    ]
    if any(arm.pending for arm in both):
        rows.append(("Awaiting a verdict", *(f"{arm.pending:,}" for arm in both)))
    return [("", "GIVEN", "HELD OUT"), *rows]


def lessons(effects: Iterable[LessonEffect]) -> list[tuple[str, ...]]:
    """Return a table of lessons, with its header: verdicts first, then the most measured."""
    ordered = sorted(
        effects, key=lambda each: (each.verdict is Verdict.NO_EVIDENCE, -took_part(each), each.id)
    )
    rows = [
        (
            str(each.id),
            VERDICTS[each.verdict],
            _verified(each.treatment),
            _verified(each.holdout),
            points(each.difference) if each.difference else _UNKNOWN,
            each.task_id,
        )
        for each in ordered
    ]
    return [("LESSON", "VERDICT", "VERIFIED, GIVEN", "HELD OUT", "DIFFERENCE", "TASK"), *rows]


def points(difference: Interval) -> str:
    value, lower, upper = (
        round(100 * each) for each in (difference.value, difference.lower, difference.upper)
    )
    return f"{value:+} points ({lower:+} to {upper:+})"


def _verified(arm: ArmResult) -> str:
    return f"{arm.verified:,} of {arm.runs:,}"


def _share(rate: Interval | None) -> str:
    return _UNKNOWN if rate is None else f"{rate.value:.0%} ({rate.lower:.0%} to {rate.upper:.0%})"


def _mean(mean: Interval | None, places: int) -> str:
    if mean is None:
        return _UNKNOWN
    return f"{mean.value:,.{places}f} ({mean.lower:,.{places}f} to {mean.upper:,.{places}f})"
