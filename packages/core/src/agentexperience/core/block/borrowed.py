"""What a grant lets a block say of another scope's calls."""

from msgspec.structs import replace

from agentexperience.core.block import tried
from agentexperience.core.block.lines import Lines
from agentexperience.core.block.note import lesson_calls, note_of, stored_calls
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.capture.catch_all import split
from agentexperience.core.record.grants import Disclosure, Permit
from agentexperience.core.record.note import Argument, Note, Step
from agentexperience.core.record.values import Record

_SHARED = "Shared: this lesson belongs to another scope and was read through an explicit sharing grant."
_WITHHELD = " The grant withholds this lesson's attempts."


def shared_line(record: Record, permit: Permit) -> str:
    withheld = permit.disclosure is Disclosure.LESSON_ONLY and tried.worked(record) is not None
    return _SHARED + _WITHHELD if withheld else _SHARED


def attempts(record: Record, permit: Permit, policy: BlockPolicy) -> list[str]:
    """Return the `Tried:` lines of the contract's layouts."""
    if permit.disclosure is Disclosure.LESSON_ONLY:
        return []
    both = {
        tool: tuple(key for key in keys if key in _granted(permit, tool))
        for tool, keys in policy.keep_arguments.items()
    }
    excerpts = frozenset(policy.recipe_excerpts).intersection(permit.excerpts)
    return tried.approach(record, replace(policy, keep_arguments=both, recipe_excerpts=excerpts))


def steps(record: Record, note: Note | None, permit: Permit, policy: BlockPolicy) -> list[str]:
    """Return ever shorter `Steps:` lines for the calls that succeeded in the attempt that worked."""
    attempt = tried.worked(record)
    if attempt is None or permit.disclosure is Disclosure.LESSON_ONLY:
        return []
    shown, calls = [], []
    known = (note or note_of(record, policy)).steps
    for step, call in zip(known, lesson_calls(record, stored_calls(record)), strict=False):
        if call.attempt != attempt.sequence_number or call.error is not None:
            continue
        # Only what the grant names gets as far as the code that knows what this reader may see.
        keys = _granted(permit, call.tool) or _granted(permit, split(call.tool)[0])
        values = tried.picked(call.arguments, keys)
        calls.append(replace(call, arguments=values))
        closed = tuple(each for each in step.arguments if each.name in keys)
        if policy.detail == "full":
            named = {each.name for each in closed}
            scalars = (
                Argument(key, (value,))
                for key, value in values.items()
                if key not in named and isinstance(value, str | int | float)
            )
            shown.append(Step(call.tool, (*closed, *scalars)))
        else:
            shown.append(Step(step.tool, closed))
    lines = Lines(shown, (), policy, calls)
    return (
        [lines.steps(), lines.steps(arguments=False), lines.steps(arguments=False, limit=3)] if shown else []
    )


def _granted(permit: Permit, tool: str) -> tuple[str, ...]:
    return permit.arguments.get(tool, ()) if permit.disclosure is Disclosure.ARGUMENTS else ()
