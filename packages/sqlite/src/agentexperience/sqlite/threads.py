"""Threads that hold connections, so that each transaction is one hop from the event loop."""

import asyncio
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

type Work[T] = Callable[[sqlite3.Connection], T]
type Translate = Callable[[sqlite3.Error], Exception]

_GROUP_SECONDS = 0.02
"""A transaction that has lasted this long takes in no further write."""


class Threads:
    """Worker threads with one connection each. `translate` is called outside any transaction."""

    def __init__(self, count: int, connect: Callable[[], sqlite3.Connection], translate: Translate) -> None:
        self._executor = ThreadPoolExecutor(count, thread_name_prefix="agentexperience-sqlite")
        self._connect, self._translate = connect, translate
        self._connections: dict[int, sqlite3.Connection] = {}
        self._count, self._turns = count, threading.Semaphore(count)
        self._gate = threading.Lock()

    def run[T](self, begin: str, work: Work[T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, self._transact, begin, work)

    @contextmanager
    def disconnected(self) -> Iterator[None]:
        """Close the connections as their transactions end, and open none until the block is left."""
        with self._gate:
            for _ in range(self._count):
                self._turns.acquire()
            self._turns.release(self._count)
            while self._connections:
                self._connections.popitem()[1].close()
            yield

    def close(self) -> None:
        self._executor.shutdown()
        with self.disconnected():
            pass

    def _transact[T](self, begin: str, work: Work[T]) -> T:
        try:
            with self._connection() as connection, connection:
                connection.execute(begin)
                return work(connection)
        except sqlite3.Error as error:
            raise self._translate(error) from error

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._gate:
            self._turns.acquire()
        try:
            thread = threading.get_ident()
            if thread not in self._connections:
                self._connections[thread] = self._connect()
            yield self._connections[thread]
        finally:
            self._turns.release()


@dataclass(slots=True)
class _Write:
    work: Work[Any]
    future: Future[Any] = field(default_factory=Future)
    result: object = None
    error: BaseException | None = None


class Writer(Threads):
    """One thread, which commits together the writes that queued up while it waited for the lock or the disk.

    Each write is still whole or absent, and is answered only once it is committed.
    """

    def __init__(self, connect: Callable[[], sqlite3.Connection], translate: Translate) -> None:
        super().__init__(1, connect, translate)
        self._queue: deque[_Write] = deque()

    def write[T](self, work: Work[T]) -> asyncio.Future[T]:
        self._queue.append(write := _Write(work))
        self._executor.submit(self._commit_group)
        return asyncio.wrap_future(write.future)

    def _commit_group(self) -> None:
        if (first := self._next()) is None:  # An earlier group took it, or it was cancelled.
            return
        group, failure = [first], None
        try:
            self._transact("BEGIN IMMEDIATE", partial(self._fill, group))
        except BaseException as error:
            failure = error
        for write in group:
            if (fault := failure or write.error) is None:
                write.future.set_result(write.result)
            elif isinstance(fault, sqlite3.Error):
                translated = self._translate(fault)
                translated.__cause__ = fault
                write.future.set_exception(translated)
            else:
                write.future.set_exception(fault)

    def _fill(self, group: list[_Write], connection: sqlite3.Connection) -> None:
        """Do the group's first write, and add those that wait behind it."""
        deadline = time.monotonic() + _GROUP_SECONDS
        group[0].result = group[0].work(connection)
        while time.monotonic() < deadline and (write := self._next()):
            group.append(write)
            connection.execute("SAVEPOINT write")
            try:
                write.result = write.work(connection)
            except Exception as error:
                if not connection.in_transaction:  # SQLite has undone it all, as it may on a full disk.
                    raise
                write.error = error
                connection.execute("ROLLBACK TO write")
            connection.execute("RELEASE write")

    def _next(self) -> _Write | None:
        while self._queue:
            if (write := self._queue.popleft()).future.set_running_or_notify_cancel():
                return write
        return None
