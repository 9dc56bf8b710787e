"""Core's vector index, on pgvector."""

import time
from array import array
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import decode_payload
from agentexperience.core.record.index import ContractSearch
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import ELIGIBLE
from agentexperience.core.record.vectors import (
    BACKGROUND_SAMPLE,
    Embedding,
    Fallback,
    Indexable,
    Neighbours,
    Similar,
    Vector,
    VectorQuery,
    Write,
)
from agentexperience.postgres.borrowing import owner_in
from agentexperience.postgres.faults import PostgresError
from agentexperience.postgres.records import readable
from agentexperience.postgres.sealing.cipher import DataKey, KeyRef
from agentexperience.postgres.search import found_in
from agentexperience.postgres.session import Session
from agentexperience.postgres.store import PostgresStore
from agentexperience.postgres.vault import opened_payload

_SAMPLE_SECONDS = 60.0
_MAX_SAMPLES = 1024


class _Sample(NamedTuple):
    """The mean unit vector of a scope's newest vectors."""

    centre: NDArray[np.float32]
    sampled: int
    mark: tuple[int, int, str]
    """What the database needs in order to tell whether the scope has moved on."""
    taken_at: float


class PostgresVectors:
    """The vectors in the contract's `experience_embeddings`. `clock` dates the rows that are written."""

    def __init__(self, store: PostgresStore, *, clock: Callable[[], Instant] = Instant.now) -> None:
        self._sessions, self._searches, self._clock = store.sessions, store.searches, clock
        self._samples: dict[tuple[object, ...], _Sample] = {}

    async def write(self, access: Access, embeddings: Sequence[Embedding]) -> list[Write]:
        vault, refs = self._sessions.vault, [KeyRef(each.id, access.scope) for each in embeddings]
        keys = await vault.get(refs if vault.seals else (), sealed=False)
        widths = [len(each.vector) for each in embeddings]
        rows = await self._sessions.run(
            access,
            _fetch,
            "write_embeddings",
            [each.id for each in embeddings],
            [each.revision for each in embeddings],
            [each.model_id for each in embeddings],
            [each.content_hash for each in embeddings],
            widths,
            list(accumulate(widths)),
            array("f", b"".join(each.vector for each in embeddings)),
            self._clock().truncated().to_datetime(),
            [
                keys[ref].keyed_hash(each.content_hash) if ref in keys else None
                for ref, each in zip(refs, embeddings, strict=True)
            ],
        )
        # Raises unless the key is destroyed, or the record was sealed a moment ago.
        late = await vault.get(refs[row[0] - 1] for row in rows if row[3])
        writes = [Write("Missing")] * len(embeddings)
        for place, revision, written, keyless in rows:
            if not keyless or refs[place - 1] in late:
                writes[place - 1] = Write("Written" if written else "Stale", revision)
        return writes

    async def remove(self, access: Access, ids: Sequence[UUID]) -> int:
        return len(await self._sessions.run(access, _fetch, "remove_embeddings", ids))

    def forget(self, scopes: Collection[Scope]) -> None:
        self._samples = {key: each for key, each in self._samples.items() if key[0] not in scopes}

    async def indexable(
        self, access: Access, *, after: UUID | None, limit: int, ids: Sequence[UUID] | None = None
    ) -> list[Indexable]:
        page = list(ELIGIBLE), after or UUID(int=0), limit
        if ids is None:
            rows = await self._sessions.run(access, _fetch, "indexable_in_scope", *page)
        else:
            rows = await self._sessions.run(access, _fetch, "indexable_by_id", *page, ids)
        keys = await self._sessions.vault.get(
            KeyRef(row["id"], access.scope) for row in rows if row["sealed"]
        )
        by_id = {ref.id: key for ref, key in keys.items()}
        return [_indexable(dict(row), by_id.get(row["id"])) for row in rows]

    async def nearest(self, access: Access, query: VectorQuery) -> Neighbours | None:
        key, now = (access.scope, query.model_id, len(query.vector)), time.monotonic()
        sample = self._samples.get(key)
        mark = sample.mark if sample and now - sample.taken_at < _SAMPLE_SECONDS else (None, None, None)
        row = await self._searches.run(access, _nearest, query, mark)
        if row is None:
            return None
        if row["sampled"] is not None:
            self._samples.pop(key, None)
            if not row["sampled"]:
                return Neighbours(mismatch=row["mismatch"] and Fallback(row["mismatch"]))
            if len(self._samples) >= _MAX_SAMPLES:
                self._samples.pop(next(iter(self._samples)), None)
            centre, fresh = np.array(row["centre"], np.float32), (row["epoch"], row["size"], row["newest"])
            sample = self._samples[key] = _Sample(centre, row["sampled"], fresh, now)
        assert sample is not None
        found = found_in(row["candidates"], borrows=not self._sessions.exact_scope_only)
        heads = {each.slot: each for each in found.candidates}
        hits = [hit for hit in zip(row["cosines"] or (), row["slots"] or (), strict=True) if hit[1] in heads]
        also = zip(query.also, row["also_cosines"], strict=True)
        vector = np.frombuffer(query.vector, np.float32).astype(np.float64)
        return Neighbours(
            nearest=sorted(((cosine, heads[slot]) for cosine, slot in hits), key=lambda hit: -hit[0]),
            cosines={id: cosine for id, cosine in also if cosine is not None},
            background=float(vector @ sample.centre / ((vector @ vector) ** 0.5 or 1)),
            sampled=sample.sampled,
        )

    async def search(self, access: Access, query: VectorQuery, eligible: ContractSearch) -> Similar:
        rows, mismatch = await self._searches.run(access, _search, query, eligible)
        found = await readable(self._sessions.vault, rows, owner_in)
        return Similar([(record, row[-1]) for record, row in found], mismatch)


