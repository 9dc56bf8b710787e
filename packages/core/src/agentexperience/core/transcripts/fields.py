"""Finding an entry's fields, and reading its verdict."""

import json
import re
from typing import Any

from agentexperience.core.errors import FormatError

_PASSED = frozenset(
    {"true", "yes", "y", "pass", "passed", "success", "succeeded", "successful", "verified", "ok"}
)
_FAILED = frozenset({"false", "no", "n", "fail", "failed", "failure", "unsuccessful"})
_ABSENT = frozenset({"", "null", "none"})
_ZERO_OR_ONE = re.compile(r"([01])(?:\.0+)?")


def _name(holder: dict[str, Any], wanted: str) -> str | None:
    if wanted in holder:
        return wanted
    folded = wanted.casefold()
    names = [name for name in holder if name.strip().casefold() == folded]
    if len(names) > 1:
        raise FormatError(f"the field {wanted!r} could be {names[0]!r} or {names[1]!r}")
    return names[0] if names else None


def find(holder: object, path: str) -> Any:
    """Follow a dotted path, or return None. A name in another letter case counts if it is the only one."""
    while True:
        step, dot, rest = path.partition(".")
        if isinstance(holder, dict):
            # A flattened export has the whole path as one name.
            if (name := _name(holder, path)) is not None:
                return holder[name]
            if not dot or (name := _name(holder, step)) is None:
                return None
            holder = holder[name]
        elif isinstance(holder, list) and step.isdecimal() and int(step) < len(holder):
            holder = holder[int(step)]
            if not dot:
                return holder
        else:
            return None
        path = rest


def lowered(holder: dict[str, Any]) -> dict[str, Any]:
    """Return an object of a known format with its field names in lower case."""
    if "".join(holder).islower():
        return holder
    result: dict[str, Any] = {}
    for name, value in holder.items():
        lower = name.lower()
        if lower not in holder and lower in result:
            raise FormatError("two of its fields differ only in letter case")
        result[lower] = holder.get(lower, value)
    return result


def unpacked(value: object) -> Any:
    """Read JSON that was stored as text, as arguments and table exports are. Anything else is unchanged."""
    if isinstance(value, str):
        try:
            return json.loads(value)
        except ValueError, RecursionError:
            pass
    return value


def verdict(value: object, field: str) -> bool | None:
    """Read whether a run passed, or None if nobody said. A value that could mean either is refused."""
    if value is None:
        return None
    if isinstance(value, (bool, int, float)) and value in (0, 1):
        return value == 1
    if isinstance(value, str):
        word = value.strip().lower()
        if word in _ABSENT:
            return None
        if word in _PASSED or word in _FAILED:
            return word in _PASSED
        if number := _ZERO_OR_ONE.fullmatch(word):
            return number[1] == "1"
    kinds: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
    kind = kinds.get(type(value), "a number")
    raise FormatError(
        f"the verdict field {field!r} holds {kind} that is neither a pass nor a failure: "
        "use true or false, or 1 or 0"
    )
