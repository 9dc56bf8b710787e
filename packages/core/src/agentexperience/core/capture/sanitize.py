"""The contract's sanitization, which fails closed: what breaks a limit is refused, never repaired."""

from collections.abc import Mapping
from functools import cached_property
from math import isfinite
from typing import Any

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.text import length

SECRET_NAMES = frozenset(
    {"password", "secret", "token", "apiKey", "api_key", "authorization", "connectionString"}
)

_ROUNDS_TO_INFINITY = 2**1024 - 2**970
_OMITTED = object()


def _upper(name: str) -> str:
    """Upper-case one character for one, never turning another script's letter into an ASCII one."""
    if name.isascii():
        return name.upper()
    return "".join(
        upper if len(upper := letter.upper()) == 1 and upper.isascii() == letter.isascii() else letter
        for letter in name
    )


class SanitizationPolicy(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """Which arguments are stored. Names apply at every depth, and lengths are in UTF-16 units."""

    allowed: frozenset[str] | None = None
    """The exact names to keep. None keeps every name; the contract's default is the empty set."""
    secrets: frozenset[str] = SECRET_NAMES
    """Whole names, in any case, whose value is stored as empty text."""
    max_members: int = 50
    max_depth: int = 4
    max_name: int = 100
    max_text: int = 1_000_000

    def __post_init__(self) -> None:
        # A bare string would be read letter by letter, and so protect nothing.
        if isinstance(self.allowed, str) or isinstance(self.secrets, str):
            raise UsageError("allowed and secrets are sets of names, not one name")
        if min(self.max_members, self.max_depth, self.max_name, self.max_text) < 1:
            raise UsageError("each sanitization limit must be at least 1")

    @cached_property
    def _upper_secrets(self) -> frozenset[str]:
        return frozenset(map(_upper, self.secrets))


class Rejection(msgspec.Struct, frozen=True):
    """Why arguments were refused. It holds no name and no value."""

    reason: str


class _Refused(Exception):
    pass


def exceeds(text: str, units: int) -> bool:
    """Tell whether `text` is longer than `units`, without measuring text that cannot be."""
    return len(text) * 2 > units and (len(text) > units or length(text) > units)


def sanitize_arguments(
    arguments: Mapping[str, Any], policy: SanitizationPolicy
) -> dict[str, Any] | Rejection:
    """Return a copy of a call's arguments as they may be stored, or why they may not."""
    try:
        return _members(arguments, policy, 1)
    except _Refused as refusal:
        return Rejection(str(refusal))


def _members(members: Mapping[Any, Any], policy: SanitizationPolicy, depth: int) -> dict[str, Any]:
    if len(members) > policy.max_members:
        raise _Refused(f"an object has more than {policy.max_members} members")
    allowed, secrets = policy.allowed, policy._upper_secrets
    kept: dict[str, Any] = {}
    for name, value in members.items():
        if type(name) is not str:
            if not isinstance(name, str):
                continue
            name = str.__str__(name)
        if "." in name or "[" in name or "]" in name or exceeds(name, policy.max_name):
            raise _Refused(f"a name holds '.', '[' or ']', or is longer than {policy.max_name}")
        if isinstance(value, str) and exceeds(value, policy.max_text):
            raise _Refused(f"a text is longer than {policy.max_text}")
        if _upper(name) in secrets:
            kept[name] = ""
        elif allowed is not None and name not in allowed:
            continue
        elif type(value) is str or (value := _value(value, policy, depth)) is not _OMITTED:
            kept[name] = value
    return kept


def _value(value: object, policy: SanitizationPolicy, depth: int) -> object:
    """Return a kept value in plain JSON types, since the codec cannot write their subclasses."""
    if value is None or type(value) is bool:
        return value
    if isinstance(value, str):
        if exceeds(value, policy.max_text):
            raise _Refused(f"a text is longer than {policy.max_text}")
        return str.__str__(value)
    if isinstance(value, int):
        if abs(value) >= _ROUNDS_TO_INFINITY:
            raise _Refused("a number is too large for a double")
        return int(value)
    if isinstance(value, float):
        if not isfinite(value):
            raise _Refused("a number is not finite")
        return float(value)
    if not isinstance(value, (dict, list, tuple, Mapping)):
        return _OMITTED
    if depth >= policy.max_depth:
        raise _Refused(f"values are nested more than {policy.max_depth} deep")
    if not isinstance(value, (list, tuple)):
        return _members(value, policy, depth + 1)
    if len(value) > policy.max_members:
        raise _Refused(f"an array has more than {policy.max_members} items")
    return [kept for item in value if (kept := _value(item, policy, depth + 1)) is not _OMITTED]
