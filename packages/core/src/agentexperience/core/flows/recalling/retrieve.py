"""From a request to a finished block: search, select, re-check, ask the host, render."""

import time
from collections.abc import Container, Mapping
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.block.eligibility import Ineligibility, ineligibility, unshowable
from agentexperience.core.block.frame import render
from agentexperience.core.block.needs import missing_tool
from agentexperience.core.block.ranked import Component, Ranked
from agentexperience.core.events import Event
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.measuring.steering import steering
from agentexperience.core.flows.recalling.access_log import log_access
from agentexperience.core.flows.recalling.attributes import Attributes
from agentexperience.core.flows.recalling.nearby import VectorSearch
from agentexperience.core.flows.recalling.search import TextSearch
from agentexperience.core.flows.recalling.thread import Thread
from agentexperience.core.flows.runtime import Runtime, cause, refusal
from agentexperience.core.flows.signing import vetted_by_id
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.recall import ranking
from agentexperience.core.recall.selection import Choice, Omission, Selection, select
from agentexperience.core.recall.steering import HARMFUL, Steering
from agentexperience.core.record.index import Candidate, Noted
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import MODEL_KEY
from agentexperience.core.record.vectors import Fallback, Vector
from agentexperience.core.text import is_blank

_ABANDONED_SEARCHES = 16
_WIDENINGS = (1, 8, 64)
_REPLACEMENTS = 4
_MOST_READ = 200
_WHOLE_LESSON = ("AlreadyDelivered", "ToolUnavailable", HARMFUL)
_UNCONFIRMED = "UnconfirmedContent"
_EXCLUSIONS = {"Status": "IneligibleStatus"}


class RecallOutcome(StrEnum):
    COMPLETED = "Completed"
    TIMED_OUT = "TimedOut"
    DENIED = "Denied"
    FAILED = "Failed"


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    """A record that the block shows."""

    id: UUID
    task_id: str
    revision: int
    confidence: float
    score: float
    components: tuple[Component, ...]
    shared_terms: tuple[str, ...]
    """The request's terms that the record's own request holds too."""
    cosine: float | None
    verified_runs: int
    total_runs: int
    borrowed: bool = False
    """Whether it is another scope's, shared by a grant."""


class Recalled(msgspec.Struct, frozen=True, kw_only=True):
    """What memory has for a request. `Completed` with no lessons means that nothing fits."""

    outcome: RecallOutcome
    block: str = ""
    lessons: tuple[Lesson, ...] = ()
    omitted: tuple[Omission, ...] = ()
    withdrawn: tuple[UUID, ...] = ()
    """The records, delivered earlier on the thread, that the block withdraws."""
    withheld: tuple[UUID, ...] = ()
    """The records that the run was due, and was denied because it is held out."""
    truncated: bool = False
    """More records matched than were looked at."""
    fallback: Fallback | None = None
    """Why text alone answered."""
    bar: float = 0.0
    """The relevance that a lesson had to reach."""
    environment_unrestricted: bool = True
    reason: str | None = None
    correlation_id: str | None = None


class Request(msgspec.Struct, frozen=True, kw_only=True):
    text: str
    """Prepared already: redacted and within its limit."""
    limit: int
    window: int | None = None
    """The limit, if the host named one itself."""
    model: str | None = None
    """The agent's, for verdicts by model."""
    required: Mapping[str, str] = {}
    preferred: Mapping[str, str] = {}
    correlation_id: str | None = None
    tools: frozenset[str] | None = None
    """All the tools that the agent has, where that is known."""
    thread: Thread | None = None
    """The conversation's state, where earlier blocks stay in the model's context."""
    held_out: bool = False
    """The block will not be delivered, so nothing is staged on the thread."""

    def fits(self, metadata: Mapping[str, str]) -> bool:
        return all(key == MODEL_KEY or metadata.get(key) == value for key, value in self.required.items())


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
        selection, truncated, current = await _usable(runtime, access, request, search, nearby, now)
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
    ranked = await _permitted(runtime, access, request, selection.chosen, current, omitted, now, deadline)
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


