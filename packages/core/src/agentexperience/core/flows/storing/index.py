"""Giving records their vectors: after a commit, and for a whole scope."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.embedding import MAX_IN_FLIGHT, Vectors
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.observer import current, observe, observe_each
from agentexperience.core.ports import Access, Embedder
from agentexperience.core.recall.summary import content_hash, summary
from agentexperience.core.recall.terms import embedded_text
from agentexperience.core.record.ids import as_id
from agentexperience.core.record.values import ELIGIBLE, Record
from agentexperience.core.record.vectors import Embedding, Indexable, Vector

_BATCH = 32
_GRACE = 0.05
_MAX_WAITING = 1000
_STALE = "the record changed while it was being embedded"


class IndexOutcome(StrEnum):
    INDEXED = "Indexed"
    SKIPPED = "Skipped"
    INELIGIBLE = "Ineligible"
    STALE = "Stale"
    MISSING = "Missing"
    PROVIDER_FAILED = "ProviderFailed"
    INDEX_FAILED = "IndexFailed"
    DENIED = "Denied"


_FAULTS = (IndexOutcome.PROVIDER_FAILED, IndexOutcome.INDEX_FAILED, IndexOutcome.DENIED)


class Indexed(msgspec.Struct, frozen=True):
    id: UUID
    outcome: IndexOutcome
    reason: str | None = None


class Rebuilt(msgspec.Struct, frozen=True, kw_only=True):
    """How far a rebuild has come. The three counts after `examined` add up to it."""

    examined: int = 0
    indexed: int = 0
    skipped: int = 0
    failed: int = 0
    resume_after: UUID | None = None
    """None once the whole scope has been examined."""
    reason: str | None = None
    """The last failure's cause."""


