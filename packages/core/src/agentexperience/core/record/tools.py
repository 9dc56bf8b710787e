"""What the host declared about a tool."""

from unicodedata import category

import msgspec

from agentexperience.core.text import WHITESPACE

LONGEST_ARGUMENT = 64
_NOT_IN_AN_ARGUMENT = WHITESPACE + '=(),"\\'

type Scalar = str | int | float | bool | None


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool's name, its argument names and their closed sets: the words that `safe` lessons may show."""

    name: str
    arguments: dict[str, tuple[Scalar, ...]] = {}
    """Each declared argument, a nested one by its dotted path, with its allowed values; none if open."""


def is_showable_argument(name: str) -> bool:
    """Whether a block can write `name=value` with no doubt about where the name ends."""
    return 1 <= len(name) <= LONGEST_ARGUMENT and not any(
        c in _NOT_IN_AN_ARGUMENT or c > "\uffff" or category(c) in ("Cc", "Cf", "Cs") for c in name
    )
