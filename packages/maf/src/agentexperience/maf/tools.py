"""The tools that an agent has, as core describes them."""

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import (
    AgentContext,
    FunctionTool,
    MCPStdioTool,
    MCPStreamableHTTPTool,
    MCPWebsocketTool,
    SessionContext,
)

from agentexperience.core.capture.schemas import from_json_schema
from agentexperience.core.record.tools import ToolSpec
from agentexperience.maf.blocks import SOURCE

_SPECS: WeakKeyDictionary[FunctionTool, ToolSpec] = WeakKeyDictionary()
_HOSTED = ("web_search", "file_search", "code_interpreter", "shell")
"""Hosted tools whose calls carry the name of their type."""


def spec_of(tool: FunctionTool) -> ToolSpec:
    spec = _SPECS.get(tool)
    if spec is None:
        spec = _SPECS[tool] = from_json_schema(tool.name, tool.parameters())
    return spec


def whole_set(invoked: AgentContext, prepared: SessionContext) -> list[ToolSpec] | None:
    """Return every tool of an invocation, or None if some cannot be named before its first request."""
    agent: Any = invoked.agent
    if agent.context_providers[-1].source_id != SOURCE:  # A later provider may add more.
        return None
    per_run = (invoked.options or {}).get("tools") if invoked.tools is None else invoked.tools
    return _specs([agent.default_options.get("tools"), agent.mcp_tools, per_run, prepared.tools])


def _specs(tools: Iterable[object]) -> list[ToolSpec] | None:
    specs: list[ToolSpec] = []
    for tool in tools:
        found = _named(tool)
        if found is None:
            return None
        specs += found
    return specs


def _named(tool: object) -> list[ToolSpec] | None:
    match tool:
        case None:
            return []
        case FunctionTool():
            return [spec_of(tool)]
        case list() | tuple():
            return _specs(tool)
        case MCPStdioTool() | MCPStreamableHTTPTool() | MCPWebsocketTool():
            listed = tool.is_connected and not tool.use_progressive_disclosure
            return _specs(tool.functions) if listed else None
        case {"type": "mcp", "allowed_tools": [*names]} if names:
            return [ToolSpec(name) for name in names]
        case Mapping():
            return [ToolSpec(tool["type"])] if tool.get("type") in _HOSTED else None
    # A plain function, whose schema is read when it is called.
    name = getattr(tool, "__name__", None)
    return [ToolSpec(name)] if callable(tool) and name else None
