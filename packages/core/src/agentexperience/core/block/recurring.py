"""Recurring failures: what each run adds to them, and the page that lists them."""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from uuid import UUID

import msgspec

from agentexperience.core.block.lines import is_ignored
from agentexperience.core.block.listing import ListOutcome
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.timeline import Mark, marks
from agentexperience.core.errors import UsageError
from agentexperience.core.record.note import CANCELLED, Note
from agentexperience.core.record.recurring import FIRST, Occurrence, Rank
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Record

_CURSOR = re.compile(r"([01])([0-7][0-9a-f]{7})([0-9a-f]{16})")


class RecurringFailure(msgspec.Struct, frozen=True, kw_only=True):
    """The stored runs in which one tool failed with one class of error."""

    tool: str | None
    """None when the name may not be shown."""
    error_class: str | None
    """None when the error has no class that is safe to show."""
    runs: int
    calls: int
    fixed_runs: int
    """The runs in which the tool worked afterwards, whatever their status."""
    fix: UUID | None
    """An eligible record that holds a fix. None when no fix is known."""
    example: UUID
    """A record in which it happened."""


class FailurePage(msgspec.Struct, frozen=True, kw_only=True):
    outcome: ListOutcome = ListOutcome.FOUND
    tracked: bool = True
    """False on a database without our own schema, where failures are not counted."""
    items: tuple[RecurringFailure, ...] = ()
    next: str | None = None
    """Pass it as `after` for the next page. None on the last one."""
    generated_at: Instant


def occurrences(record: Record, note: Note) -> tuple[Occurrence, ...]:
    failed = [
        (_key(mark.tool, mark.error_class), mark)
        for mark in marks(record, note)
        if mark.failed and mark.error_class != CANCELLED  # The caller left: the tool has nothing to fix.
    ]
    fixed = {key for key, mark in failed if mark.fixed_by is not None}
    counts = Counter(key for key, _ in failed)
    return tuple(Occurrence(key, calls, key in fixed) for key, calls in counts.items())


def named(key: str, record: Record, note: Note) -> tuple[str | None, str | None]:
    """Find the tool and the error class that a key stands for, in a record that was counted under it."""
    return next(((mark.tool, mark.error_class) for mark in _under(key, record, note)), (None, None))


def fixes(key: str, record: Record, note: Note, policy: BlockPolicy) -> bool:
    """Say whether the record's lesson shows a fix for the failure."""
    return any(
        mark.fixed_by is not None and not is_ignored(mark.tool or "", policy)
        for mark in _under(key, record, note)
    )


def cursor(rank: Rank) -> str:
    return f"{rank.solved:d}{rank.runs:08x}{rank.key}"


def rank_of(after: str | None) -> Rank:
    """Read a page's `next`. None is the start."""
    if after is None:
        return FIRST
    found = _CURSOR.fullmatch(after.strip().lower()) if isinstance(after, str) else None
    if found is None:
        raise UsageError("after must be the cursor that an earlier page gave as its next")
    return Rank(found[1] == "1", int(found[2], 16), found[3])


def _under(key: str, record: Record, note: Note) -> Iterator[Mark]:
    for mark in marks(record, note):
        if mark.failed and _key(mark.tool, mark.error_class) == key:
            yield mark
        elif mark.failed and _key(mark.tool, None) == key:
            # PostgreSQL counts another library's record by tool alone.
            yield mark._replace(error_class=None)


def _key(tool: str | None, error_class: str | None) -> str:
    return sha256(f"{tool or ''}\n{error_class or ''}".encode("utf-8", "surrogatepass")).hexdigest()[:16]
