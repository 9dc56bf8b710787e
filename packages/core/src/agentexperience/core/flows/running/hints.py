"""Help at the moment of failure: an earlier run's fix for the same error."""

import time

from agentexperience.core.block.eligibility import ineligibility
from agentexperience.core.block.hint import render_hint
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.capture.signature import signature
from agentexperience.core.flows.measuring.steering import steering
from agentexperience.core.flows.recalling.attributes import Attributes
from agentexperience.core.flows.recalling.recheck import recheck
from agentexperience.core.flows.recalling.request import Request, lesson_of
from agentexperience.core.flows.running.deliver import expose
from agentexperience.core.flows.running.holdout import due_arm, model_of, take_part
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.sanitize import sanitized
from agentexperience.core.observer import current, observe
from agentexperience.core.ports import Access
from agentexperience.core.recall.bitmaps import assemble, highest
from agentexperience.core.recall.failures import best_first, unfixed
from agentexperience.core.recall.indexing import FAILURE
from agentexperience.core.record.index import Candidate, CandidateQuery
from agentexperience.core.record.runs import Call
from agentexperience.core.record.trials import Arm

_GIVEN = "+"
"""Marks a signature in `journal.hinted` whose look-up gave a hint."""
_CANDIDATES = 64
_READ_WHOLE = 4
_MATCH = "Exact"


def given(journal: Journal) -> tuple[str, ...]:
    """Return the entries of `journal.hinted` that count towards the run's limit."""
    return tuple(each for each in journal.hinted if each.startswith(_GIVEN))


async def hint(runtime: Runtime, access: Access, journal: Journal, request: Request | None) -> str:
    """Return one hint for the failures that still stand, or "". A fault is reported, never raised."""
    if request is None or not runtime.settings.hints.per_run or not journal.recorder.failed:
        return ""
    journal.recorder.failed = False
    deadline = time.monotonic() + runtime.settings.timeouts.hint
    try:
        if not access.permitted:
            raise PermissionError
        if journal.key is not None and not journal.joined:  # It is not known whether this run is held out.
            return ""
        for call in unfixed(journal.recorder.ended(runtime.now())):
            key = signature(call)
            if key is None or key in journal.hinted or _GIVEN + key in journal.hinted:
                continue
            with observe("recall"):
                if (text := await _hint(runtime, access, journal, request, call, key, deadline)) is not None:
                    return text
    except Exception as error:
        with observe("recall"):
            _report_fault(runtime, journal, error)
    return ""


async def _hint(
    runtime: Runtime,
    access: Access,
    journal: Journal,
    request: Request,
    call: Call,
    key: str,
    deadline: float,
) -> str | None:
    """Return what there is to say of one failure, or None to go on to the next."""
    journal.hinted.append(key)
    if len(given(journal)) >= runtime.settings.hints.per_run:
        journal.report(runtime, "recall", "Bounded")
        return None
    try:
        work = _look_up(runtime, access, journal, request, call, key, deadline)
        found = await runtime.tasks.within(deadline - time.monotonic(), work)
    except Exception as error:
        _report_fault(runtime, journal, error)
        return ""
    if found is None:
        journal.report(runtime, "recall", "NoMatch")
        return None
    ranked, text = found
    current("recall").note(match=_MATCH)
    journal.recorder.failed = True  # Parallel calls may have left other failures for the next look.
    journal.hinted[journal.hinted.index(key)] = _GIVEN + key
    lessons = [lesson_of(ranked)]
    take_part(runtime, access, journal, lessons)
    if due_arm(runtime, journal) is Arm.HOLDOUT:
        journal.report(runtime, "recall", "Withheld", experience_ids=(ranked.record.id,))
        return ""
    expose(runtime, access, journal, lessons)
    journal.report(runtime, "recall", "Hinted", experience_ids=(ranked.record.id,))
    return text


def _report_fault(runtime: Runtime, journal: Journal, error: Exception) -> None:
    outcome = "TimedOut" if isinstance(error, TimeoutError) else "Failed"
    journal.report(runtime, "recall", outcome, failed=True, reason=cause(error))


async def _look_up(
    runtime: Runtime,
    access: Access,
    journal: Journal,
    request: Request,
    call: Call,
    key: str,
    deadline: float,
) -> tuple[Ranked, str] | None:
    settings, now = runtime.settings, runtime.now()
    if runtime.sanitizer is not None:  # Stored failures were signed after it had seen them.
        key = signature(await sanitized(call, runtime.sanitizer)) or key
    had = {exposure.experience_id for exposure in journal.exposures}
    with observe(
        "retrieve.signature", correlation_id=request.correlation_id, channel="signature", match=_MATCH
    ) as operation:
        found = await _fixers(runtime, access, FAILURE + key)
        operation.ended("Completed")
    if request.required:
        found = [each for _, each in await Attributes(runtime, access).fill((1, each) for each in found)]
    verdicts = (
        await steering(runtime, access, model_of(journal), settings.timeouts.hint / 2) if found else None
    )
    told = {each.lesson for each in found if each.id in had}
    choices = best_first(
        each
        for each in found
        if each.lesson not in told
        and not (verdicts and verdicts.harm(each))
        and not (settings.selection.drop_mostly_failed and each.failed_runs > each.verified_runs)
        and not ineligibility(each, settings.eligibility, now)
        and request.fits(each.metadata)
    )
    if verdicts:  # All of these fixed the very same failure, so none is a weaker match.
        choices.sort(key=lambda each: not verdicts.helps(each.candidate))
    for at in range(0, len(choices), _READ_WHOLE):
        batch = choices[at : at + _READ_WHOLE]
        for ranked in await recheck(runtime, access, request, batch, [], now, deadline):
            if text := render_hint(ranked, key, settings.block, settings.hints.max_bytes):
                return ranked, text
    return None


async def _fixers(runtime: Runtime, access: Access, term: str) -> list[Candidate]:
    """Find the newest records that fixed a failure. A database without our index has none."""
    postings = await runtime.store.postings(access, [term])
    if postings is None or not (slots := highest(assemble([term], postings)[term], _CANDIDATES)):
        return []
    found = await runtime.store.candidates(access, CandidateQuery(slots=slots, since=postings.state.slots))
    return [each for each in found.candidates if term in each.terms.split(" ")]
