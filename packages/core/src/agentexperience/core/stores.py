"""The one place where core names its sibling packages: which of them serves which URL."""

import importlib
import os
import re

from agentexperience.core.errors import MissingPackageError, UsageError
from agentexperience.core.ports import Store, VectorIndex

_SQLITE = ("agentexperience.sqlite", "SqliteStore", None)
_POSTGRES = ("agentexperience.postgres", "PostgresStore", "postgres")
_STORES: dict[str, tuple[str, str, str | None]] = {
    "sqlite": _SQLITE,
    "postgresql": _POSTGRES,
    "postgres": _POSTGRES,
    "postgresql+asyncpg": _POSTGRES,
}
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_KEYWORDS = re.compile(r"(?i)(?:^|[\s;])(?:host|dbname|password)\s*=|^\W*postgres(?:ql)?:")


def store_for(target: str | os.PathLike[str], *, create: bool) -> Store:
    """Build the store for a path or URL, without opening it."""
    url = os.fspath(target)
    if not url.strip():
        raise UsageError('the database is blank: give a file path, ":memory:" or a URL')
    # Taken as a path, "host=... password=..." would put the password in a file's name.
    if _KEYWORDS.search(url) and not _SCHEME.match(url):
        raise UsageError("give a PostgreSQL database as a URL: postgresql://user:password@host/name")
    scheme = match[1].lower() if (match := _SCHEME.match(url)) else "sqlite"
    if scheme not in _STORES:
        raise UsageError(f"no store serves {scheme}:// URLs: use a file path or one of {', '.join(_STORES)}")
    module, name, extra = _STORES[scheme]
    try:
        build = getattr(importlib.import_module(module), name)
    except ModuleNotFoundError as error:
        raise MissingPackageError(f"The {scheme} store", extra) from error
    store: Store = build(url, create=create)
    return store


def vector_index_for(store: Store) -> VectorIndex:
    """Build the index that keeps vectors in the same database, without opening it."""
    try:
        index: VectorIndex = importlib.import_module("agentexperience.vectors").index_for(store)
    except ModuleNotFoundError as error:
        raise MissingPackageError("The vector index", "vectors") from error
    return index
