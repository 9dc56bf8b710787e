"""The vector index of the SQLite store: vectors in the store's file, searched in memory."""

import asyncio
import heapq
import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from functools import partial
from sqlite3 import Connection
from uuid import UUID

import msgspec
import numpy as np

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Candidate, ContractSearch
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import ELIGIBLE
from agentexperience.core.record.vectors import (
    Embedding,
    Fallback,
    Indexable,
    Neighbours,
    Similar,
    Vector,
    VectorQuery,
    Write,
)
from agentexperience.sqlite import SqliteStore, borrowing, records
from agentexperience.sqlite.rows import fields, json
from agentexperience.sqlite.statements import sql
from agentexperience.vectors.matrix import STORED, Matrix, batches, units
from agentexperience.vectors.mirror import Key, Mirror


class SqliteVectors:
    """`max_bytes` bounds the vectors that are kept in memory, over all scopes."""

    def __init__(self, store: SqliteStore, *, max_bytes: int = 512 << 20) -> None:
        self._database = store.database
        self.mirror = Mirror(max_bytes)

    async def write(self, access: Access, embeddings: Sequence[Embedding]) -> list[Write]:
        return await self._database.write(
            lambda connection: [_write(connection, access.scope, each) for each in embeddings]
        )

    async def remove(self, access: Access, ids: Sequence[UUID]) -> int:
        removed: int = await self._database.write(
            sql.remove_vectors, ids=json(ids), fields=fields(access.scope)
        )
        return removed

    def forget(self, scopes: Collection[Scope]) -> None:
        self.mirror.forget(set(map(fields, scopes)))

    async def indexable(
        self, access: Access, *, after: UUID | None, limit: int, ids: Sequence[UUID] | None = None
    ) -> list[Indexable]:
        return await self._database.read(_indexable, access.scope, str(after or ""), limit, ids)

    async def nearest(self, access: Access, query: VectorQuery) -> Neighbours:
        key = Key(fields(access.scope), query.model_id, len(query.vector))

        def read(connection: Connection) -> Neighbours | Future[None]:
            return self.mirror.use(connection, key, partial(_nearest, connection, access.scope, query))

        while isinstance(answer := await self._database.read(read), Future):
            await asyncio.wrap_future(answer)
        return answer

    async def search(self, access: Access, query: VectorQuery, eligible: ContractSearch) -> Similar:
        return await self._database.read(_search, access.scope, query, eligible)


def _blob(vector: Vector) -> bytes:
    return np.asarray(vector, STORED).tobytes()


def _write(connection: Connection, scope: Scope, embedding: Embedding) -> Write:
    owner = sql.vector_owner(connection, experience_id=str(embedding.id), fields=fields(scope))
    if owner is None:
        return Write("Missing")
    record, number, revision = owner
    written = revision == embedding.revision and sql.put_vector(
        connection,
        record=record,
        scope=number,
        model_id=embedding.model_id,
        dimension=len(embedding.vector),
        content_hash=embedding.content_hash,
        revision=revision,
        now=Instant.now().truncated(),
        vector=_blob(embedding.vector),
    )
    return Write("Written" if written else "Stale", revision)


def _indexable(
    connection: Connection, scope: Scope, after: str, limit: int, ids: Sequence[UUID] | None
) -> list[Indexable]:
    if ids is None:
        rows = sql.indexable_ids(
            connection, fields=fields(scope), statuses=json(ELIGIBLE), after=after, most=limit
        )
    else:
        later = sorted({text for text in map(str, ids) if text > after})
        rows = sql.indexable_ids_among(connection, fields=fields(scope), ids=json(later), most=limit)
    wanted = [id for (id,) in rows]
    sources = {id: source for id, *source in sql.vector_sources(connection, ids=json(wanted))}
    found = []
    for record in (each.record for each in records.get(connection, scope, wanted)):
        model_id, dimension, content_hash = sources.get(str(record.id), (None, None, None))
        reflection = record.payload.reflection
        found.append(
            Indexable(
                id=record.id,
                revision=record.revision,
                eligible=record.status in ELIGIBLE,
                confidence=record.confidence,
                task_id=record.task_id,
                request=record.payload.task_summary,
                lesson=reflection.lesson if reflection else None,
                model_id=model_id,
                dimension=dimension,
                content_hash=content_hash,
            )
        )
    return found


def _nearest(connection: Connection, scope: Scope, query: VectorQuery, matrix: Matrix) -> Neighbours:
    if not matrix:
        kinds = sql.eligible_vector_kinds(connection, fields=fields(scope), model_id=query.model_id)
        return Neighbours(mismatch=kinds and _mismatch(*kinds))
    [unit] = units([_blob(query.vector)])
    asked = {"fields": fields(scope), "now": Instant.now()}
    lapsed = {record for _, record in sql.lapsed_loans(connection, **asked)}
    hits = matrix.nearest(unit, query.limit + len(lapsed), query.skip_lessons)
    live = [record for record in hits if record not in lapsed][: query.limit]
    rows = sorted(sql.wording_heads(connection, records=json(live), **asked), key=lambda row: -hits[row[0]])
    heads = msgspec.convert([row[1:] for row in rows], list[Candidate], strict=False)
    also = {record: query.also[at] for at, record in sql.record_numbers(connection, ids=json(query.also))}
    return Neighbours(
        nearest=[(hits[row[0]], head) for row, head in zip(rows, heads, strict=True)],
        cosines={also[record]: cosine for record, cosine in matrix.cosines(unit, also).items()},
        background=matrix.background(unit),
        sampled=matrix.sampled,
    )


def _search(connection: Connection, scope: Scope, query: VectorQuery, eligible: ContractSearch) -> Similar:
    """Compare every admitted vector, straight from the file."""
    rows = sql.admitted_vectors(
        connection,
        fields=fields(scope),
        statuses=json(eligible.statuses),
        min_confidence=eligible.min_confidence,
        exclude_model_authored=eligible.exclude_model_authored,
        model_id=query.model_id,
        dimension=len(query.vector),
        now=Instant.now(),
    )
    [unit] = units([_blob(query.vector)])
    distances: dict[str, float] = {}
    any_model = this_model = False
    for batch in batches(rows):
        any_model, this_model = True, this_model or any(same for _, same, _ in batch)
        if blobs := {id: blob for id, _, blob in batch if blob is not None}:
            stored = units(list(blobs.values()))
            # Summing row by row gives equal vectors equal distances, which a matrix product may not.
            cosines = (stored * unit).sum(axis=1, dtype=np.float64).clip(-1, 1)
            known = stored.any(axis=1) & unit.any()
            distances.update(zip(blobs, np.where(known, 1 - cosines, math.inf).tolist(), strict=True))
    if not distances:
        return Similar(mismatch=_mismatch(any_model, this_model))
    best = heapq.nsmallest(query.limit, distances, key=lambda id: (distances[id], id))
    return Similar(
        [
            (each.record, distances[str(id)] if distances[str(id)] < math.inf else math.nan)
            for id, each in borrowing.reach(connection, scope, best).items()
        ]
    )


def _mismatch(any_model: bool, this_model: bool) -> Fallback | None:
    if not any_model:
        return None
    return Fallback.DIMENSION_MISMATCH if this_model else Fallback.MODEL_MISMATCH
