"""An estimate for a page, which must not sum a large holdout on each view."""

import asyncio
from datetime import timedelta

from msgspec.structs import replace

from agentexperience.core.benefit.cache import Cached
from agentexperience.core.benefit.results import LessonEffect, Recent, Verdict
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.measuring.estimates import read_estimate
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.ports import Access
from agentexperience.core.record.time import Duration

_CHEAP_RUNS = 500
"""An estimate over fewer is made again each time."""
_WAIT = 1.0


async def recent(runtime: Runtime, access: Access, max_age: timedelta, lessons: int) -> Recent:
    if type(lessons) is not int or lessons < 0:
        raise UsageError("lessons must be a whole number, at least 0")
    if not isinstance(max_age, timedelta) or max_age < timedelta(0):
        raise UsageError("max_age must be a timedelta, at least 0")
    entry = runtime.views.entry((access.scope, access.authorization))
    kept = entry.recent
    if kept is None or not 0 <= runtime.now() - kept.made_at < Duration.of(max_age):
        task = entry.summing
        if task is None or task.done() or task.get_loop() is not asyncio.get_running_loop():
            task = entry.summing = runtime.tasks.spawn(_make(runtime, access, entry))
        await asyncio.wait((task,), timeout=None if kept is None else _WAIT)
        made = task.result() if task.done() else kept
        if isinstance(made, Exception):
            raise made
        assert made is not None
        kept = made
    estimate = replace(kept.estimate, lessons=kept.estimate.lessons[:lessons])
    return replace(
        kept,
        estimate=estimate,
        age_seconds=max(runtime.now() - kept.made_at, 0) / Duration.of(timedelta(seconds=1)),
    )


async def _make(runtime: Runtime, access: Access, entry: Cached) -> Recent | Exception:
    """A fault is returned, since whoever asked may have stopped waiting."""
    began = runtime.now()
    try:
        estimate = await read_estimate(runtime, access)
    except Exception as error:
        runtime.report(
            Event(operation="benefit_refresh", outcome="NotRefreshed", failed=True, reason=cause(error))
        )
        return error
    lessons = tuple(sorted(estimate.lessons, key=_most_telling))
    made = Recent(estimate=replace(estimate, lessons=lessons), lessons=len(estimate.lessons), made_at=began)
    # An erasure disowns the estimate under way, which must then not be cached.
    if entry.summing is asyncio.current_task():
        runs = sum(arm.runs + arm.pending for arm in (estimate.treatment, estimate.holdout))
        entry.recent = made if runs >= _CHEAP_RUNS else None
    return made


def _most_telling(effect: LessonEffect) -> tuple[bool, bool, int]:
    runs = effect.treatment.runs + effect.holdout.runs
    return effect.verdict is not Verdict.HURTS, effect.verdict is not Verdict.HELPS, -runs
