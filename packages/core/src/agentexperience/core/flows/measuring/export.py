"""Setting lessons beside what was measured of them, and exporting those that help."""

import os
from collections.abc import AsyncIterator, Mapping
from uuid import UUID

from msgspec.structs import asdict, replace

from agentexperience.core.benefit.contract import ContractEstimate
from agentexperience.core.benefit.export import (
    Export,
    LessonSet,
    MeasuredLesson,
    MeasuredPage,
    Measurement,
    Sink,
    exported,
)
from agentexperience.core.benefit.results import Estimate, LessonEffect, Verdict
from agentexperience.core.block.eligibility import unshowable
from agentexperience.core.block.listing import MAX_LIMIT, LessonPage
from agentexperience.core.callbacks import call
from agentexperience.core.flows.measuring.export_file import markdown_sink
from agentexperience.core.flows.measuring.steering import acted_on
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.signing import vetted
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import lesson_number
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import ELIGIBLE, Status, Verification

_STATUSES = tuple(status for status in Status if status in ELIGIBLE)


async def export(runtime: Runtime, access: Access, to: str | os.PathLike[str] | Sink) -> Export:
    sink = to if callable(to) else markdown_sink(to, runtime.settings.benefit.export_over_any_file)
    now = runtime.now()
    if not access.permitted:
        return Export(scope=access.scope, exported_at=now, outcome="Denied")
    estimate = await acted_on(runtime, access)
    helpful = await _helpful(runtime, access, estimate, now)
    lessons = sorted((exported(*each, runtime.settings.block) for each in helpful), key=lambda each: each.id)
    whole = LessonSet(scope=access.scope, exported_at=now, lessons=tuple(lessons))
    return Export(**asdict(whole), tracked=estimate.tracked, sync=await call(sink, whole))


async def measured(runtime: Runtime, access: Access, page: LessonPage) -> MeasuredPage:
    found: Mapping[UUID, Measurement | None] = {}
    if page.items and access.permitted:
        estimate = await acted_on(runtime, access)
        if isinstance(estimate, ContractEstimate):
            found = {each.experience_id: each.comparison for each in estimate.lessons}
        elif effects := {each.lesson: each for each in estimate.lessons}:
            block = runtime.settings.block
            records = await runtime.store.get(access, [item.id for item in page.items])
            found = {id: effects.get(lesson_number(it.record, it.note, block)) for id, it in records.items()}
    items = tuple(MeasuredLesson(**asdict(item), measured_benefit=found.get(item.id)) for item in page.items)
    return replace(MeasuredPage(**asdict(page)), items=items)


async def _helpful(
    runtime: Runtime, access: Access, estimate: Estimate | ContractEstimate, now: Instant
) -> list[tuple[Listed, Measurement]]:
    """Find a usable record for each lesson that helps."""
    found: list[tuple[Listed, Measurement]] = []
    if isinstance(estimate, ContractEstimate):
        for each in estimate.lessons:
            if each.comparison.verdict is Verdict.HELPS:
                rows, _ = await runtime.store.page(
                    access, statuses=_STATUSES, limit=1, only=each.experience_id
                )
                rows = [vetted(runtime, row) for row in rows]
                found += ((row, each.comparison) for row in rows if _usable(runtime, access, row, now))
        return found
    for effect in estimate.lessons:
        if effect.verdict is Verdict.HELPS and (row := await _copy_of(runtime, access, effect, now)):
            found.append((row, effect))
    return found


async def _copy_of(runtime: Runtime, access: Access, effect: LessonEffect, now: Instant) -> Listed | None:
    async for copy in _copies(runtime, access, effect):
        if _usable(runtime, access, row := vetted(runtime, copy), now):
            return row
    return None


async def _copies(runtime: Runtime, access: Access, effect: LessonEffect) -> AsyncIterator[Listed]:
    """Yield the copy that was assigned last and then, since that one alone may be withdrawn, the others."""
    store, after = runtime.store, None
    for row in (await store.page(access, statuses=_STATUSES, limit=1, only=effect.id))[0]:
        yield row
    while True:
        rows, _ = await store.page(
            access, statuses=_STATUSES, limit=MAX_LIMIT, task_id=effect.task_id, after=after
        )
        for row in rows:
            if lesson_number(row.record, row.note, runtime.settings.block) == effect.lesson:
                yield row
        if len(rows) < MAX_LIMIT:
            return
        after = Position(rows[-1].record.created_at, rows[-1].record.id)


def _usable(runtime: Runtime, access: Access, row: Listed, now: Instant) -> bool:
    record = row.record
    return (
        record.scope == access.scope
        and record.payload.outcome.status == Verification.VERIFIED
        and unshowable(record, runtime.settings.eligibility, runtime.settings.block, now) is None
    )
