"""Whether an agent has the tools to follow a lesson."""

from collections.abc import Container

from agentexperience.core.block.lines import is_ignored
from agentexperience.core.block.note import note_of, stored_calls
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.capture.catch_all import split
from agentexperience.core.record.index import Noted


def missing_tool(noted: Noted, available: Container[str], policy: BlockPolicy) -> str | None:
    """Name a tool that is not `available`, of the lesson's fixes or, if it has none, its successful steps."""
    note = noted.note or note_of(noted.record, policy)
    tools = [call.tool for call in stored_calls(noted.record)]

    def shown(positions: list[int]) -> list[str]:
        return [tools[at] for at in positions if at < len(tools) and not is_ignored(tools[at], policy)]

    fixes = [fix for fix in note.fixes if shown([fix.failures[0][-1].position])]
    needed = shown([mention.position for fix in fixes for mention in fix.calls]) or shown(
        [at for at, step in enumerate(note.steps) if not step.failed]
    )
    # A catch-all tool's calls are named like `bash:pytest`.
    return next((tool for tool in needed if tool not in available and split(tool)[0] not in available), None)
