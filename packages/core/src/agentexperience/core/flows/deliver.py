"""Giving a block to a run: what is reported, and what is counted."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.events import Event
from agentexperience.core.flows.journal import Journal
from agentexperience.core.flows.retrieve import Lesson, Recalled, RecallOutcome, Request, retrieve
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Injection
from agentexperience.core.record.values import Exposure
from agentexperience.core.text import is_blank


async def deliver(
    runtime: Runtime, access: Access, journal: Journal, request: Request, thread: dict[str, Any] | None
) -> Recalled | None:
    """Find the run's lessons, and give it their block."""
    text = journal.request()
    if text is None or is_blank(text):
        journal.report(runtime, "inject", "Skipped", reason="the run has no request")
        return None
    found = await retrieve(runtime, access, replace(request, text=text), journal.embedded)
    runtime.report(injection_event(found, journal.id))
    if found.lessons:
        journal.block = found.block
        expose(runtime, access, journal, found.lessons)
    return found


def expose(runtime: Runtime, access: Access, journal: Journal, lessons: Sequence[Lesson]) -> None:
    """Put on record that the run was shown these lessons."""
    journal.exposures += (Exposure(experience_id=each.id, revision=each.revision) for each in lessons)
    ids = tuple(each.id for each in lessons)
    journal.bookkeeping.append(runtime.tasks.spawn(record_injection(runtime, access, ids, journal.id)))


def injection_event(found: Recalled, run_id: UUID) -> Event:
    failed = found.outcome is not RecallOutcome.COMPLETED
    delivered = "Injected" if found.block else "NothingToInject"
    return Event(
        operation="inject",
        outcome=f"Retrieval{found.outcome}" if failed else delivered,
        failed=failed,
        reason=found.reason,
        run_id=run_id,
        experience_ids=tuple(lesson.id for lesson in found.lessons),
        omitted=tuple((each.id, each.reason) for each in found.omitted),
        correlation_id=found.correlation_id,
    )


async def record_injection(runtime: Runtime, access: Access, ids: tuple[UUID, ...], run_id: UUID) -> None:
    """Count a delivered block. The outcome is reported, never raised."""
    reason = None
    try:
        write = runtime.store.record_injection(access, Injection(ids, runtime.now().truncated()))
        tracked = await runtime.tasks.within(runtime.settings.timeouts.background, write)
        outcome = "Recorded" if tracked else "NotTracked"
    except Exception as error:
        outcome = "OutcomeUnknown" if isinstance(error, TimeoutError) else "NotRecorded"
        reason = cause(error)
    runtime.report(
        Event(
            operation="record_injection",
            outcome=outcome,
            failed=reason is not None,
            reason=reason,
            run_id=run_id,
            experience_ids=ids,
        )
    )
