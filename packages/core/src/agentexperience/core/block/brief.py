"""The `brief` entry: a run's steps, what failed, and what fixed it."""

import functools
import re
from collections.abc import Iterator

from msgspec.structs import replace

from agentexperience.core.block import borrowed
from agentexperience.core.block.entries import AUTHORED, END_AUTHORED, TEMPLATE_REFLECTOR
from agentexperience.core.block.lines import Lines, quote, word
from agentexperience.core.block.neutralize import quoted, title
from agentexperience.core.block.note import lesson_calls, note_of, stored_calls
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.block.steps import trace
from agentexperience.core.block.telling import error_line
from agentexperience.core.block.words import Everything
from agentexperience.core.record.grants import Permit
from agentexperience.core.record.note import Argument, Note, Step
from agentexperience.core.record.numbers import fixed
from agentexperience.core.record.values import ELIGIBLE, CheckResult, Record, Reflection, Verification
from agentexperience.core.record.visible import visible
from agentexperience.core.text import clip, is_blank, utf8_size

_SHORT_BYTES = 2000
"""Past this, an entry gives up everything but its failures and fixes."""
_MOST_BYTES = 4000
_FRAME_BYTES = 300
_TITLE_UNITS = 120
_REQUEST_UNITS = 320
_ERROR_UNITS = 160
_CHECKS = 4
_PROSE_UNITS = 600
_PROSE_ITEMS = 3
_SENTENCES = re.compile(r"[A-Z][a-z']*,?(?:\s++\S++){11,}+(?<=[.!?])\s*")


def entry(number: int, ranked: Ranked, policy: BlockPolicy) -> str:
    """Write one record's lesson, each line ending in LF."""
    record = ranked.record
    heading = f": {_heading(record.task_id[: 2 * _TITLE_UNITS])}" if record.trust.content else ""
    start = f"--- RECORD {number}{heading} ---\nConfidence: {standing(ranked)}\n"
    end = f"--- END RECORD {number} ---\n"
    room = min(_MOST_BYTES, policy.max_bytes - _FRAME_BYTES) - utf8_size(start + end)
    if ranked.permit is not None:
        return start + _borrowed(record, ranked.note, ranked.permit, policy, room) + end
    return start + body(record, ranked.note, policy, room) + end


def _borrowed(record: Record, note: Note | None, permit: Permit, policy: BlockPolicy, room: int) -> str:
    """Never show the request, a failure or a fix. A grant covers the prose, which only `full` shows."""
    shared, full = borrowed.shared_line(record, permit) + "\n", policy.detail == "full"
    confirmed, reflection = record.trust.content, record.payload.reflection
    if not confirmed and not full:
        return shared
    text = "" if confirmed else f"Task: {quote(record.task_id, _TITLE_UNITS)}\n"
    room -= utf8_size(shared + fenced(text))
    text += next(
        (line for line in borrowed.steps(record, note, permit, policy) if utf8_size(line) <= room), ""
    )
    # The template's prose only counts attempts and names their errors.
    if (
        full
        and reflection
        and (reflection.model_authored or not reflection.producer.startswith(TEMPLATE_REFLECTOR))
    ):
        prose = _prose(reflection, room - utf8_size(text))
        text += fenced(prose) if prose and confirmed and reflection.model_authored else prose
    return shared + (text if confirmed else fenced(text))


def body(record: Record, note: Note | None, policy: BlockPolicy, room: int = _MOST_BYTES) -> str:
    """Write the lines that are the lesson itself, in `room` bytes if they can be."""
    if not record.trust.content:
        return _unconfirmed(record, policy, room) if policy.detail == "full" else ""
    text = _fitting(record, note, policy, room)
    reflection = record.payload.reflection
    if policy.detail == "full" and reflection is not None and reflection.model_authored:
        prose = _prose(reflection, room - utf8_size(text))
        text += prose and fenced(prose)
    return text


def _fitting(record: Record, note: Note | None, policy: BlockPolicy, room: int) -> str:
    for text, limit in _bodies(record, note or note_of(record, policy), policy):
        if utf8_size(text) <= min(limit, room):
            break
    return text


def fenced(lines: str) -> str:
    return f"{AUTHORED}\n{lines}{END_AUTHORED}\n"


def _unconfirmed(record: Record, policy: BlockPolicy, room: int) -> str:
    """Fence every word of the record, since none is known to be the host's."""
    text = f"Task: {quote(record.task_id, _TITLE_UNITS)}\n"
    text += _fitting(record, None, policy, room - utf8_size(fenced(text)))
    reflection = record.payload.reflection
    if reflection is not None and reflection.model_authored:
        text += _prose(reflection, room - utf8_size(text))
    return fenced(text)


def _prose(reflection: Reflection, room: int) -> str:
    """Quote as much of a model's prose as fits in `room` with its fence, each text on one line."""
    texts = [
        ("Lesson", reflection.lesson),
        ("Reuse guidance", reflection.reuse_guidance or ""),
        *(("Precondition", item) for item in reflection.preconditions[:_PROSE_ITEMS]),
        *(("Warning", item) for item in reflection.warnings[:_PROSE_ITEMS]),
    ]
    lines = [f"{label}: {quoted(text, _PROSE_UNITS)}\n" for label, text in texts if not is_blank(text)]
    while lines and utf8_size(fenced("".join(lines))) > room:
        lines.pop()
    return "".join(lines)


