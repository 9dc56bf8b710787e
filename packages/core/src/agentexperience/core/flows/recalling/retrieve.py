"""From a request to a finished block: search, select, re-check, ask the host, render."""

import time

import msgspec

from agentexperience.core.block.frame import render
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.events import Event
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.recalling.choose import choose
from agentexperience.core.flows.recalling.nearby import VectorSearch
from agentexperience.core.flows.recalling.recheck import permitted
from agentexperience.core.flows.recalling.request import Recalled, RecallOutcome, Request, lesson_of
from agentexperience.core.flows.recalling.search import TextSearch
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.recall.selection import Omission
from agentexperience.core.record.vectors import Fallback, Vector
from agentexperience.core.text import is_blank

_ABANDONED_SEARCHES = 16


async def retrieve(
    runtime: Runtime,
    access: Access,
    request: Request,
    embedded: dict[str, Vector] | None = None,
    *,
    spent: float = 0.0,
) -> Recalled:
    """Answer within the recall timeout, less the seconds `spent`. A fault is an outcome, never an exception.

    The request's vector is left in `embedded`, under its text.
    """
    with observe("retrieve", correlation_id=request.correlation_id) as operation:
        found = await _in_time(runtime, access, request, embedded, spent)
        operation.ended(found.outcome)
    return found


async def _in_time(
    runtime: Runtime, access: Access, request: Request, embedded: dict[str, Vector] | None, spent: float
) -> Recalled:
    seconds = runtime.settings.timeouts.recall
    if not access.permitted:
        outcome, reason = RecallOutcome.DENIED, "the authorization does not permit this scope"
    elif runtime.tasks.abandoned("search") >= _ABANDONED_SEARCHES:
        outcome, reason = RecallOutcome.TIMED_OUT, "too many earlier searches have still not ended"
    else:
        try:
            work = _retrieve(runtime, access, request, embedded, time.monotonic() + seconds - spent)
            # Written out here: a search that was abandoned must not stage anything on a thread.
            return _written(runtime, request, *await runtime.tasks.within(seconds - spent, work, "search"))
        except TimeoutError:
            outcome, reason = RecallOutcome.TIMED_OUT, f"no answer within {seconds:g} s"
        except Exception as error:
            outcome, reason = RecallOutcome.FAILED, cause(error)
    return Recalled(outcome=outcome, reason=reason, correlation_id=request.correlation_id)


async def _retrieve(
    runtime: Runtime, access: Access, request: Request, embedded: dict[str, Vector] | None, deadline: float
) -> tuple[Recalled, list[Ranked]]:
    now = runtime.now()
    search, nearby = TextSearch(runtime, access, request.text), None
    if runtime.vectors is not None and not is_blank(request.text):
        nearby = VectorSearch(runtime, runtime.vectors, access, request.text)
    try:
        selection, truncated, current = await choose(runtime, access, request, search, nearby, now)
    finally:
        if nearby is not None:
            nearby.close()
    if nearby is not None and nearby.vector is not None and embedded is not None:
        embedded[nearby.embedded] = nearby.vector
    if nearby is not None and nearby.fallback:
        runtime.report(
            Event(operation="vector_search", outcome=nearby.fallback, failed=True, reason=nearby.reason)
        )
    borrowing.report_lost_grants(runtime)
    omitted = selection.omitted
    ranked = await permitted(runtime, access, request, selection.chosen, current, omitted, now, deadline)
    matched = {choice.candidate.id: choice.candidate for choice in selection.chosen}
    found = Recalled(
        outcome=RecallOutcome.COMPLETED,
        lessons=tuple(
            lesson_of(each, matched[each.record.id].terms, search.terms, nearby) for each in ranked
        ),
        omitted=tuple(omitted),
        truncated=truncated,
        fallback=nearby.fallback if nearby else None if runtime.vectors else Fallback.NOT_CONFIGURED,
        bar=selection.bar,
        environment_unrestricted=not request.required,
        correlation_id=request.correlation_id,
    )
    return found, ranked


def _written(runtime: Runtime, request: Request, found: Recalled, ranked: list[Ranked]) -> Recalled:
    policy = runtime.settings.block
    if request.limit > policy.max_records:
        policy = msgspec.structs.replace(policy, max_records=request.limit)
    thread = request.thread
    block = (
        render(ranked, policy) if thread is None else thread.write(ranked, policy, stage=not request.held_out)
    )
    return msgspec.structs.replace(
        found,
        block=block.text,
        lessons=tuple(each for each in found.lessons if each.id in block.shown),
        omitted=(*found.omitted, *(Omission(id, reason) for id, reason in block.omitted)),
        withdrawn=block.withdrawn,
    )
