"""The lessons listing: each record as an agent would see it, or why no agent will."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.block.brief import gist
from agentexperience.core.block.eligibility import EligibilityPolicy, Ineligibility, unshowable
from agentexperience.core.block.frame import alone
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Scope
from agentexperience.core.record.listed import Listed, Position
from agentexperience.core.record.numbers import fixed
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import CheckResult, Status
from agentexperience.core.text import utf8_size

MAX_LIMIT = 500

_CURSOR = re.compile(r"([0-9a-f]{16})([0-9a-f]{32})")
_FIRST, _LAST = Instant.parse("0001-01-01T00:00:00Z"), Instant.parse("9999-12-31T23:59:59.9999999Z")

_REASONS = {
    Ineligibility.STATUS: "status {status} is never retrieved",
    Ineligibility.BELOW_CONFIDENCE_FLOOR: "confidence {confidence} is below the retrieval floor {floor}",
    Ineligibility.MODEL_AUTHORED: "model-authored lessons are excluded",
    Ineligibility.CONTENT_UNCONFIRMED: "no signature confirms its content",
    Ineligibility.EXPIRED: "its last activity is older than the retrieval policy's maximum age",
    Ineligibility.OVER_BYTE_BUDGET: (
        "its block ({size} bytes) is larger than the {budget}-byte injection budget"
    ),
    Ineligibility.UNRENDERABLE: "it could not be rendered ({fault})",
}


class ListOutcome(StrEnum):
    FOUND = "Found"
    DENIED = "Denied"


class CheckView(msgspec.Struct, frozen=True):
    """One piece of evidence, without its detail."""

    check_id: str
    kind: str
    result: CheckResult


class LessonView(msgspec.Struct, frozen=True, kw_only=True):
    """One record in a listing. Only `block`, `steps` and `fixes` are neutralized: the rest is as stored."""

    id: UUID
    task_id: str
    status: Status
    confidence: float
    created_at: Instant
    updated_at: Instant
    checks: tuple[CheckView, ...]
    block: str
    steps: str
    """The tools that it called. Empty, as `fixes` is, if no signature confirms the content."""
    fixes: tuple[str, ...]
    """The calls that made each failure good, whatever the block's layout."""
    eligible: bool
    ineligibility: Ineligibility | None
    reason: str | None
    last_injected_at: Instant | None
    injection_count: int


class LessonPage(msgspec.Struct, frozen=True, kw_only=True):
    """A scope's newest lessons. The defaults describe a page for which nothing was read."""

    outcome: ListOutcome
    items: tuple[LessonView, ...] = ()
    has_more: bool = False
    next: str | None = None
    """Pass it as `after` for the next page. None on the last one; a page before that may be short."""
    generated_at: Instant
    out_of_scope_dropped: int = 0
    """Rows of another scope that the store should not have returned."""
    injections_tracked: bool = False
    """When false, an injection count of 0 means unknown."""


def probe(limit: int, include_ineligible: bool) -> int:
    """Return how many rows to read for a page of `limit` lessons."""
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"limit must be a whole number from 1 to {MAX_LIMIT}")
    return min(limit + 1, MAX_LIMIT) if include_ineligible else MAX_LIMIT


def wanted_statuses(statuses: Iterable[str] | None) -> tuple[Status, ...]:
    """Return the distinct statuses to read. None means all."""
    if statuses is None:
        return tuple(Status)
    names = set(statuses)
    if not names or not names.issubset(Status):
        raise UsageError(f"statuses must be None, or a list of one or more of {', '.join(Status)}")
    return tuple(status for status in Status if status in names)


def position(cursor: str | None) -> Position | None:
    """Read a page's `next`. None is the start."""
    if cursor is None:
        return None
    found = _CURSOR.fullmatch(cursor.strip().lower()) if isinstance(cursor, str) else None
    if found is None or (ticks := _FIRST + int(found[1], 16)) > _LAST:
        raise UsageError("after must be the cursor that an earlier page gave as its next")
    return Position(Instant(ticks), UUID(found[2]))


def _cursor(row: Listed) -> str:
    return f"{row.record.created_at - _FIRST:016x}{row.record.id.hex}"


def view(row: Listed, *, now: Instant, block: BlockPolicy, eligibility: EligibilityPolicy) -> LessonView:
    """Describe one record. One that cannot be rendered is described as such."""
    record = row.record
    why = unshowable(record, eligibility, block, now)
    text, fault, runs = "", None, max(row.verified_runs, 1)
    steps = ""
    fixes: tuple[str, ...] = ()
    try:
        text = alone(Ranked(record, row.note, verified_runs=runs, total_runs=runs + row.failed_runs), block)
        steps, fixes = gist(record, row.note, block)
    except Exception as error:  # One odd record must not hide the others from whoever has to remove it.
        fault = type(error).__name__
        why = why or Ineligibility.UNRENDERABLE
    if why is None and utf8_size(text) > block.max_bytes:
        why = Ineligibility.OVER_BYTE_BUDGET
    reason = None
    if why is not None:
        reason = _REASONS[why].format(
            status=record.status,
            confidence=fixed(record.confidence, 2),
            floor=fixed(eligibility.min_confidence, 2),
            size=utf8_size(text),
            budget=block.max_bytes,
            fault=fault,
        )
    evidence = () if fault else record.payload.outcome.evidence
    return LessonView(
        id=record.id,
        task_id=record.task_id,
        status=record.status,
        confidence=record.confidence,
        created_at=record.created_at,
        updated_at=record.updated_at,
        checks=tuple(CheckView(item.check_id, item.kind, item.result) for item in evidence),
        block=text,
        steps=steps,
        fixes=fixes,
        eligible=why is None,
        ineligibility=why,
        reason=reason,
        last_injected_at=row.last_injected_at,
        injection_count=row.injection_count,
    )


def page(
    rows: Sequence[Listed],
    *,
    scope: Scope,
    limit: int,
    include_ineligible: bool,
    tracked: bool,
    now: Instant,
    block: BlockPolicy,
    eligibility: EligibilityPolicy,
) -> LessonPage:
    """Make a page from the rows that a store read, newest first and at most `probe` of them."""
    has_more = len(rows) >= probe(limit, include_ineligible)
    items: list[LessonView] = []
    dropped, last = 0, len(rows) - 1
    for number, row in enumerate(rows):
        if row.record.scope != scope:
            dropped += 1
            continue
        lesson = view(row, now=now, block=block, eligibility=eligibility)
        if not (lesson.eligible or include_ineligible):
            continue
        if len(items) == limit:
            has_more, last = True, number - 1
            break
        items.append(lesson)
    return LessonPage(
        outcome=ListOutcome.FOUND,
        items=tuple(items),
        has_more=has_more,
        next=_cursor(rows[last]) if has_more else None,
        generated_at=now,
        out_of_scope_dropped=dropped,
        injections_tracked=tracked,
    )