@functools.lru_cache(maxsize=1024)
def _heading(task_id: str) -> str:
    return title(visible(clip(task_id, _TITLE_UNITS)))


def standing(ranked: Ranked) -> str:
    record = ranked.record
    outcome = record.payload.outcome
    verified = outcome.status == Verification.VERIFIED
    checks = list(
        dict.fromkeys(
            word(item.check_id)
            for item in outcome.evidence
            if item.result == CheckResult.PASS or not verified
        )
    )
    parts = [fixed(record.confidence, 2)]
    if checks and record.trust.results:
        parts.append(f"checked by {', '.join(checks[:_CHECKS])}{', …' if len(checks) > _CHECKS else ''}")
    if not record.trust.content:
        parts.append("not confirmed by a signature")
    elif verified and ranked.permit is not None:  # The owner's other runs are not part of the grant.
        parts.append("verified")
    elif verified:
        runs = "run" if ranked.total_runs == 1 else "runs"
        parts.append(f"{ranked.verified_runs} of {ranked.total_runs} {runs} with these steps verified")
    else:
        parts.append("not verified")
    if record.status not in ELIGIBLE:
        parts.append(record.status)
    return " · ".join(parts)


def _bodies(record: Record, note: Note, policy: BlockPolicy) -> Iterator[tuple[str, int]]:
    """Yield ever shorter bodies, each with the most bytes at which it is still the one to show."""
    if policy.detail == "full":
        lines = full_lines(record, note, policy)
        request = record.payload.task_summary
        opening = f"Request: {quote(request, _REQUEST_UNITS)}\n" if request else ""
        episodes = "".join(lines.episodes())
        yield opening + lines.steps() + episodes, _SHORT_BYTES
        yield opening + lines.steps(arguments=False) + episodes, _MOST_BYTES
        yield lines.steps(arguments=False, limit=3) + episodes, _MOST_BYTES
    lines = _safe_lines(record, note, policy)
    fixes = lines.episodes()
    episodes = "".join(fixes)
    yield lines.steps() + episodes, _SHORT_BYTES
    yield lines.steps(arguments=False) + episodes, _SHORT_BYTES
    steps = lines.steps(arguments=False, limit=3)
    yield steps + episodes, _MOST_BYTES
    # Only failures and fixes are left. An entry that the host's own limit cannot hold is omitted whole, by
    # the block; one past ours keeps the fixes nearest to the verdict, and says so.
    size = utf8_size(steps + episodes)
    cut = 0
    while size > _MOST_BYTES - 2 * _FRAME_BYTES and cut < len(fixes):
        size -= utf8_size(fixes[cut])
        cut += 1
    if cut:
        yield f"{steps}({cut} earlier of {len(fixes)} fixes did not fit)\n{''.join(fixes[cut:])}", _MOST_BYTES


def gist(record: Record, note: Note | None, policy: BlockPolicy) -> tuple[str, tuple[str, ...]]:
    """Return the run's tools and its fixes as this layout words them, for a listing in any layout."""
    if not record.trust.content:
        return "", ()
    note = note or note_of(record, policy)
    lines = (full_lines if policy.detail == "full" else _safe_lines)(record, note, policy)
    return lines.tools(arguments=False), lines.remedies()


def _safe_lines(record: Record, note: Note, policy: BlockPolicy) -> Lines:
    unnamed = policy.ignore_tools and any(step.tool is None for step in note.steps)
    calls = stored_calls(record) if unnamed or policy.keep_arguments else ()
    return Lines(note.steps, note.fixes, policy, calls)


def full_lines(record: Record, note: Note, policy: BlockPolicy) -> Lines:
    calls = lesson_calls(record, stored_calls(record))
    steps, fixes = trace(calls, Everything(), record.payload.task_summary)
    known = (*note.steps, *[Step()] * (len(steps) - len(note.steps)))
    errors = {
        position: quote(line, _ERROR_UNITS)
        for position, call in enumerate(calls)
        if call.error and (line := error_line(call, known[position].error_class))
    }
    return Lines(
        [_full_step(*pair) for pair in zip(steps, known, strict=False)], fixes, policy, calls, errors
    )


def _full_step(step: Step, safe: Step) -> Step:
    """Keep the class and the values that the note has, and of the rest only top-level scalars but prose."""
    closed = {argument.name for argument in safe.arguments}
    arguments = tuple(
        argument
        for argument in step.arguments
        if argument.name in closed
        or not (argument.is_list or "." in (argument.name or "") or _is_prose(argument))
    )
    return replace(step, arguments=arguments, error_class=safe.error_class)


def _is_prose(argument: Argument) -> bool:
    # A step has room for a few words from each end: enough for a command or a path, but not for a thought.
    return any(isinstance(value, str) and _SENTENCES.fullmatch(value) for value in argument.values)
