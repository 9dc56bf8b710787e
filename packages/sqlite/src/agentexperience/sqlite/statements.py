"""The named statements and the migrations, from the SQL files that ship with the package."""

from importlib.resources import files
from typing import Any

import aiosql

_SQL = files("agentexperience.sqlite") / "sql"


def _texts(folder: str) -> list[str]:
    return [file.read_text("utf-8") for file in sorted((_SQL / folder).iterdir(), key=lambda file: file.name)]


def migrations() -> list[str]:
    """Return the scripts in order. A file's `user_version` says how many it has had."""
    return _texts("migrations")


sql: Any = aiosql.from_str("\n".join(_texts("statements")), "sqlite3")
