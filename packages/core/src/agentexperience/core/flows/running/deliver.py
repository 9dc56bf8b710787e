"""Giving a block to a run: what is reported, and what is counted."""

import time
from collections.abc import Sequence
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.events import Event
from agentexperience.core.flows.recalling.request import Lesson, Recalled, RecallOutcome, Request
from agentexperience.core.flows.recalling.retrieve import retrieve
from agentexperience.core.flows.recalling.thread import Thread
from agentexperience.core.flows.running.holdout import due_arm, in_background, model_of, take_part
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Injection
from agentexperience.core.record.trials import Arm
from agentexperience.core.record.values import Exposure
from agentexperience.core.text import is_blank

_IDLE = {"Skipped": "the run has no request", "SessionBudgetExhausted": "the thread's budget is spent"}


async def deliver(runtime: Runtime, access: Access, journal: Journal, request: Request) -> Recalled | None:
    """Find the run's lessons, and give it their block. On a thread, that may hold notices alone."""
    with observe("inject", correlation_id=request.correlation_id) as operation:
        found = await _deliver(runtime, access, journal, request)
        if found and found.withdrawn:
            operation.note(retracted_count=len(found.withdrawn))
    return found


async def _deliver(runtime: Runtime, access: Access, journal: Journal, request: Request) -> Recalled | None:
    request = replace(
        request, text=journal.request() or "", held_out=due_arm(runtime, journal) is Arm.HOLDOUT
    )
    if runtime.settings.benefit.per_model:
        request = replace(request, model=model_of(journal))
    found: Recalled | None = None
    idle = "Skipped"
    if journal.thread is not None:
        try:
            found, idle = await _on_thread(runtime, access, journal, request, journal.thread)
        except TimeoutError:
            reason = "the lessons delivered earlier could not be read again in time"
            found = Recalled(outcome=RecallOutcome.TIMED_OUT, reason=reason)
        except Exception as error:
            found = Recalled(outcome=RecallOutcome.FAILED, reason=cause(error))
    elif not is_blank(request.text):
        found = await _look_up(runtime, access, journal, request)
    if found is None:
        journal.report(runtime, "inject", idle, reason=_IDLE[idle])
        return None
    found = replace(found, correlation_id=request.correlation_id)
    runtime.report(injection_event(found, journal.id))
    if found.withdrawn:
        journal.report(runtime, "withdraw", "Withdrawn", experience_ids=found.withdrawn)
    journal.block = found.block
    if found.lessons:
        expose(runtime, access, journal, found.lessons)
    return found


async def _look_up(
    runtime: Runtime, access: Access, journal: Journal, request: Request, spent: float = 0.0
) -> Recalled:
    """Build the block in either arm, so that both take part on the same terms."""
    found = await retrieve(runtime, access, request, journal.embedded, spent=spent)
    if found.lessons:
        take_part(runtime, access, journal, found.lessons)
    if not request.held_out:
        return found
    return replace(
        found, block="", lessons=(), withdrawn=(), withheld=tuple(each.id for each in found.lessons)
    )


async def _on_thread(
    runtime: Runtime, access: Access, journal: Journal, request: Request, thread: Thread
) -> tuple[Recalled | None, str]:
    """Return what there is for the thread, and the outcome to report if nothing was looked for."""
    began = time.monotonic()
    await thread.review()
    idle = "Skipped" if is_blank(request.text) else "SessionBudgetExhausted" if thread.exhausted() else ""
    found = None
    if not idle:
        spent = time.monotonic() - began
        found = await _look_up(runtime, access, journal, request, spent)
        if found.outcome is RecallOutcome.COMPLETED and not request.held_out:
            return found, idle
    # Notices of withdrawn lessons are delivered even if the search failed.
    notices = thread.write((), runtime.settings.block)
    if notices.text:
        found = found or Recalled(outcome=RecallOutcome.COMPLETED)
        found = replace(found, block=notices.text, withdrawn=notices.withdrawn)
    return found, idle


def expose(runtime: Runtime, access: Access, journal: Journal, lessons: Sequence[Lesson]) -> None:
    """Put on record that the run was shown these lessons."""
    journal.exposures += (Exposure(experience_id=each.id, revision=each.revision) for each in lessons)
    ids = tuple(each.id for each in lessons)
    write = runtime.store.record_injection(access, Injection(ids, runtime.now().truncated()))
    in_background(runtime, journal, "record_injection", write, ids)


def injection_event(found: Recalled, run_id: UUID) -> Event:
    failed = found.outcome is not RecallOutcome.COMPLETED
    nothing = "Withheld" if found.withheld else "NothingToInject"
    delivered = "Injected" if found.lessons else "Retracted" if found.withdrawn else nothing
    return Event(
        operation="inject",
        outcome=f"Retrieval{found.outcome}" if failed else delivered,
        failed=failed,
        reason=found.reason,
        run_id=run_id,
        experience_ids=found.withheld or tuple(lesson.id for lesson in found.lessons),
        omitted=tuple((each.id, each.reason) for each in found.omitted),
        correlation_id=found.correlation_id,
    )
