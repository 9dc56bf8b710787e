"""Keeping matrices in step with a SQLite database that other processes write to."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from sqlite3 import Connection
from typing import NamedTuple

from agentexperience.sqlite.rows import json
from agentexperience.sqlite.statements import sql
from agentexperience.vectors.matrix import Matrix

_SEARCHES_BEFORE_CLUSTERING = 8
"""A command that searches once would never gain from it."""


class Key(NamedTuple):
    fields: str
    model_id: str
    dimension: int


class _Version(NamedTuple):
    scope: int
    number: int
    stamp: int


@dataclass
class _Held:
    matrix: Matrix
    version: _Version
    searches: int = 0


class Mirror:
    """Past `max_bytes`, the matrices that were used longest ago go. The one in use always stays."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._held: OrderedDict[Key, _Held] = OrderedDict()
        self._lock = threading.Lock()
        self._loading: Future[None] | None = None
        self.clustering: threading.Thread | None = None

    @property
    def bytes(self) -> int:
        return sum(held.matrix.bytes for held in tuple(self._held.values()))

    def use[T](self, connection: Connection, key: Key, work: Callable[[Matrix], T]) -> T | Future[None]:
        """Call `work` with the matrix of this transaction's snapshot, which must not have been read yet.

        While another thread is loading, return a future to wait for before trying again. So loading takes
        only one of the store's threads, and text is still searched on the other.
        """
        with self._lock:  # The first read fixes the snapshot, so under the lock versions only advance.
            row = sql.vector_version(connection, fields=key.fields)
            if row is None:
                self._held.pop(key, None)
                return work(Matrix(key.dimension))
            version = _Version(*row)
            if key in self._held and self._catch_up(connection, key, version):
                return work(self._used(key))
            self._held.pop(key, None)
            if self._loading is not None:
                return self._loading
            loading = self._loading = Future()
            loading.set_running_or_notify_cancel()  # A waiter that gives up must not cancel it for the rest.
        try:
            matrix = Matrix(key.dimension)
            matrix.update((), sql.eligible_vectors(connection, **_kind(key, version)))
            with self._lock:
                self._held[key] = _Held(matrix, version)
                self._trim(key)
                return work(self._used(key))
        finally:
            with self._lock:
                self._loading = None
            loading.set_result(None)

    def forget(self, fields: Collection[str]) -> None:
        with self._lock:
            for key in [key for key in self._held if key.fields in fields]:
                del self._held[key]

    def _catch_up(self, connection: Connection, key: Key, version: _Version) -> bool:
        held = self._held[key]
        if held.version == version:
            return True
        changes = list(sql.vector_changes_from(connection, scope=version.scope, version=held.version.number))
        if not changes or (version.scope, *changes[0][:2]) != held.version:
            return False
        records = {record for _, _, record in changes[1:]}
        del self._held[key]  # If this fails halfway, the next search loads afresh.
        rows = sql.eligible_vectors_of(connection, records=json(records), **_kind(key, version))
        held.matrix.update(records, rows)
        held.version, self._held[key] = version, held
        self._trim(key)
        return True

    def _trim(self, keep: Key) -> None:
        total = self.bytes
        while total > self._max_bytes and (oldest := next(iter(self._held))) != keep:
            total -= self._held.pop(oldest).matrix.bytes

    def _used(self, key: Key) -> Matrix:
        self._held.move_to_end(key)
        held = self._held[key]
        held.searches += 1
        due = held.matrix.wants_clustering and held.searches >= _SEARCHES_BEFORE_CLUSTERING
        if due and not (self.clustering and self.clustering.is_alive()):
            held.searches = 0
            self.clustering = threading.Thread(
                target=self._cluster,
                args=(held, held.matrix.copy(), held.version),
                name="agentexperience-vectors",
            )
            self.clustering.start()
        return held.matrix

    def _cluster(self, held: _Held, matrix: Matrix, version: _Version) -> None:
        matrix.cluster(threading.main_thread().is_alive)
        with self._lock:  # The next search catches up on what was written meanwhile.
            held.matrix, held.version = matrix, version


def _kind(key: Key, version: _Version) -> dict[str, object]:
    return {"scope": version.scope, "model_id": key.model_id, "dimension": key.dimension}
