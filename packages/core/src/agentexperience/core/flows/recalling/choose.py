"""Searching until enough usable lessons are found, or no better ones are left."""

from dataclasses import dataclass, field
from uuid import UUID

import msgspec

from agentexperience.core.block.eligibility import Ineligibility, ineligibility
from agentexperience.core.block.ranked import Component
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.measuring.steering import steering
from agentexperience.core.flows.recalling.attributes import Attributes
from agentexperience.core.flows.recalling.nearby import VectorSearch
from agentexperience.core.flows.recalling.recheck import UNCONFIRMED, lacked_tool, why_unshowable
from agentexperience.core.flows.recalling.request import Request
from agentexperience.core.flows.recalling.search import TextSearch
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.signing import vetted_by_id
from agentexperience.core.ports import Access
from agentexperience.core.recall import ranking
from agentexperience.core.recall.selection import Selection, select
from agentexperience.core.recall.steering import HARMFUL, Steering
from agentexperience.core.record.index import Candidate, Noted
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import MODEL_KEY

_WIDENINGS = (1, 8, 64)
"""How many times the usual number of candidates each further search asks for."""
_REPLACEMENTS = 4
_MOST_READ = 200
_WHOLE_LESSON = ("AlreadyDelivered", "ToolUnavailable", HARMFUL)
"""Reasons for an omission that hold for every copy of the lesson."""
_EXCLUSIONS = {"Status": "IneligibleStatus"}


@dataclass(slots=True)
class _Seen:
    """What one recall has learned from its searches so far."""

    lessons: dict[UUID, int] = field(default_factory=dict)
    """The lesson that each strong candidate is a copy of."""
    lacking: dict[int, str] = field(default_factory=dict)
    """The lessons that need a tool which the agent does not have, each with that tool."""
    unconfirmed: set[UUID] = field(default_factory=set)
    unnamed: set[UUID] = field(default_factory=set)
    """Borrowed records that no omission may name: a log row is required, and only the chosen get one."""


async def choose(
    runtime: Runtime,
    access: Access,
    request: Request,
    search: TextSearch,
    nearby: VectorSearch | None,
    now: Instant,
) -> tuple[Selection, bool, dict[UUID, Noted]]:
    """Return the selection, whether matches went unseen, and the chosen records read whole.

    Only a whole record tells which tools it needs, so a winner may be dropped and the search repeated.
    """
    seen = _Seen()
    verdicts = await steering(runtime, access, request.model, runtime.settings.timeouts.recall / 2)
    for _ in range(_REPLACEMENTS):
        selection, truncated = await _search(runtime, access, request, search, nearby, now, seen, verdicts)
        ids = [choice.candidate.id for choice in selection.chosen]
        # Either tends to affect many lessons, so the runners-up are read too.
        if seen.lacking or seen.unconfirmed:
            ids += (each.id for each in selection.omitted if each.reason == "OverRecordLimit")
        if seen.unconfirmed:
            ids += (each.id for each in selection.omitted if each.reason == "SameLesson")
        borrowed = bool(seen.lacking) or any(choice.candidate.borrowed for choice in selection.chosen)
        current = await borrowing.read(runtime, access, ids[:_MOST_READ], borrowed=borrowed)
        current = vetted_by_id(runtime, current)
        for id, noted in current.items():
            if why_unshowable(runtime, noted, now) is Ineligibility.CONTENT_UNCONFIRMED:
                seen.unconfirmed.add(id)
            elif tool := lacked_tool(runtime, request, noted):
                seen.lacking[seen.lessons[id]] = tool
        if not any(
            each.candidate.lesson in seen.lacking or each.candidate.id in seen.unconfirmed
            for each in selection.chosen
        ):
            break
    selection.omitted[:] = (
        msgspec.structs.replace(each, detail=seen.lacking[seen.lessons[each.id]])
        if each.reason == "ToolUnavailable"
        else each
        for each in selection.omitted
        if not seen.unnamed or each.id not in seen.unnamed
    )
    return selection, truncated, current


async def _search(
    runtime: Runtime,
    access: Access,
    request: Request,
    search: TextSearch,
    nearby: VectorSearch | None,
    now: Instant,
    seen: _Seen,
    verdicts: Steering | None,
) -> tuple[Selection, bool]:
    """Select from ever wider searches, and tell whether matches went unseen."""
    settings = runtime.settings
    policy, eligibility = settings.selection, settings.eligibility
    preferred = {key: value for key, value in request.preferred.items() if key != MODEL_KEY}

    def excluded(candidate: Candidate) -> str | None:
        seen.lessons[candidate.id] = candidate.lesson
        if candidate.lesson in seen.lacking:
            return "ToolUnavailable"
        if candidate.id in seen.unconfirmed:
            return UNCONFIRMED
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
            seen.unnamed.update(candidate.id for _, candidate in scored if candidate.borrowed)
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
            skip.update(seen.lessons[each.id] for each in selection.omitted if each.reason in _WHOLE_LESSON)
    return selection, unseen > 0
