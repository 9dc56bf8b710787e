"""Copying any Python value into plain JSON data, without changing it or running through it."""

import dataclasses
import json
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, time
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any

import msgspec

LEFT_OUT = "[…]"

_DEEPEST = 40
_MOST_ITEMS = 50_000
_MOST_VALUES = 200_000
_OUTCOME_ATTRIBUTES = (
    *("returncode", "return_code", "exit_code", "status_code"),
    *("ok", "success", "error", "is_error", "isError", "stdout", "stderr"),
)
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Copier:
    """Makes one bounded copy, and notes what it could not take."""

    __slots__ = ("_budget", "_parents", "changes", "secrets")

    def __init__(self) -> None:
        self.changes: list[str] = []
        self.secrets: list[object] = []
        """What was found inside wrappers such as pydantic's `SecretStr`."""
        self._budget = _MOST_VALUES
        self._parents: list[int] = []

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            self._budget -= 1 + len(value) // 256
            return value
        self._budget -= 1
        if value is None or kind is bool or kind is float:
            return value
        if kind is int:
            # Python refuses to print much longer integers.
            return value if value.bit_length() < 2048 else self._leave_out("a huge number")
        parents = self._parents
        if id(value) in parents:
            return self._leave_out("a value that holds itself")
        if len(parents) >= _DEEPEST:
            return self._leave_out("a deeply nested value")
        parents.append(id(value))
        try:
            if kind is dict:
                return self._members(value)
            return self._items(value) if kind is list else self.copy(self._simpler(value))
        except Exception:
            return self._leave_out("a value that could not be read")
        finally:
            parents.pop()

    def _leave_out(self, what: str) -> str:
        self.changes.append(f"{what} was left out")
        return LEFT_OUT

    def _members(self, value: dict[Any, Any]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in value.items():
            # A short member, such as the exit code after a huge output, is worth keeping at no real cost.
            if self._budget < 0 and (len(members) > 100 or self._budget < -_MOST_VALUES):
                self._leave_out("part of a huge value")
                break
            members[key if type(key) is str else dump(self.copy(key))] = self.copy(item)
        return members

    def _items(self, value: list[Any]) -> list[Any]:
        if len(value) > _MOST_ITEMS:
            half = _MOST_ITEMS // 2
            value = [*value[:half], self._leave_out("part of a huge value"), *value[-half:]]
        items = []
        for item in value:
            if self._budget < 0:
                items.append(self._leave_out("part of a huge value"))
                break
            items.append(self.copy(item))
        return items

    def _simpler(self, value: Any) -> Any:
        """Take one step from an object towards plain data."""
        kind: Any = type(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, int):
            return int.__int__(value)
        if isinstance(value, float):
            return float.__float__(value)
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value).decode(errors="replace")
        if isinstance(value, Mapping):
            return dict(islice(value.items(), _MOST_VALUES))
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return dict(zip(kind._fields, value, strict=False))
        if isinstance(value, list | tuple | deque):
            return list(value)
        if isinstance(value, Set):
            return sorted(islice(value, _MOST_VALUES), key=str)
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, BaseException):
            return {"error": kind.__name__}
        if isinstance(value, Iterator) or hasattr(kind, "__anext__") or hasattr(kind, "__await__"):
            return f"<{kind.__name__}>"
        if hasattr(kind, "get_secret_value"):
            self.secrets.append(self.copy(value.get_secret_value()))
            return ""
        if dataclasses.is_dataclass(kind):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.asdict(value)
        if hasattr(kind, "model_fields"):
            members = dict(value)
            return members["root"] if members.keys() == {"root"} else members
        if isinstance(value, SimpleNamespace):
            return dict(vars(value))
        # Only stored attributes are read: a property could do anything, and the rest may be a client's state.
        stored = getattr(value, "__dict__", {})
        if outcome := {name: stored[name] for name in _OUTCOME_ATTRIBUTES if name in stored}:
            return outcome
        if kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__:
            return f"<{kind.__name__}>"
        return str(value)


def dump(data: Any) -> str:
    """Write plain data as text: a string is itself, and anything else is its JSON."""
    return data if type(data) is str else _encode(data)


def text_of(value: object) -> str:
    """Return any value's text."""
    return value if type(value) is str else dump(Copier().copy(value))
