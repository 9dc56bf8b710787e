"""The `Tried:` lines of the contract's layouts, built from a record's attempts."""

import re
from collections.abc import Mapping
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

_INDEX = re.compile("0|[1-9][0-9]{0,8}")
_SEQUENCE = attrgetter("sequence_number")


def tried(record: Record, policy: BlockPolicy) -> list[str]:
    """Return the lines that tell what a run tried, and which attempt worked."""
    attempts = sorted(record.payload.attempts, key=_SEQUENCE)
    ambiguous = len(set(map(_SEQUENCE, attempts))) < len(attempts)
    if not attempts or ambiguous or record.status == Status.QUARANTINED:
        return []
    last = attempts[-1]
    worked = record.payload.outcome.status == Verification.VERIFIED and last.error is None
    lines = ["Tried:"]
    if (omitted := len(attempts) - _ATTEMPTS) > 0:
        lines.append(f"  - {omitted} earlier attempt{'s' if omitted > 1 else ''} omitted")
    for attempt in attempts[-_ATTEMPTS:]:
        calls = _calls(attempt, policy, worked=worked and attempt is last and record.trust.excerpts)
        lines.append(f"  - attempt {attempt.sequence_number}: {calls} → {_ending(attempt.error, policy)}")
    if worked:
        lines.append(f"Worked: attempt {last.sequence_number} (the final attempt)")
    return lines


def argument(arguments: Mapping[str, object], key: str) -> str | None:
    """Write the value under a name or, failing that, a dotted path. None if there is no such value."""
    if key in arguments:
        return _value(arguments[key])
    found: object = arguments
    for step in key.split("."):
        if step and isinstance(found, Mapping) and step in found:
            found = found[step]
        elif isinstance(found, list | tuple) and _INDEX.fullmatch(step) and int(step) < len(found):
            found = found[int(step)]
        else:
            return None
    return _value(found)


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


def _calls(attempt: Attempt, policy: BlockPolicy, *, worked: bool) -> str:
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
        written.append(f"{name(call.tool_name)}{arguments} {_marker(call, policy, worked=worked)}")
    if len(attempt.tool_calls) > _CALLS:
        written.append("(the rest of the sequence is not shown)")
    line = ", ".join(written)
    if room < 0:
        line += " (some allowlisted argument values are not shown: the line's argument limit was reached)"
    return line


def _marker(call: ToolCall, policy: BlockPolicy, *, worked: bool) -> str:
    if call.error is not None:
        if policy.failure_detail == "none":
            return "[failed]"
        return f"[failed: {first_token(error_class(call.error))}]"
    if worked and call.recipe_excerpt and call.tool_name in policy.recipe_excerpts:
        excerpt = quoted(call.recipe_excerpt, _RECIPE_UNITS)
        if excerpt != '""':
            return f"[returned: {excerpt}]"
    return "[returned]"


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
