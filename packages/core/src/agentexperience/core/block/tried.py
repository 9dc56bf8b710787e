"""The `Tried:` lines of the contract's layouts, built from a record's attempts."""

import re
from collections.abc import Iterable, Mapping
from operator import attrgetter

from agentexperience.core.block.neutralize import name, quoted, unify_line_breaks
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.record.error_class import error_class, first_token
from agentexperience.core.record.numbers import shortest
from agentexperience.core.record.values import Attempt, Record, Status, ToolCall, Verification
from agentexperience.core.text import length, trim

_ATTEMPTS = 4
_CALLS = 20
_ARGUMENT_UNITS = 512
_VALUE_UNITS = 64
_ERROR_UNITS = 120
_RECIPE_UNITS = 200

_WORKED = "Worked: attempt {} (the final attempt)"
_MISSING = object()
_INDEX = re.compile("0|[1-9][0-9]{0,8}")
_SEQUENCE = attrgetter("sequence_number")


def tried(record: Record, policy: BlockPolicy) -> list[str]:
    """Return the lines that tell what a run tried, and which attempt worked."""
    attempts, final = _in_order(record), worked(record)
    if not attempts:
        return []
    lines = ["Tried:"]
    if (omitted := len(attempts) - _ATTEMPTS) > 0:
        lines.append(f"  - {omitted} earlier attempt{'s' if omitted > 1 else ''} omitted")
    for attempt in attempts[-_ATTEMPTS:]:
        lines.append(_line(attempt, policy, excerpts=attempt is final and record.trust.excerpts))
    return [*lines, _WORKED.format(final.sequence_number)] if final else lines


def approach(record: Record, policy: BlockPolicy) -> list[str]:
    """Return the same lines for only the attempt that worked, without saying how each call ended."""
    if (final := worked(record)) is None:
        return []
    line = _line(final, policy, excerpts=record.trust.excerpts, markers=False)
    return ["Tried:", line, _WORKED.format(final.sequence_number)]


def worked(record: Record) -> Attempt | None:
    attempts = _in_order(record)
    verified = record.payload.outcome.status == Verification.VERIFIED
    return attempts[-1] if verified and attempts and attempts[-1].error is None else None


def _in_order(record: Record) -> list[Attempt]:
    attempts = sorted(record.payload.attempts, key=_SEQUENCE)
    ambiguous = len(set(map(_SEQUENCE, attempts))) < len(attempts)
    return [] if ambiguous or record.status == Status.QUARANTINED else attempts


def _line(attempt: Attempt, policy: BlockPolicy, *, excerpts: bool, markers: bool = True) -> str:
    calls = _calls(attempt, policy, excerpts=excerpts, markers=markers)
    return f"  - attempt {attempt.sequence_number}: {calls} → {_ending(attempt.error, policy)}"


def argument(arguments: Mapping[str, object], key: str) -> str | None:
    """Write the value under a name or, failing that, a dotted path. None if there is no such value."""
    found = _found(arguments, key)
    return None if found is _MISSING else _value(found)


def picked(arguments: Mapping[str, object], keys: Iterable[str]) -> dict[str, object]:
    """Return the values under these names or dotted paths, and no other."""
    return {key: found for key in keys if (found := _found(arguments, key)) is not _MISSING}


def _found(arguments: Mapping[str, object], key: str) -> object:
    if key in arguments:
        return arguments[key]
    found: object = arguments
    for step in key.split("."):
        if step and isinstance(found, Mapping) and step in found:
            found = found[step]
        elif isinstance(found, list | tuple) and _INDEX.fullmatch(step) and int(step) < len(found):
            found = found[int(step)]
        else:
            return _MISSING
    return found


def _value(value: object) -> str:
    match value:
        case str():
            return quoted(value, _VALUE_UNITS)
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case int() if -(2**63) <= value < 2**63:
            return str(value)
        case int() | float():
            return shortest(float(value))
        case _:
            return "(not shown: not a string, number or boolean)"


def _calls(attempt: Attempt, policy: BlockPolicy, *, excerpts: bool, markers: bool) -> str:
    if not attempt.tool_calls:
        return "(no tool called)"
    room = _ARGUMENT_UNITS
    written = []
    for call in sorted(attempt.tool_calls, key=_SEQUENCE)[:_CALLS]:
        pairs: list[str] = []
        for key in policy.keep_arguments.get(call.tool_name, ()):
            if room < 0 or (value := argument(call.arguments, key)) is None:
                continue
            pair = f"{key}={value}"
            room -= length(pair) + (len(", ") if pairs else 0)
            if room >= 0:
                pairs.append(pair)
        arguments = f"({', '.join(pairs)})" if pairs else ""
        marker = (excerpts and _excerpt(call, policy)) or (_marker(call, policy) if markers else "")
        written.append(f"{name(call.tool_name)}{arguments}{marker and ' '}{marker}")
    if len(attempt.tool_calls) > _CALLS:
        written.append("(the rest of the sequence is not shown)")
    line = ", ".join(written)
    if room < 0:
        line += " (some allowlisted argument values are not shown: the line's argument limit was reached)"
    return line


def _marker(call: ToolCall, policy: BlockPolicy) -> str:
    if call.error is None:
        return "[returned]"
    if policy.failure_detail == "none":
        return "[failed]"
    return f"[failed: {first_token(error_class(call.error))}]"


def _excerpt(call: ToolCall, policy: BlockPolicy) -> str:
    if call.error is not None or not call.recipe_excerpt or call.tool_name not in policy.recipe_excerpts:
        return ""
    excerpt = quoted(call.recipe_excerpt, _RECIPE_UNITS)
    return "" if excerpt == '""' else f"[returned: {excerpt}]"


def _ending(error: str | None, policy: BlockPolicy) -> str:
    if error is None:
        return "completed"
    if policy.failure_detail == "none":
        return "failed"
    ending = f"failed ({error_class(error)})"
    if policy.failure_detail == "class":
        return ending
    first_line = unify_line_breaks(trim(error)).partition("\n")[0]
    return f"{ending} {quoted(first_line, _ERROR_UNITS)}"
