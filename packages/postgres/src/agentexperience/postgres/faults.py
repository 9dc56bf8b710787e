"""The driver's errors as ours. A server's message may quote a row, so only known ones are passed on."""

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg

from agentexperience.core.errors import StoreError

DRIVER_FAULTS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
LOST_CONNECTION = (
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.InternalClientError,  # The driver has read the server's farewell, and not yet the EOF.
    ConnectionError,
)

NO_PRIVILEGE = "42501"

_POOLER = "behind a transaction pooler, make the pool with statement_cache_size=0"
_ADVICE = {
    "08": "the connection was lost",
    "25006": "the database is read-only",
    "25P02": "the host's transaction had already failed",
    "26000": _POOLER,
    "28": "the server refused this user or password",
    "3D000": "the database does not exist",
    "3F000": "a schema is missing: run `agentexperience migrate`",
    "40": "it clashed with another transaction; try again",
    NO_PRIVILEGE: "this role lacks a privilege: run `agentexperience doctor`",
    "42P01": "a table is missing: run `agentexperience migrate`",
    "42P05": _POOLER,
    "53": "the server is out of connections, memory or disk",
    "57P": "the server is starting or shutting down",
}


class PostgresError(StoreError):
    """PostgreSQL refused or failed. `sqlstate` is None if no server answered."""

    def __init__(self, message: str, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


def translated(error: Exception) -> PostgresError:
    name = type(error).__name__
    if isinstance(error, asyncpg.PostgresError):
        state = error.sqlstate or ""
        advice = next((f": {text}" for start, text in _ADVICE.items() if state.startswith(start)), "")
        return PostgresError(f"PostgreSQL failed with {name} ({state}){advice}", state)
    if isinstance(error, OSError):
        return PostgresError(f"PostgreSQL cannot be reached ({name}): check the URL's host and port")
    # The driver words these itself; only a DataError quotes an argument.
    detail = "" if isinstance(error, ValueError) else f": {error}"
    return PostgresError(f"the PostgreSQL driver failed with {name}{detail}")


@contextmanager
def needing_opt_in(option: str, action: str, more: str = "") -> Iterator[None]:
    """Word a lack of privilege as the option of `migrate` that allows `action`."""
    try:
        yield
    except PostgresError as error:
        if error.sqlstate != NO_PRIVILEGE:
            raise
        advice = f"as the owner, run `agentexperience migrate --role ROLE {option}`{more}"
        raise PostgresError(f"this role may not {action}: {advice}", error.sqlstate) from None
