"""The named statements and the migrations, from the SQL files that ship with the package."""

import re
from functools import cached_property
from importlib.resources import files
from typing import Any

import aiosql

_SQL = files("agentexperience.sqlite") / "sql"
_NAMED = re.compile(r"^-- name: (\w+).*\n(?:(?!-- name: ).*\n)*", re.MULTILINE)


def _texts(folder: str) -> list[str]:
    return [file.read_text("utf-8") for file in sorted((_SQL / folder).iterdir(), key=lambda file: file.name)]


def migrations() -> list[str]:
    """Return the scripts in order. A file's `user_version` says how many it has had."""
    return _texts("migrations")


class _Statements:
    """Gives aiosql each statement when it is first used, as a process uses few of them."""

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {found[1]: found[0] for text in _texts("statements") for found in _NAMED.finditer(text)}

    @property
    def available_queries(self) -> list[str]:
        return list(self._sources)

    def __getattr__(self, name: str) -> Any:
        if name not in self._sources:
            raise AttributeError(f"no SQLite statement is named {name}")
        statement = vars(self)[name] = getattr(aiosql.from_str(self._sources[name], "sqlite3"), name)
        return statement


sql = _Statements()
