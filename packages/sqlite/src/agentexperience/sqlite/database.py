"""Opening and migrating a database, and giving each kind of work its threads."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Concatenate

from agentexperience.core.errors import StoreError
from agentexperience.sqlite.postings import flipped
from agentexperience.sqlite.statements import migrations
from agentexperience.sqlite.threads import Threads, Writer

_APPLICATION_ID = 0x41457870  # "AExp" in ASCII. It marks a file as ours.
_OLDEST_VERSION = (3, 36)
_BUSY_SECONDS = 30.0
_READERS = 2
_CHECKPOINT_TRIES, _CHECKPOINT_MILLISECONDS = 10, 100


class Database:
    """One SQLite database, opened on first use and tied to no event loop."""

    def __init__(self, path: str, *, create: bool) -> None:
        self._path = None if path == ":memory:" else Path(path).expanduser().absolute()
        self._create = create
        self._writer, self._readers, self._scanner = self._threads()

    async def read[**P, T](
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot. It never waits for a writer."""
        return await self._readers.run("BEGIN", lambda connection: work(connection, *args, **kwargs))

    async def scan[**P, T](
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do as `read` does for long work, on a thread that no recall waits for."""
        return await self._scanner.run("BEGIN", lambda connection: work(connection, *args, **kwargs))

    async def write[**P, T](
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` holding the write lock, and return once it is committed."""
        return await self._writer.write(lambda connection: work(connection, *args, **kwargs))

    async def keep[**P, T](
        self, work: Callable[Concatenate[sqlite3.Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do as `write` does, but hold its place in the queue for a while after the caller stops waiting.

        So a run outlives its agent's timeout while the file is being rewritten.
        """
        queued = self._writer.write(lambda connection: work(connection, *args, **kwargs))
        try:
            await asyncio.wait([queued])
        except asyncio.CancelledError:
            queued.get_loop().call_later(_BUSY_SECONDS, queued.cancel)
            queued.add_done_callback(lambda done: done.cancelled() or done.exception())
            raise
        return queued.result()

    async def compact(self) -> bool:
        """Rewrite the file without its free space, and empty the log; False if a reader kept the log.

        Readers go on meanwhile. Writers wait for the rewrite, but hardly for a reader that holds up the log.
        """
        await self._scanner.run("VACUUM", lambda _: None)
        for _ in range(_CHECKPOINT_TRIES):
            if await self._scanner.run("", _truncate_log):
                return True
            await asyncio.sleep(_CHECKPOINT_MILLISECONDS / 1000)
        return False

    async def close(self) -> None:
        """Close every connection. A file is opened again if it is used again."""
        old = {self._writer, self._readers, self._scanner}
        self._writer, self._readers, self._scanner = self._threads()
        for threads in old:
            await asyncio.to_thread(threads.close)

    def reconnect(self) -> None:
        """Have a file opened afresh, by the same threads. This blocks until their transactions end."""
        with ExitStack() as stack:
            for threads in (self._writer, self._scanner, self._readers):
                stack.enter_context(threads.disconnected())

    def _threads(self) -> tuple[Writer, Threads, Threads]:
        writer = Writer(self._connect, self._fault)
        if self._path is None:  # A database in memory exists only within its one connection.
            return writer, writer, writer
        return (
            writer,
            Threads(_READERS, self._connect, self._fault),
            Threads(1, self._connect_to_scan, self._fault),
        )

    def _fault(self, error: sqlite3.Error) -> StoreError:
        read_only = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY
        # A file that was opened while read-only stays so, until the process has no connection to it.
        if read_only and self._path is not None and os.access(self._path, os.W_OK):
            self.reconnect()
        return StoreError(f"the SQLite database {self._path or ':memory:'} failed: {error}")

    def _connect(self) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}: use one with "
                f"{'.'.join(map(str, _OLDEST_VERSION))} or later, or use PostgreSQL"
            )
        if self._path is None:
            uri = "file::memory:"
        elif not self._create and not self._path.exists():
            raise StoreError(f"there is no database at {self._path}")
        elif not self._path.parent.is_dir():
            raise StoreError(
                f"the folder {self._path.parent} does not exist, so no database can be made in it"
            )
        else:
            uri = self._path.as_uri()
        connection = sqlite3.connect(
            uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
            connection.create_function("flipped", 2, flipped, deterministic=True)
            self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _connect_to_scan(self) -> sqlite3.Connection:
        connection = self._connect()
        connection.execute("PRAGMA temp_store = FILE")  # A long sort must not grow with the table in memory.
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        scripts = migrations()
        if self._version(connection, len(scripts)) == len(scripts):
            return
        _use_wal(connection)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            # Another process may have migrated while we waited for the lock.
            for script in scripts[self._version(connection, len(scripts)) :]:
                for statement in _statements(script):
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(scripts)}")

    def _version(self, connection: sqlite3.Connection, newest: int) -> int:
        owner, version, objects = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (objects or version):
            raise StoreError(
                f"{self._path} is another program's database: give AgentExperience a file of its own"
            )
        if version > newest:
            raise StoreError(f"{self._path} was written by a newer AgentExperience: upgrade this one")
        return int(version)


def _truncate_log(connection: sqlite3.Connection) -> bool:
    # The checkpoint holds the write lock for as long as it waits.
    connection.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MILLISECONDS}")
    try:
        blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not blocked
    finally:
        connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000:.0f}")


def _use_wal(connection: sqlite3.Connection) -> None:
    # This pragma does not wait on the busy timeout when two processes create a file together.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit the transaction that makes a migration atomic.
    pending = ""
    for line in script.splitlines(keepends=True):
        pending += line
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