class Index:
    """The vectors of one scope."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        if runtime.vectors is None:
            raise UsageError("there is no vector index without an embedder: pass Memory(embedder=...)")
        self._runtime, self._vectors, self._access = runtime, runtime.vectors, access

    async def add(self, id: UUID | str) -> Indexed:
        """Embed one record, unless its vector is current."""
        key = as_id(id)
        with observe("index", experience_id=key) as operation:
            result = await self._add(key)
            operation.ended(result.outcome)
        return result

    async def _add(self, key: UUID) -> Indexed:
        if not self._access.permitted:
            return Indexed(key, IndexOutcome.DENIED)
        found = await self._vectors.index.indexable(self._access, after=None, limit=1, ids=[key])
        results = await _index(self._runtime, self._vectors, self._access, found, {})
        return results[0] if results else Indexed(key, IndexOutcome.MISSING)

    async def rebuild(
        self,
        *,
        ids: Iterable[UUID | str] | None = None,
        after: UUID | str | None = None,
        limit: int | None = None,
        progress: Callable[[Rebuilt], MaybeAwaitable[object]] | None = None,
    ) -> Rebuilt:
        """Embed whatever has no current vector, in ID order. Each batch is committed, so it can resume.

        It stops after `limit` records, or when three batches in a row fail; then it resumes with those.
        """
        if limit is not None and limit < 1:
            raise UsageError("limit must be at least 1")
        with observe("reindex") as operation:
            if not self._access.permitted:
                operation.ended("Denied")
                return Rebuilt(reason="the authorization does not permit this scope")
            wanted = None if ids is None else list(map(as_id, ids))
            return await self._rebuild(wanted, None if after is None else as_id(after), limit, progress)

    async def _rebuild(
        self,
        wanted: list[UUID] | None,
        cursor: UUID | None,
        limit: int | None,
        progress: Callable[[Rebuilt], MaybeAwaitable[object]] | None,
    ) -> Rebuilt:
        counts: Counter[str] = Counter()
        reason, failing, sound = None, 0, cursor or UUID(int=0)
        while True:
            size = _BATCH if limit is None else min(_BATCH, limit - counts.total())
            batch = await self._vectors.index.indexable(self._access, after=cursor, limit=size, ids=wanted)
            results = await _index(self._runtime, self._vectors, self._access, batch, {})
            counts.update(map(_counted_as, results))
            reason = next((each.reason for each in reversed(results) if each.reason), reason)
            failing = failing + 1 if any(each.outcome in _FAULTS for each in results) else 0
            cursor = batch[-1].id if len(batch) == size else None
            if failing == 3:
                cursor = sound
            elif cursor and not failing:
                sound = cursor
            report = Rebuilt(examined=counts.total(), resume_after=cursor, reason=reason, **counts)
            if progress is not None:
                await call(progress, report)
            if cursor is None or counts.total() == limit or failing == 3:
                current("reindex").ended("Failed" if failing else "Completed")
                return report


async def index_new(
    runtime: Runtime, access: Access, records: Sequence[Record], known: Mapping[str, Vector]
) -> None:
    """Embed records that were just committed, reusing the `known` vectors. Outcomes are reported."""
    vectors = runtime.vectors
    assert vectors is not None
    fresh = [_indexable(record) for record in records if record.status in ELIGIBLE]
    results: list[Indexed] = []
    if vectors.writes >= _MAX_WAITING or runtime.tasks.abandoned("index") >= MAX_IN_FLIGHT:
        results = [
            Indexed(each.id, IndexOutcome.PROVIDER_FAILED, "too many calls are in flight") for each in fresh
        ]
    with observe_each("index", ({"experience_id": each.id} for each in fresh)) as operations:
        vectors.writes += 1
        try:
            while len(results) < len(fresh):
                results += await _index(runtime, vectors, access, fresh[len(results) :][:_BATCH], known)
                if results[-1].outcome in _FAULTS:  # The other batches would only wait out the same fault.
                    results += (
                        Indexed(e.id, results[-1].outcome, results[-1].reason) for e in fresh[len(results) :]
                    )
        finally:
            vectors.writes -= 1
        for operation, result in zip(operations, results, strict=True):
            operation.ended(result.outcome)
    for outcome, reason in dict.fromkeys((each.outcome, each.reason) for each in results):
        ids = tuple(each.id for each in results if (each.outcome, each.reason) == (outcome, reason))
        failed = outcome in _FAULTS
        runtime.report(
            Event(
                operation="index",
                outcome=outcome,
                failed=failed,
                stage="Index",
                reason=reason,
                experience_ids=ids,
            )
        )


async def _index(
    runtime: Runtime,
    vectors: Vectors,
    access: Access,
    batch: Sequence[Indexable],
    known: Mapping[str, Vector],
) -> list[Indexed]:
    results: dict[UUID, Indexed] = {}
    due: list[tuple[Indexable, str]] = []
    timeouts, fault = runtime.settings.timeouts, IndexOutcome.PROVIDER_FAILED
    try:
        model_id = vectors.embedder.model_id
        for each in batch:
            text = embedded_text(each.request or "") or each.task_id
            if not each.eligible or not each.confidence >= runtime.settings.eligibility.min_confidence:
                results[each.id] = Indexed(each.id, IndexOutcome.INELIGIBLE)
            elif _is_current(each, text, vectors.embedder):
                results[each.id] = Indexed(each.id, IndexOutcome.SKIPPED)
            else:
                due.append((each, text))
        made = dict(known)
        if texts := list(dict.fromkeys(text for _, text in due if text not in made)):
            answers = await runtime.tasks.within(timeouts.embed, vectors.embed_in_turn(texts), "index")
            made.update(zip(texts, answers, strict=True))
        fault = IndexOutcome.INDEX_FAILED
        embeddings = [
            Embedding(
                id=each.id,
                revision=each.revision,
                model_id=model_id,
                content_hash=content_hash(model_id, text),
                vector=made[text],
            )
            for each, text in due
        ]
        if embeddings:
            writes = await runtime.tasks.within(
                timeouts.background, vectors.index.write(access, embeddings), "index"
            )
            for (each, _), write in zip(due, writes, strict=True):
                outcome = IndexOutcome.INDEXED if write.outcome == "Written" else IndexOutcome(write.outcome)
                results[each.id] = Indexed(each.id, outcome, _STALE if outcome == "Stale" else None)
    except Exception as error:
        return [results.get(each.id) or Indexed(each.id, fault, cause(error)) for each in batch]
    return [results[each.id] for each in batch]


def _is_current(each: Indexable, text: str, embedder: Embedder) -> bool:
    model_id = embedder.model_id
    if each.model_id != model_id or each.dimension != embedder.dimension:
        return False
    # The other libraries embed the summary. Accepting either keeps us from overwriting each other.
    texts = text, summary(each.task_id, each.request, each.lesson)
    return each.content_hash in [each.stored_as(content_hash(model_id, text)) for text in texts]


def _indexable(record: Record) -> Indexable:
    return Indexable(
        id=record.id,
        revision=record.revision,
        eligible=True,
        confidence=record.confidence,
        task_id=record.task_id,
        request=record.payload.task_summary,
        lesson=None,
    )


def _counted_as(result: Indexed) -> str:
    if result.outcome is IndexOutcome.INDEXED:
        return "indexed"
    return "failed" if result.outcome in (*_FAULTS, IndexOutcome.STALE) else "skipped"


async def index_soon(runtime: Runtime, access: Access, record: Record, known: Mapping[str, Vector]) -> None:
    """Index in the background. A short wait usually sees it done, as a script may never close its memory."""
    if runtime.vectors is not None and record.status in ELIGIBLE:
        await asyncio.wait([runtime.tasks.spawn(index_new(runtime, access, [record], known))], timeout=_GRACE)
