"""Roles and throwaway databases on a running server."""

import itertools
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from anyio.from_thread import BlockingPortal, start_blocking_portal

from agentexperience.core import Memory


@dataclass(frozen=True)
class Db:
    """One database, and a URL for each of its three users."""

    name: str
    superuser_url: str
    owner_url: str
    """Owns the database, and is no superuser."""
    app_url: str
    """Has only what a migration grants to `role`."""
    role: str

    def via(self, port: int) -> Db:
        """The same database, with the owner and the application going through a local port."""

        def moved(url: str) -> str:
            parts = urlsplit(url)
            return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{port}").geturl()

        return replace(self, owner_url=moved(self.owner_url), app_url=moved(self.app_url))


class Server:
    """Makes databases. Its names are random, so that several test runs can share a server."""

    def __init__(
        self, superuser_url: str, portal: BlockingPortal, restart: Callable[[], None] | None
    ) -> None:
        self._url = urlsplit(superuser_url)
        self._portal = portal
        self._restart = restart
        self._prefix = f"test_{secrets.token_hex(4)}"
        self._numbers = itertools.count()
        self.superuser_url = superuser_url
        self.address = (self._url.hostname or "127.0.0.1", self._url.port or 5432)
        self.owner, self.role = f"{self._prefix}_owner", f"{self._prefix}_app"
        self.passwords = {name: secrets.token_hex(12) for name in (self.owner, self.role)}
        self._admin = portal.call(asyncpg.connect, superuser_url)
        self.major_version: int = self._admin.get_server_version().major
        self.has_pgvector = bool(self._ask("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))

    def empty_database(self) -> AbstractContextManager[Db]:
        """A database with nothing in it, not even pgvector, which is dropped afterwards."""
        return self._copy_of("template0")

    def database(self) -> AbstractContextManager[Db]:
        """A migrated database, which is dropped afterwards.

        The role has every opt-in, row-level security is on, and so are vectors if the server has pgvector.
        """
        return self._copy_of(self._template)

    def restart(self) -> None:
        """Restart the server. On one that we did not start, end our roles' connections as a restart would."""
        if self._restart is None:
            self._ask(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = ANY($1)",
                list(self.passwords),
            )
        else:
            self._portal.call(self._admin.close)
            self._restart()
            self._admin = self._portal.call(asyncpg.connect, self.superuser_url)

    def _ask(self, statement: str, *arguments: object) -> Any:
        return self._portal.call(self._admin.fetch, statement, *arguments)

    def _create_roles(self) -> None:
        # Hashing a password 4,096 times would be most of a connection's cost. Version 15 has no such setting.
        self._ask("SELECT set_config(name, '8', false) FROM pg_settings WHERE name = 'scram_iterations'")
        for name, password in self.passwords.items():
            self._ask(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")

    def _drop_everything(self) -> None:
        for (name,) in self._ask(
            "SELECT datname FROM pg_database WHERE starts_with(datname, $1)", self._prefix
        ):
            self._ask(f"DROP DATABASE {name} WITH (FORCE)")
        self._ask(f"DROP ROLE IF EXISTS {self.role}, {self.owner}")
        self._portal.call(self._admin.close)

    def _create(self, template: str) -> Db:
        name = f"{self._prefix}_{next(self._numbers)}"
        self._ask(f"CREATE DATABASE {name} TEMPLATE {template} OWNER {self.owner} STRATEGY file_copy")
        there = self._url._replace(path=f"/{name}")
        host = there.netloc.rpartition("@")[2]
        owner_url, app_url = (
            there._replace(netloc=f"{user}:{password}@{host}").geturl()
            for user, password in self.passwords.items()
        )
        return Db(name, there.geturl(), owner_url, app_url, self.role)

    @contextmanager
    def _copy_of(self, template: str) -> Iterator[Db]:
        db = self._create(template)
        try:
            yield db
        finally:
            self._ask(f"DROP DATABASE {db.name} WITH (FORCE)")

    @cached_property
    def _template(self) -> str:
        db = self._create("template0")
        self._portal.call(self._migrate, db)
        return db.name

    async def _migrate(self, db: Db) -> None:
        if self.has_pgvector:
            await execute(db.superuser_url, "CREATE EXTENSION vector")
        async with Memory(db.owner_url) as memory:
            await memory.migrate(
                role=db.role,
                row_level_security=True,
                vectors=self.has_pgvector,
                allow_erasure=True,
                allow_access_log_purge=True,
                allow_sealing=True,
            )


async def execute(url: str, statement: str, *arguments: object) -> list[Any]:
    """Run one statement on a connection of its own, and return its rows."""
    connection = await asyncpg.connect(url, statement_cache_size=0)
    try:
        return await connection.fetch(statement, *arguments)
    finally:
        await connection.close()


@contextmanager
def attached(superuser_url: str, restart: Callable[[], None] | None = None) -> Iterator[Server]:
    """Use a running server, and take our roles and databases off it afterwards."""
    with start_blocking_portal() as portal:
        server = Server(superuser_url, portal, restart)
        try:
            server._create_roles()
            yield server
        finally:
            server._drop_everything()
