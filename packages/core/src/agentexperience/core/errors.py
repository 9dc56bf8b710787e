"""What this library raises. No message holds captured content."""

import sys
from typing import TypeAliasType, get_args


class ExperienceError(Exception):
    """The root of every error raised by this library."""


class UsageError(ExperienceError, ValueError):
    """An argument or a setting is wrong. The message says which, and what would be right."""


def require_choice(setting: str, value: object, choices: TypeAliasType) -> None:
    """Refuse a value that the alias of a `Literal` does not list."""
    if value not in (known := get_args(choices.__value__)):
        raise UsageError(f"{setting} must be one of {', '.join(map(repr, known))}")


class FormatError(ExperienceError, ValueError):
    """Stored or imported data is not in the expected format."""


class StoreError(ExperienceError):
    """The store could not be reached, or failed."""


_SEPARATELY = {
    None: "./packages/sqlite",
    "cli,web": "./packages/web uvicorn",
    "local": '"./packages/vectors[local]"',
    "sealing": '"./packages/postgres[sealing]"',
}
"""What stands for an extra of the bundle, where that is not the package of the same name."""


class MissingPackageError(ExperienceError, ModuleNotFoundError):
    """A feature needs a part that is not installed."""

    def __init__(self, feature: str, extra: str | None = None) -> None:
        bundle = f'".[{extra}]"' if extra else "."
        single = _SEPARATELY.get(extra, f"./packages/{extra}")
        caveat = ". It needs Python 3.14" if extra == "local" and sys.version_info >= (3, 15) else ""
        super().__init__(
            f"{feature} is not installed: run `pip install {bundle}` in a clone of AgentExperience, "
            f"or `pip install {single}` if you install its packages one by one{caveat}"
        )
