"""Which of a run's words a lesson may show."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from agentexperience.core.capture.catch_all import split
from agentexperience.core.record.note import Kind
from agentexperience.core.record.runs import Call
from agentexperience.core.record.tools import Scalar, ToolSpec

type Path = tuple[str, ...]

_LONGEST_TOOL = 64
_PLAIN_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")
_PLAIN_ARGUMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,31}")


class Field(NamedTuple):
    """What a call holds at one path. Lists are seen through, so there can be several scalars."""

    kind: Kind
    values: list[Scalar]
    is_list: bool

    def same_as(self, other: Field) -> bool:
        return self == other and all(map(_equal, self.values, other.values, strict=True))


def _equal(left: Scalar, right: Scalar) -> bool:
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def _kind(value: object) -> Kind:
    if isinstance(value, str):
        return "text"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list"
    return "null" if value is None else "a number"


def fields(arguments: Mapping[str, Any]) -> dict[Path, Field]:
    """Flatten a call's arguments, each parent before its members."""
    found: dict[Path, Field] = {}
    pending: list[tuple[Path, Any, bool]] = [((key,), value, False) for key, value in arguments.items()]
    for path, value, in_list in pending:
        kind = _kind(value)
        if (field := found.get(path)) is None:
            field = found[path] = Field(kind, [], in_list or kind == "a list")
        if kind == "an object":
            pending.extend(((*path, key), member, in_list) for key, member in value.items())
        elif kind == "a list":
            pending.extend((path, item, True) for item in value)
        else:
            field.values.append(value)
    return found


class Words(Protocol):
    def tool(self, tool: str) -> str | None:
        """Return the tool's name, if it may be shown."""

    def knows(self, tool: str) -> bool:
        """Tell whether any of the tool's arguments may be named outside a fix."""

    def name(self, tool: str, path: Path, *, in_fix: bool) -> Path:
        """Return the longest start of `path` that may be shown, which can be empty."""

    def values(self, tool: str, path: Path, values: Sequence[Scalar]) -> tuple[Scalar, ...]:
        """Return the values if every one may be shown, else none."""


class Declared:
    """The words in the host's tool declarations."""

    def __init__(self, tools: Mapping[str, ToolSpec]) -> None:
        self._tools = tools

    def tool(self, tool: str) -> str | None:
        return tool if tool in self._tools else None

    def knows(self, tool: str) -> bool:
        return tool in self._tools

    def name(self, tool: str, path: Path, *, in_fix: bool) -> Path:
        if (spec := self._tools.get(tool)) is None:
            return ()
        while path and ".".join(path) not in spec.arguments:
            path = path[:-1]
        return path

    def values(self, tool: str, path: Path, values: Sequence[Scalar]) -> tuple[Scalar, ...]:
        closed = self._tools[tool].arguments[".".join(path)]
        allowed = all(
            isinstance(value, bool) or any(_equal(value, member) for member in closed) for value in values
        )
        return tuple(values) if allowed else ()


class Undeclared:
    """The words that can be taken for the host's when it declared nothing."""

    def __init__(self, calls: Sequence[Call], request: str | None) -> None:
        self._accepted = {(call.tool, key) for call in calls if call.error is None for key in call.arguments}
        self._request = (request or "").casefold()

    def tool(self, tool: str) -> str | None:
        return tool if len(tool) <= _LONGEST_TOOL and _PLAIN_TOOL.fullmatch(split(tool)[0]) else None

    def knows(self, tool: str) -> bool:
        return False

    def name(self, tool: str, path: Path, *, in_fix: bool) -> Path:
        # Members of an object are often data, such as a map keyed by customer, so they are never named.
        key = path[0]
        allowed = (
            in_fix
            and (tool, key) in self._accepted
            and self.tool(tool)
            and _PLAIN_ARGUMENT.fullmatch(key)
            and key.lower() not in self._request
        )
        return (key,) if allowed else ()

    def values(self, tool: str, path: Path, values: Sequence[Scalar]) -> tuple[Scalar, ...]:
        return tuple(values) if all(isinstance(value, bool) for value in values) else ()


class Everything:
    """Every word, for `full` lessons."""

    def tool(self, tool: str) -> str | None:
        return tool

    def knows(self, tool: str) -> bool:
        return True

    def name(self, tool: str, path: Path, *, in_fix: bool) -> Path:
        return path

    def values(self, tool: str, path: Path, values: Sequence[Scalar]) -> tuple[Scalar, ...]:
        return tuple(values)
