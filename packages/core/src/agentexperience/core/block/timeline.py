"""A record's calls in order, with its failures and fixes marked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from agentexperience.core.block.note import stored_calls
from agentexperience.core.block.words import Undeclared
from agentexperience.core.record.error_class import safe_class
from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import Record


class Mark(NamedTuple):
    """What the host's own words say of a call."""

    tool: str | None
    failed: bool
    error_class: str | None
    fixed_by: int | None


class TimelineCall(msgspec.Struct, frozen=True, kw_only=True):
    """One call. `tool`, `arguments`, `result` and `error` are as stored: whoever shows them escapes them."""

    number: int
    """From 1."""
    tool: str
    safe_tool: str | None
    """The name, if a `safe` lesson may show it."""
    arguments: dict[str, Any]
    result: str | None
    error: str | None
    started_at: Instant | None
    duration: Duration | None
    failed: bool
    error_class: str | None
    fixed_by: int | None
    """The number of the call at which this failure's tool worked again."""
    fixes: tuple[int, ...]
    """The numbers of the failed calls that this one made good."""
    part_of_fix: bool
    """Whether a fix names this call: its success, or a call that led to it."""


def marks(record: Record, note: Note) -> Sequence[Mark]:
    """Mark every call, also those after the verifying one, of which a note says nothing."""
    fixed_by = {
        failure[-1].position: fix.calls[-1].position + 1
        for fix in note.fixes
        if fix.calls
        for failure in fix.failures
    }
    found = [
        Mark(step.tool, step.failed, step.error_class, fixed_by.get(at)) for at, step in enumerate(note.steps)
    ]
    if sum(len(attempt.tool_calls) for attempt in record.payload.attempts) > len(found):
        calls, words = stored_calls(record), Undeclared((), None)
        known = {call.tool: step.tool for call, step in zip(calls, note.steps, strict=False)}
        for call in calls[len(found) :]:
            tool = known.get(call.tool, words.tool(call.tool))
            found.append(Mark(tool, call.error is not None, safe_class(call.error or ""), None))
    return found


def timeline(record: Record, note: Note) -> tuple[TimelineCall, ...]:
    marked = marks(record, note)
    in_fixes = {mention.position + 1 for fix in note.fixes for mention in fix.calls}
    fixes: dict[int | None, list[int]] = {}
    for number, mark in enumerate(marked, 1):
        fixes.setdefault(mark.fixed_by, []).append(number)
    return tuple(
        TimelineCall(
            number=number,
            tool=call.tool,
            safe_tool=mark.tool,
            arguments=dict(call.arguments),
            result=call.result,
            error=call.error,
            started_at=call.started_at,
            duration=call.duration,
            failed=mark.failed,
            error_class=mark.error_class,
            fixed_by=mark.fixed_by,
            fixes=tuple(fixes.get(number, ())),
            part_of_fix=number in in_fixes,
        )
        for number, (call, mark) in enumerate(zip(stored_calls(record), marked, strict=False), 1)
    )
