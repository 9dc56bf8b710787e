"""How a block is laid out, and how much it may show."""

from collections.abc import Collection
from typing import Literal
from unicodedata import category

import msgspec

from agentexperience.core.errors import UsageError, require_choice
from agentexperience.core.record.tools import LONGEST_ARGUMENT, is_showable_argument
from agentexperience.core.text import is_blank, length

type Layout = Literal["brief", "compact", "verbose"]
type Detail = Literal["safe", "full"]
type FailureDetail = Literal["class", "excerpt", "none"]

_LONGEST_TOOL = 256


class BlockPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """What the block shows. `compact` and `verbose` are the contract's layouts, byte for byte."""

    layout: Layout = "brief"
    detail: Detail = "safe"
    """What one run may show to another in `brief`. In every layout, only `full` shows a model's prose."""
    failure_detail: FailureDetail = "class"
    """How much of an error `compact` and `verbose` show."""
    max_records: int = 3
    max_bytes: int = 16384
    """The whole block's limit, in UTF-8."""
    keep_arguments: dict[str, tuple[str, ...]] = {}
    """By tool, the arguments whose values are shown in every layout; a nested one by its dotted path."""
    ignore_tools: frozenset[str] = frozenset()
    """Tools that `brief` leaves out."""
    recipe_excerpts: frozenset[str] = frozenset()
    """Tools whose stored excerpt `compact` and `verbose` show on the attempt that worked."""

    def __post_init__(self) -> None:
        require_choice("layout", self.layout, Layout)
        require_choice("detail", self.detail, Detail)
        require_choice("failure_detail", self.failure_detail, FailureDetail)
        for setting in ("max_records", "max_bytes"):
            limit = getattr(self, setting)
            if type(limit) is not int or limit < 1:
                raise UsageError(f"{setting} must be a whole number, at least 1")
        _require_names("ignore_tools", self.ignore_tools)
        _require_names("recipe_excerpts", self.recipe_excerpts)
        if any(length(tool) > _LONGEST_TOOL or "Cc" in map(category, tool) for tool in self.recipe_excerpts):
            raise UsageError(
                f"a tool in recipe_excerpts has at most {_LONGEST_TOOL} characters, and no control character"
            )
        if not isinstance(self.keep_arguments, dict):
            raise UsageError('keep_arguments must map tools to argument names, like {"edit": ["path"]}')
        _require_names("keep_arguments", self.keep_arguments)
        for tool, keys in self.keep_arguments.items():
            _require_names(f"keep_arguments[{tool!r}]", keys)
            for key in keys:
                if not is_showable_argument(key):
                    raise UsageError(
                        f"keep_arguments[{tool!r}] cannot show {key!r}: a name has at most "
                        f"{LONGEST_ARGUMENT} characters, with no space, invisible character, emoji "
                        'or any of =(),"\\'
                    )


def _require_names(setting: str, names: object) -> None:
    # A bare string is a collection too, and would be read as its letters.
    if isinstance(names, str) or not isinstance(names, Collection):
        raise UsageError(f'{setting} must be a collection of names, like ["name"]')
    if not all(isinstance(name, str) and not is_blank(name) for name in names):
        raise UsageError(f"each name in {setting} must be text that is not blank")
    if len(set(names)) != len(names):
        raise UsageError(f"{setting} must not repeat a name")
