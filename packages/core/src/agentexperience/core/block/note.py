"""Writing a record's note."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from operator import attrgetter

from msgspec.structs import replace

from agentexperience.core.block.lines import Lines
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.steps import trace
from agentexperience.core.block.words import Declared, Undeclared
from agentexperience.core.capture.signature import signature
from agentexperience.core.record.error_class import safe_class
from agentexperience.core.record.note import Note
from agentexperience.core.record.runs import Call
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.values import Attempt, Record

_SEQUENCE = attrgetter("sequence_number")


def make_note(
    record: Record,
    calls: Sequence[Call],
    *,
    tools: Mapping[str, ToolSpec],
    request: str | None,
    subject: str | None,
    policy: BlockPolicy,
) -> Note:
    """Describe the record's `calls` in words that the host wrote.

    Every call is kept for whichever reader comes; `policy.ignore_tools` only decides which runs are equal.
    """
    calls = lesson_calls(record, calls)
    words = Declared({**_checked_tools(record), **tools}) if tools else Undeclared(calls, request)
    steps, fixes = trace(calls, words, request)
    # Kept arguments are a customer's data, which even a hash must not hold.
    lines = Lines(
        steps, fixes, replace(policy, keep_arguments={}) if policy.keep_arguments else policy, calls
    )
    lesson = "\0".join((record.task_id, lines.steps(limit=len(steps)), *lines.episodes()))
    return Note(
        fingerprint=sha256(lesson.encode("utf-8", "surrogatepass")).hexdigest()[:32],
        has_fix=any(fix.calls for fix in lines.fixes),
        subject=subject,
        steps=steps,
        fixes=fixes,
        fixed=tuple(
            (failure[-1].position, key)
            for fix in fixes
            for failure in fix.failures
            if fix.calls and (key := signature(calls[failure[-1].position]))
        ),
    )


def note_of(record: Record, policy: BlockPolicy) -> Note:
    """Make the note of a record that came without one, such as another library's."""
    calls = [
        call if call.error is None else replace(call, safe_class=safe_class(call.error))
        for call in stored_calls(record)
    ]
    return make_note(
        record, calls, tools={}, request=record.payload.task_summary, subject=None, policy=policy
    )


def stored_calls(record: Record) -> list[Call]:
    """Return a record's calls, in the order in which its note numbers them."""
    # What is not confirmed is fenced whole. In what is, a part that no signature covers must not be read.
    trust = record.trust
    results, errors = trust.results or not trust.content, trust.errors or not trust.content
    return [
        Call(
            tool=call.tool_name,
            arguments=call.arguments,
            result=call.result if results else None,
            error=call.error if errors else call.error and "",
            attempt=attempt.sequence_number,
            started_at=call.started_at,
            duration=call.duration,
        )
        for attempt in _attempts(record)
        for call in sorted(attempt.tool_calls, key=_SEQUENCE)
    ]


def lesson_calls(record: Record, calls: Sequence[Call]) -> list[Call]:
    """Return the calls up to the verifying one, with an attempt's own failure laid on its last call."""
    shown = list(calls[: max(_verifying(record, calls), default=len(calls) - 1) + 1])
    end = 0
    for attempt in _attempts(record)[:-1]:
        start, end = end, end + len(attempt.tool_calls)
        unexplained = attempt.error is not None and all(call.error is None for call in shown[start:end])
        if unexplained and start < end < len(shown):
            error = (attempt.error or "") if record.trust.errors else ""
            shown[end - 1] = replace(shown[end - 1], error=error, safe_class=safe_class(error))
    return shown


def _attempts(record: Record) -> list[Attempt]:
    return sorted(record.payload.attempts, key=_SEQUENCE)


def _checked_tools(record: Record) -> dict[str, ToolSpec]:
    """Declare the names that the host wrote in `tool_succeeded`, without their arguments."""
    evidence = record.payload.outcome.evidence
    names = (each.check_id for each in evidence if each.producer == f"tool:{each.check_id}")
    return {name: ToolSpec(name) for name in names}


def _verifying(record: Record, calls: Sequence[Call]) -> Iterator[int]:
    # The call decides, not the evidence's result, so that the verdict has no part in the fingerprint.
    last = {f"tool:{call.tool}": position for position, call in enumerate(calls)}
    for evidence in record.payload.outcome.evidence if record.trust.results else ():
        position = last.get(evidence.producer) if evidence.kind == "ToolOutcome" else None
        if position is not None and calls[position].error is None:
            yield position
