"""A stored run's verdict, as evidence about the lessons that it was given."""

import asyncio
from uuid import UUID

from agentexperience.core.events import Event
from agentexperience.core.flows.governing.confidence import Confidence
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.governance import reuse
from agentexperience.core.governance.feedback import Disposition, disposition
from agentexperience.core.observer import current
from agentexperience.core.ports import Access
from agentexperience.core.record.ids import reuse_ids
from agentexperience.core.record.values import Record

_GRACE = 0.25


async def credit_soon(runtime: Runtime, access: Access, id: UUID) -> None:
    """Credit in the background. A short wait usually sees it done, as a script may never close its memory."""
    if runtime.settings.reuse.same_task:
        await asyncio.wait([runtime.tasks.spawn(credit(runtime, access, id))], timeout=_GRACE)


async def credit(runtime: Runtime, access: Access, id: UUID) -> None:
    """Apply the verdict of the run whose record is `id`. Faults are reported, never raised."""
    if not runtime.settings.reuse.same_task:
        return
    seconds = runtime.settings.timeouts.reuse
    current("finalize").note(submitted=0)
    try:
        await runtime.tasks.within(seconds, _credit(runtime, access, id))
    except TimeoutError:
        _report(runtime, id, None, "Truncated", f"not finished within {seconds:g} s")
    except asyncio.CancelledError:
        _report(runtime, id, None, "Truncated", "it was cancelled")
        raise
    except Exception as fault:
        _report(runtime, id, None, "Failed", cause(fault))


async def _credit(runtime: Runtime, access: Access, id: UUID) -> None:
    if (noted := (await runtime.store.get(access, [id])).get(id)) is None:
        return
    run = noted.record
    supporting, given = reuse.supports(run, runtime.settings.reuse), reuse.given(run)
    if supporting is None or not given:
        return
    found = await runtime.store.get(access, given)
    lessons = [found[id].record for id in given if id in found and reuse.bears_on(run, found[id].record)]
    current("finalize").note(submitted=len(lessons))
    for lesson in lessons:
        try:
            outcome, fault = await _apply(runtime, access, run, lesson, supporting)
        except Exception as error:
            outcome, fault = "Failed", cause(error)
        _report(runtime, lesson.id, run.source_run_id, outcome, fault)


async def _apply(
    runtime: Runtime, access: Access, run: Record, lesson: Record, supporting: bool
) -> tuple[str, str | None]:
    """Return the outcome to report, and the fault if it is one."""
    evidence_id, event_id = reuse_ids(run.source_run_id, run.scope, lesson.id, supporting=supporting)
    applied = await Confidence(runtime, access).apply(
        lesson.id,
        event_id=event_id,
        evidence_id=evidence_id,
        kind="Supporting" if supporting else "Contradicting",
        source="Machine",
        run_id=run.source_run_id,
        round_id=run.payload.closed_round_id,
        reason=reuse.reason(run, supporting),
        producer=reuse.PRODUCER,
        occurred_at=run.created_at,
    )
    if applied.outcome == "Applied":
        return "Replay" if applied.replay else "Counted" if applied.counted else "NotCounted", None
    lost = disposition(applied.outcome) in (Disposition.FAILED, Disposition.REFUSED)
    return applied.outcome, (applied.reason or "the evidence was not stored") if lost else None


def _report(runtime: Runtime, id: UUID, run_id: UUID | None, outcome: str, fault: str | None) -> None:
    runtime.report(
        Event(
            operation="reuse_evidence",
            outcome=outcome,
            failed=fault is not None,
            reason=fault,
            run_id=run_id,
            experience_ids=(id,),
        )
    )