async def _usable(
    runtime: Runtime,
    access: Access,
    request: Request,
    search: TextSearch,
    nearby: VectorSearch | None,
    now: Instant,
) -> tuple[Selection, bool, dict[UUID, Noted]]:
    """Choose the winners and read them whole. Only then are their tools known, so some may be replaced."""
    lessons: dict[UUID, int] = {}
    lacking: dict[int, str] = {}
    unconfirmed: set[UUID] = set()
    unnamed: set[UUID] = set()
    verdicts = await steering(runtime, access, request.model, runtime.settings.timeouts.recall / 2)
    for _ in range(_REPLACEMENTS):
        selection, truncated = await _search(
            runtime, access, request, search, nearby, now, lessons, lacking, unconfirmed, unnamed, verdicts
        )
        ids = [choice.candidate.id for choice in selection.chosen]
        if lacking or unconfirmed:  # Either tends to affect many lessons, so the runners-up are read too.
            ids += (each.id for each in selection.omitted if each.reason == "OverRecordLimit")
        if unconfirmed:
            ids += (each.id for each in selection.omitted if each.reason == "SameLesson")
        borrowed = bool(lacking) or any(choice.candidate.borrowed for choice in selection.chosen)
        current = await borrowing.read(runtime, access, ids[:_MOST_READ], borrowed=borrowed)
        current = vetted_by_id(runtime, current)
        for id, noted in current.items():
            if _unshowable(runtime, noted, now) is Ineligibility.CONTENT_UNCONFIRMED:
                unconfirmed.add(id)
            elif tool := _lacks(runtime, request, noted):
                lacking[lessons[id]] = tool
        if not any(
            each.candidate.lesson in lacking or each.candidate.id in unconfirmed for each in selection.chosen
        ):
            break
    selection.omitted[:] = (
        msgspec.structs.replace(each, detail=lacking[lessons[each.id]])
        if each.reason == "ToolUnavailable"
        else each
        for each in selection.omitted
        if not unnamed or each.id not in unnamed
    )
    return selection, truncated, current


async def _search(
    runtime: Runtime,
    access: Access,
    request: Request,
    search: TextSearch,
    nearby: VectorSearch | None,
    now: Instant,
    lessons: dict[UUID, int],
    lacking: Container[int],
    unconfirmed: Container[UUID],
    unnamed: set[UUID],
    verdicts: Steering | None,
) -> tuple[Selection, bool]:
    """Select from ever wider searches. Each strong candidate's lesson is left in `lessons`.

    Only what is chosen gets an access-log row, so where one is required, borrowed IDs are left in `unnamed`.
    """
    settings = runtime.settings
    policy, eligibility = settings.selection, settings.eligibility
    preferred = {key: value for key, value in request.preferred.items() if key != MODEL_KEY}

    def excluded(candidate: Candidate) -> str | None:
        lessons[candidate.id] = candidate.lesson
        if candidate.lesson in lacking:
            return "ToolUnavailable"
        if candidate.id in unconfirmed:
            return _UNCONFIRMED
        if why := ineligibility(candidate, eligibility, now):
            return _EXCLUSIONS.get(why, str(why))
        return None if not request.required or request.fits(candidate.metadata) else "EnvironmentMismatch"

    def rank(candidate: Candidate, match: float) -> tuple[Component, ...]:
        return ranking.components(candidate, match, preferred, now, settings.ranking)

    held = None if request.thread is None else request.thread.holdings()

    def delivered(candidate: Candidate) -> bool:
        return held is not None and held.cover(candidate.id, candidate.updated_at, candidate.lesson)

    by_attributes = (
        request.required or preferred or settings.ranking.decay or settings.ranking.environment_fit
    )
    attributes = Attributes(runtime, access) if by_attributes else None
    skip: set[int] = set()
    for widening in _WIDENINGS:
        limit = max(policy.candidates, request.limit) * widening
        scored = await search.find(limit, skip)
        unseen = search.unseen
        if nearby is not None:
            scored = await nearby.fuse(search, scored, limit, skip)
            unseen = max(unseen, nearby.unseen)
        if attributes is not None:
            scored = await attributes.fill(scored, policy.min_relevance)
        if settings.grants.access_log == "required":
            unnamed.update(candidate.id for _, candidate in scored if candidate.borrowed)
        selection = select(
            scored,
            limit=request.limit,
            excluded=excluded,
            rank=rank,
            policy=policy,
            delivered=delivered,
            steering=verdicts,
            window=request.window,
        )
        if verdicts is not None and verdicts.silenced:
            break
        if len(selection.chosen) == request.limit or unseen < selection.bar or not unseen:
            break
        # Copies or ineligible records filled the list, so look past them.
        if policy.fold:
            skip.update(choice.candidate.lesson for choice in selection.chosen)
            skip.update(lessons[each.id] for each in selection.omitted if each.reason in _WHOLE_LESSON)
    return selection, unseen > 0


