"""Applying the schema. Each step tests for itself whether it is due, so the printed SQL is what we run."""

import logging
import re
from typing import Any

import asyncpg
import msgspec

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres import schema
from agentexperience.postgres.database import Connection, Database
from agentexperience.postgres.faults import LOST_CONNECTION, PostgresError
from agentexperience.postgres.statements import scripts, sql

LOCK_SECONDS = 60.0
"""The longest wait for another migration, or for a table that a script must lock."""

_MAX_NAME_BYTES = 63
_MAX_DIMENSION = 16_000
_logger = logging.getLogger("agentexperience")


class _Options(msgspec.Struct, frozen=True, kw_only=True):
    role: str | None = None
    row_level_security: bool = False
    vectors: bool = False
    dimension: int | None = None
    allow_erasure: bool = False
    allow_access_log_purge: bool = False
    allow_sealing: bool = False

    def __post_init__(self) -> None:
        width = self.dimension
        if width is not None and not (isinstance(width, int) and 1 <= width <= _MAX_DIMENSION):
            raise UsageError(f"dimension must be a whole number from 1 to {_MAX_DIMENSION:,}")
        if width is not None:
            msgspec.structs.force_setattr(self, "vectors", True)
        if self.role is None:
            if self.opt_ins:
                raise UsageError(f"{', '.join(self.opt_ins)}: name the role that is to be allowed")
        elif not (self.role.strip() and self.role.isprintable()) or len(self.role.encode()) > _MAX_NAME_BYTES:
            raise UsageError(f"a role's name is printable text of 1 to {_MAX_NAME_BYTES} bytes")

    @property
    def opt_ins(self) -> list[str]:
        return [name for name in self.__struct_fields__ if name.startswith("allow_") and getattr(self, name)]


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _block(script: str) -> str:
    return f"$script$\n{script}$script$"


def _step(step: str, /, **values: str) -> str:
    """Fill in a step's `@name@` marks. Those not given are the server's to fill."""
    return re.sub(r"@(\w+)@", lambda mark: values.get(mark[1], mark[0]), scripts("steps")[f"{step}.sql"])


def _opening(options: _Options) -> str:
    """Return what each transaction starts with."""
    names = ", ".join(map(_literal, schema.known_scripts()))
    return "".join(
        [
            _step("lock", lock_timeout=str(round(LOCK_SECONDS * 1000))),
            _step("extension") if options.vectors else "",
            _step("journal"),
            _step("not_newer", names=f"ARRAY[{names}]", message=_literal(schema.NEWER)),
            _step("role", name=_literal(options.role or "")),
        ]
    )


def _script_step(name: str) -> str:
    return _step("script", name=_literal(name), script=_block(schema.known_scripts()[name]))


def _access_step(options: _Options) -> str:
    files = {name.removesuffix(".sql"): text for name, text in scripts("access").items()}
    parts = {"own_vectors": ""} | files
    parts["secure"] = parts.pop("row_level_security")
    parts["opt_ins"] = "".join(files[name] for name in ("no_opt_ins", *options.opt_ins))
    blocks = {name: _block(text) for name, text in parts.items()}
    return _step("access", row_level_security=str(bool(options.row_level_security)).lower(), **blocks)


def _hnsw_step(dimension: int) -> str:
    return _step("hnsw", dimension=f"{dimension:d}")


async def _survey(connection: Connection, options: _Options) -> schema.Installed:
    found = await schema.installed(connection)
    if found.newer:
        raise StoreError(schema.NEWER)
    if found.foreign and (options.row_level_security or options.opt_ins):
        _logger.warning(
            "another library keeps the schema agent_experience, so its row-level security and opt-ins "
            "are left as they are: set them with that library"
        )
    return found


async def _transact(connection: Connection, opening: str, label: str, step: str) -> bool:
    """Run one step in a transaction of its own, and tell whether that put `label` in the journal."""
    doing = "the migration could not start"
    try:
        # Under a stricter default, what the lock's last holder committed would stay unseen.
        async with connection.transaction(isolation="read_committed"):
            await connection.execute(opening)
            doing = f"{label} failed and was rolled back"
            before = await connection.fetchval(sql.journaled_scripts)
            await connection.execute(step)
            return label not in before and label in await connection.fetchval(sql.journaled_scripts)
    except LOST_CONNECTION:
        raise
    except asyncpg.LockNotAvailableError as error:
        raise PostgresError(
            f"{doing}: another migration or a long transaction held a lock for {LOCK_SECONDS:g} s; try again",
            error.sqlstate,
        ) from None
    except asyncpg.PostgresError as error:
        # Only the message: the detail may quote a row.
        raise PostgresError(f"{doing}: {error.message} ({error.sqlstate})", error.sqlstate) from None


async def _migrate(connection: Connection, options: _Options, applied: list[str]) -> None:
    found = await _survey(connection, options)
    pending = found.pending(vectors=options.vectors)
    only_schema = options == _Options(vectors=options.vectors, dimension=options.dimension)
    if only_schema and not (pending or found.acts_as_owner):
        return  # The application may ask at every start, as a role that could change nothing.
    opening = _opening(options)
    for name in pending:
        if await _transact(connection, opening, name, _script_step(name)):
            applied.append(name)
    await _transact(connection, opening, "granting access", _access_step(options))
    if options.dimension and schema.VECTORS_SCRIPT in (*found.applied, *pending):
        await _transact(connection, opening, "indexing the vectors", _hnsw_step(options.dimension))
        for (statement,) in await connection.fetch(sql.hnsw_statements, options.dimension):
            await connection.execute(statement)


async def migrate(database: Database, **options: Any) -> list[str]:
    """Apply the scripts that are due, grant access, and name the scripts applied.

    `role` gets exactly the opt-ins given with it; roles granted earlier keep theirs.
    Row-level security is never switched off. `dimension` implies `vectors`, and indexes those of that width.
    """
    applied: list[str] = []  # Outlives a retry after a lost connection.
    await database.run(_migrate, _Options(**options), applied)
    return applied


async def migration_sql(database: Database | None, **options: Any) -> str:
    """Return `migrate`'s work as one transaction that is safe to repeat. With no database, every script."""
    asked = _Options(**options)
    if database is None:
        names = list(schema.known_scripts())
    else:
        names = (await database.run(_survey, asked)).pending(vectors=asked.vectors)
    ending = ["COMMIT;\n"]
    if asked.dimension:  # A concurrent build cannot be part of a transaction.
        ending.append(sql.hnsw_statements.replace("$1", f"{asked.dimension:d}") + " \\gexec\n")
    return "\n".join(
        [
            "-- Run as the database's owner: psql -v ON_ERROR_STOP=1 -f FILE",
            "BEGIN ISOLATION LEVEL READ COMMITTED;",
            _opening(asked),
            *map(_script_step, names),
            _access_step(asked),
            *ending,
        ]
    )
