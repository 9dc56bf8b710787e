"""Giving a block to a run: what is reported, and what is counted."""

from uuid import UUID

from agentexperience.core.events import Event
from agentexperience.core.flows.retrieve import Recalled, RecallOutcome
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Injection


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
