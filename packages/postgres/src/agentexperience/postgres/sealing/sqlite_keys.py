"""Wrapped keys in a SQLite file, which the processes of one machine share."""

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.postgres.sealing.cipher import KeyRef
from agentexperience.postgres.sealing.keks import Wrapped
from agentexperience.postgres.sealing.keystore import NoKey
from agentexperience.postgres.sealing.repository import Swap, digest, in_order, listed, owner
from agentexperience.postgres.statements import named, scripts

_APPLICATION_ID = 1095063883
_BUSY_SECONDS = 30.0
_sql = named(scripts("keys")["sqlite.sql"], "sqlite3")
_creating = threading.Lock()


class _Worker:
    """A thread and its connection."""

    def __init__(self, path: Path, create: bool) -> None:
        self._path, self._create = path, create
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="agentexperience-keys")
        self._connection: sqlite3.Connection | None = None

    async def run[T](self, work: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._do, work, *args)

    def close(self) -> None:
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    def _do[T](self, work: Callable[..., T], *args: Any) -> T:
        try:
            self._connection = self._connection or _connect(self._path, self._create)
            with self._connection:
                return work(self._connection, *args)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"the key file {self._path} failed: {error}") from None


class SqliteKeys:
    """The file is opened on first use, and made if it is missing and `create` is set."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        name = os.fspath(path)
        if name.strip() in ("", ":memory:") or "://" in name:
            raise UsageError("SqliteKeys needs a file's path: sealed records are lost with their keys")
        self._file = Path(name).expanduser().absolute(), create
        self._reader, self._writer = _Worker(*self._file), _Worker(*self._file)

    async def get(self, refs: Sequence[KeyRef]) -> list[Wrapped | NoKey]:
        return await self._reader.run(_get, [digest(ref) for ref in refs])

    async def add(self, keys: Sequence[tuple[KeyRef, Wrapped]]) -> list[Wrapped | NoKey]:
        return await self._writer.run(_add, keys)

    async def replace(self, swaps: Sequence[Swap]) -> int:
        return await self._writer.run(_replace, swaps)

    async def destroy(self, refs: Sequence[KeyRef]) -> None:
        await self._writer.run(_destroy, [digest(ref) for ref in refs])

    async def not_under(self, kek_id: str, after: KeyRef | None, limit: int) -> list[tuple[KeyRef, Wrapped]]:
        values = kek_id, digest(after) if after else b"", limit
        # A scan stays off the thread that recalls wait for.
        return await self._writer.run(lambda connection: listed(connection.execute(_sql.not_under, values)))

    async def close(self) -> None:
        """Close the file. It is opened again if it is used again."""
        old = self._reader, self._writer
        self._reader, self._writer = _Worker(*self._file), _Worker(*self._file)
        for worker in old:
            await asyncio.to_thread(worker.close)


def _get(connection: sqlite3.Connection, digests: Sequence[bytes]) -> list[Wrapped | NoKey]:
    return in_order(digests, [row for key in digests for row in connection.execute(_sql.get, (key,))])


def _add(connection: sqlite3.Connection, keys: Sequence[tuple[KeyRef, Wrapped]]) -> list[Wrapped | NoKey]:
    connection.execute("BEGIN IMMEDIATE")
    stored: list[Wrapped | NoKey] = []
    for ref, wrapped in keys:
        key = digest(ref)
        [found] = _get(connection, [key])
        if found is NoKey.NOT_FOUND:
            slot = connection.execute(_sql.add_slot, (wrapped.ciphertext,)).lastrowid
            connection.execute(_sql.add, (key, owner(ref), wrapped.kek_id, slot))
            found = wrapped
        stored.append(found)
    return stored


def _replace(connection: sqlite3.Connection, swaps: Sequence[Swap]) -> int:
    connection.execute("BEGIN IMMEDIATE")
    moved = 0
    for ref, old, new in swaps:
        key = digest(ref)
        if _get(connection, [key]) == [old]:
            fits = len(new.ciphertext) == len(old.ciphertext)
            connection.execute(_sql.overwrite_slot, (key, new.ciphertext if fits else None))
            slot = None if fits else connection.execute(_sql.add_slot, (new.ciphertext,)).lastrowid
            connection.execute(_sql.move, (key, new.kek_id, slot))
            moved += 1
    _commit_and_scrub(connection)
    return moved


def _destroy(connection: sqlite3.Connection, digests: Sequence[bytes]) -> None:
    connection.execute("BEGIN IMMEDIATE")
    for key in digests:
        connection.execute(_sql.overwrite_slot, (key, None))
        connection.execute(_sql.mark, (key,))
    _commit_and_scrub(connection)


def _commit_and_scrub(connection: sqlite3.Connection) -> None:
    """Overwrite the file's old pages and empty the journal, both of which still hold what was replaced."""
    connection.commit()
    if not _soon(lambda: not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]):
        raise sqlite3.OperationalError("a long reader keeps old keys in its journal; end it, and repeat this")


def _soon(attempt: Callable[[], bool]) -> bool:
    """Retry a pragma that does not wait on the busy timeout for another process doing the same."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        try:
            if attempt():
                return True
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
        time.sleep(0.005)
    return False


def _connect(path: Path, create: bool) -> sqlite3.Connection:
    # Closing any handle of a file drops this process's locks on it, so no thread may connect meanwhile.
    with _creating, suppress(FileExistsError):
        if create:
            path.touch(0o600, exist_ok=False)
    if not path.exists():
        raise StoreError(f"there is no key file at {path}")
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        application, objects = connection.execute(_sql.identify).fetchone()
        if application != _APPLICATION_ID:
            if application or objects or not create:
                raise StoreError(f"{path} is not a key file: keys need a file of their own")
            if not _soon(lambda: connection.execute("PRAGMA journal_mode = WAL").fetchone() == ("wal",)):
                raise sqlite3.OperationalError("it cannot use a write-ahead log")
            connection.executescript(_sql.schema)
    except BaseException:
        connection.close()
        raise
    return connection