async def recheck(
    runtime: Runtime,
    access: Access,
    request: Request,
    chosen: list[Choice],
    omitted: list[Omission],
    now: Instant,
    deadline: float,
) -> list[Ranked]:
    """Read the winners whole, and keep those that are eligible, permitted and new to the thread."""
    if not chosen:
        return []
    ids, borrowed = [each.candidate.id for each in chosen], any(each.candidate.borrowed for each in chosen)
    current = await borrowing.read(runtime, access, ids, borrowed=borrowed)
    current = vetted_by_id(runtime, current)
    ranked = []
    for each in await _permitted(runtime, access, request, chosen, current, omitted, now, deadline):
        if request.thread is not None and (why := request.thread.refusal(each)):
            omitted.append(Omission(each.record.id, why))
        else:
            ranked.append(each)
    return ranked


async def _permitted(
    runtime: Runtime,
    access: Access,
    request: Request,
    chosen: list[Choice],
    current: Mapping[UUID, Noted],
    omitted: list[Omission],
    now: Instant,
    deadline: float,
) -> list[Ranked]:
    ranked = []
    lent = [noted for each in chosen if (noted := current.get(each.candidate.id)) and noted.permit]
    logged = not lent or await log_access(runtime, access, lent, request.correlation_id, deadline)
    for choice in chosen:
        candidate = choice.candidate
        noted = current.get(candidate.id)
        if candidate.borrowed and (noted is None or not logged):
            continue  # It is out of the caller's reach, so it is not named.
        if noted is None or (noted.permit and not logged):
            omitted.append(Omission(candidate.id, "Unreadable"))
        elif (why := _unshowable(runtime, noted, now)) is Ineligibility.CONTENT_UNCONFIRMED:
            omitted.append(Omission(candidate.id, _UNCONFIRMED))
        elif why:
            omitted.append(Omission(candidate.id, "Ineligible", str(why)))
        elif not request.fits(noted.record.payload.environment.metadata):
            omitted.append(Omission(candidate.id, "Ineligible", "EnvironmentMismatch"))
        elif tool := _lacks(runtime, request, noted):
            omitted.append(Omission(candidate.id, "ToolUnavailable", tool))
        elif (denial := await _denial(runtime, noted)) is not None:
            omitted.append(Omission(candidate.id, "HostDenied", denial))
        else:
            verified = max(candidate.verified_runs, 1)
            ranked.append(
                Ranked(
                    noted.record,
                    noted.note,
                    choice.score,
                    choice.components,
                    verified,
                    verified + candidate.failed_runs,
                    permit=noted.permit,
                )
            )
    return ranked


def _unshowable(runtime: Runtime, noted: Noted, now: Instant) -> Ineligibility | None:
    return unshowable(noted.record, runtime.settings.eligibility, runtime.settings.block, now)


def _lacks(runtime: Runtime, request: Request, noted: Noted) -> str | None:
    return None if request.tools is None else missing_tool(noted, request.tools, runtime.settings.block)


async def _denial(runtime: Runtime, noted: Noted) -> str | None:
    if runtime.may_show is None:
        return None
    try:
        return await refusal(borrowing.with_permit(runtime.may_show, noted.permit), noted.record)
    except Exception as error:
        reason = f"the risk policy raised {cause(error)}"
        runtime.report(
            Event(
                operation="risk_policy",
                outcome="Failed",
                failed=True,
                reason=reason,
                experience_ids=(noted.record.id,),
            )
        )
        return reason


def lesson_of(
    ranked: Ranked, terms: str = "", asked: Container[str] = (), nearby: VectorSearch | None = None
) -> Lesson:
    record = ranked.record
    return Lesson(
        id=record.id,
        task_id=record.task_id,
        revision=record.revision,
        confidence=record.confidence,
        score=ranked.score,
        components=ranked.components,
        shared_terms=tuple(term for term in terms.split(" ") if term in asked),
        cosine=nearby.cosine(record.id) if nearby else None,
        verified_runs=ranked.verified_runs,
        total_runs=ranked.total_runs,
        borrowed=ranked.permit is not None,
    )
