"""The keys of sealed records. They come from the environment only, since arguments show in a process list."""

import os
from typing import TYPE_CHECKING

import click

from agentexperience.core.errors import MissingPackageError
from agentexperience.core.ports import Store
from agentexperience.core.stores import store_for

if TYPE_CHECKING:
    from agentexperience.postgres.sealing import EnvelopeKeyStore

_VARIABLES = ("AGENTEXPERIENCE_KEYS", "AGENTEXPERIENCE_KEK", "AGENTEXPERIENCE_KEK_FROM")


def key_store(*, create: bool = False) -> "EnvelopeKeyStore":
    try:
        from agentexperience.postgres.sealing import keys_from_environment
    except ModuleNotFoundError as error:
        raise MissingPackageError("Sealing", "sealing") from error
    return keys_from_environment(create=create)


def with_keys(database: str) -> str | Store:
    """Return the database, as a store that seals if the environment gives keys."""
    if not any(map(os.environ.get, _VARIABLES)):
        return database
    keys = key_store()
    from agentexperience.postgres import PostgresStore

    if not isinstance(store_for(database, create=False), PostgresStore):
        raise click.UsageError(f"only PostgreSQL seals: for a SQLite file, unset {', '.join(_VARIABLES)}")
    return PostgresStore(database, keys=keys)
