"""The SQL files that ship with the package."""

from importlib.resources import files
from types import SimpleNamespace

import aiosql


def scripts(folder: str) -> dict[str, str]:
    """Return a folder's files by name, in order."""
    found = files("agentexperience.postgres").joinpath("sql", *folder.split("/")).iterdir()
    return {file.name: file.read_text("utf-8") for file in sorted(found, key=lambda file: file.name)}


_loaded = aiosql.from_str("\n".join(scripts("statements").values()), "asyncpg", mandatory_parameters=False)
sql = SimpleNamespace(**{name: getattr(_loaded, name).sql for name in _loaded.available_queries})
"""Each named statement's text. Parameters are numbered, so that statements can share their first ones."""
