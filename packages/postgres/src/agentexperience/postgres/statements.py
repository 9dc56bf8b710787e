"""The SQL files that ship with the package."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import aiosql


@cache
def scripts(folder: str) -> Mapping[str, str]:
    """Return a folder's files by name, in order."""
    found = files("agentexperience.postgres").joinpath("sql", *folder.split("/")).iterdir()
    return {file.name: file.read_text("utf-8") for file in sorted(found, key=lambda file: file.name)}


def named(text: str, driver: str = "asyncpg") -> SimpleNamespace:
    """Return the text of each named statement, as an attribute."""
    loaded = aiosql.from_str(text, driver, mandatory_parameters=False)
    return SimpleNamespace({name: getattr(loaded, name).sql for name in loaded.available_queries})


sql = named("\n".join(scripts("statements").values()))
"""The store's statements. Parameters are numbered, so that statements can share their first ones."""
