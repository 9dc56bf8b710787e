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


def key_store(*, create: bool = False) -> EnvelopeKeyStore:
    try:
        from agentexperience.postgres.sealing import keys_from_environment
    except ModuleNotFoundError as error:
        raise MissingPackageError("Sealing", "sealing") from error
    return keys_from_environment(create=create)


def with_keys(database: str, *, replica: str | None = None) -> str | Store:
    """Return the database, as a store if it has a replica or the environment gives keys to seal with."""
    keys = key_store() if any(map(os.environ.get, _VARIABLES)) else None
    if keys is None and not replica:
        return database
    if not hasattr(store_for(database, create=False), "seal"):
        raise click.UsageError(
            "only PostgreSQL has replicas: for a SQLite file, drop --replica and AGENTEXPERIENCE_REPLICA"
            if keys is None
            else f"only PostgreSQL seals: for a SQLite file, unset {', '.join(_VARIABLES)}"
        )
    from agentexperience.postgres import PostgresStore

    return PostgresStore(database, keys=keys, replica=replica or None)
