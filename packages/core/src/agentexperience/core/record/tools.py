"""What the host declared about a tool."""

from typing import TypeAlias

import msgspec

Scalar: TypeAlias = str | int | float | bool | None


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool's name, its argument names and their closed sets: the words that `safe` lessons may show."""

    name: str
    arguments: dict[str, tuple[Scalar, ...]] = {}
    """Each declared argument, a nested one by its dotted path, with its allowed values; none if open."""
