"""Tool declarations in OpenAI, Anthropic or MCP form."""

import json
from functools import lru_cache
from typing import IO

from agentexperience.core.capture.schemas import from_json_schema
from agentexperience.core.errors import FormatError
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.transcripts.entries import read_entries
from agentexperience.core.transcripts.fields import find, lowered, unpacked

_LISTS = ("tools", "functions", "result.tools")
_SCHEMAS = ("parameters", "input_schema", "inputschema")


def _spec(declaration: object) -> ToolSpec | None:
    if isinstance(declaration, str) and declaration.strip():
        return ToolSpec(declaration)
    if not isinstance(declaration, dict):
        raise FormatError("a tool is not an object")
    tool = lowered(declaration)
    kind = str(tool.get("type", "function")).strip().lower()
    if isinstance(inner := tool.get("function") or tool.get(kind), dict):
        tool = lowered(inner)
    name = tool.get("name")
    if name is None and kind not in ("function", "object"):
        return None  # A provider's built-in tool, such as {"type": "web_search"}.
    if not isinstance(name, str) or not name.strip():
        raise FormatError("a tool has no name: expected an OpenAI, Anthropic or MCP tool schema")
    schema = unpacked(next(filter(None, map(tool.get, _SCHEMAS)), {}))
    if not isinstance(schema, dict):
        raise FormatError("a tool's parameters are not a JSON Schema object")
    return from_json_schema(name, schema)


def tool_specs(value: object) -> tuple[ToolSpec, ...]:
    """Read one declaration, a list of them, or an object that holds the list, as MCP's `tools/list` does."""
    value = next((held for path in _LISTS if isinstance(held := find(value, path), list)), value)
    specs = map(_spec, value if isinstance(value, list) else (value,))
    return tuple(spec for spec in specs if spec is not None)


@lru_cache(maxsize=8)
def _from_text(declarations: str) -> tuple[ToolSpec, ...]:
    return tool_specs(json.loads(declarations))


def own_tools(entry: object) -> tuple[ToolSpec, ...]:
    """Read the tools that an entry declares. Most entries of a log repeat the same ones."""
    declared = unpacked(find(entry, "tools") or find(entry, "functions"))
    if not declared or not isinstance(declared, (list, dict)):
        return ()
    try:
        return _from_text(json.dumps(declared))
    except FormatError as error:
        raise FormatError(f"in its tools field, {error}") from None


def read_tools(stream: IO[bytes]) -> tuple[ToolSpec, ...]:
    """Read a file of tool declarations. One fault refuses the file."""
    specs: list[ToolSpec] = []
    for entry in read_entries(stream):
        try:
            if entry.fault is not None:
                raise FormatError(entry.fault)
            specs += tool_specs(entry.value)
        except FormatError as error:
            raise FormatError(f"entry {entry.number} (line {entry.line}): {error}") from None
    if not specs:
        raise FormatError("it declares no tools")
    return tuple(specs)