def _indexable(cells: dict[str, Any], key: DataKey | None) -> Indexable:
    if (sealed := cells.pop("sealed")) is None:
        return Indexable(**cells)
    if key is None:  # It stays in its page, since a short page means the end.
        return replace(Indexable(**cells), eligible=False, task_id="")
    task_id, text = opened_payload(key, sealed)
    payload = decode_payload(text)
    lesson = payload.reflection.lesson if payload.reflection else None
    return replace(
        Indexable(**cells),
        task_id=task_id,
        request=payload.task_summary,
        lesson=lesson,
        stored_as=key.keyed_hash,
    )


async def _fetch(session: Session, name: str, *arguments: object) -> list[Any]:
    if not session.catalog.embeddings:
        # With this state the catalog is read again on the next call, which then sees a migration.
        raise PostgresError(
            "the database has no table of embeddings that this role may use: "
            "as its owner, run `agentexperience migrate --vectors --role ROLE`",
            "42P01",
        )
    return await session.fetch(name, *arguments)


async def _nearest(session: Session, query: VectorQuery, mark: Sequence[object]) -> Any:
    if session.catalog.embeddings and not session.catalog.nearest_function:
        return None
    asked = query.model_id, _literal(query.vector), query.limit, query.also, query.skip_lessons
    [row] = await _fetch(session, "read_nearest", *asked, BACKGROUND_SAMPLE, *mark)
    return row


def _literal(vector: Vector) -> str:
    """Write a vector as pgvector reads it, which is exact. The driver would inspect each item of an array."""
    return msgspec.json.encode(vector.tolist()).decode()


async def _search(
    session: Session, query: VectorQuery, eligible: ContractSearch
) -> tuple[list[Any], Fallback | None]:
    filters = eligible.statuses, eligible.min_confidence, eligible.exclude_model_authored, query.model_id
    if rows := await _fetch(session, "search_embeddings", *filters, query.vector, query.limit):
        return rows, None
    [(mismatch,)] = await session.fetch("embeddings_mismatch", *filters, len(query.vector))
    return [], mismatch and Fallback(mismatch)
