"""The message that gives a run an earlier fix for the failure it has just met."""

from collections.abc import Iterator

from msgspec.structs import replace

from agentexperience.core.block import borrowed, brief
from agentexperience.core.block.frame import END, HINT_BEGIN
from agentexperience.core.block.lines import Lines
from agentexperience.core.block.note import note_of, stored_calls
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.text import utf8_size

_OPENING = f"{HINT_BEGIN}\nAn earlier verified run hit this same failure and then fixed it:\n"
_BORROWED = f"{HINT_BEGIN}\nA verified run that another scope shares took these steps:\n"


def render_hint(ranked: Ranked, signature: str, policy: BlockPolicy, max_bytes: int) -> str:
    """Write the record's fix for one failure, or nothing if it has none that fits."""
    opening = _OPENING if ranked.permit is None else _BORROWED
    for episode in _episodes(ranked, signature, policy):
        told = episode if ranked.record.trust.content else brief.fenced(episode)
        text = f"{opening}{told}Confidence: {brief.standing(ranked)}\n{END}\n"
        if episode and utf8_size(text) <= max_bytes:
            return text
    return ""


def _episodes(ranked: Ranked, signature: str, policy: BlockPolicy) -> Iterator[str]:
    """Yield ever shorter ways to tell the fix."""
    record = ranked.record
    note = ranked.note or note_of(record, policy)
    positions = [position for position, each in note.fixed if each == signature]
    if ranked.permit is not None:  # No grant shows a failure.
        yield from borrowed.steps(record, note, ranked.permit, policy) if positions else ()
        return
    readings = [brief.full_lines(record, note, policy)] if policy.detail == "full" else []
    readings.append(Lines(note.steps, note.fixes, policy, stored_calls(record)))
    for lines in readings:
        lines.fixes = [
            replace(fix, failures=(failure,))
            for fix in lines.fixes
            for failure in fix.failures
            if fix.calls and failure[-1].position in positions
        ][-1:]
        yield "".join(lines.episodes())
