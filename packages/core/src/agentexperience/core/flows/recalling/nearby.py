"""The vector channel of one recall. Whatever goes wrong in it, text still answers."""

import asyncio
import heapq
from collections.abc import Callable, Collection, Coroutine
from operator import itemgetter
from typing import Any
from uuid import UUID

from agentexperience.core.flows.embedding import MAX_IN_FLIGHT, ProviderError, Vectors
from agentexperience.core.flows.recalling.search import TextSearch, contract_query
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.flows.sanitize import sanitized
from agentexperience.core.ports import Access
from agentexperience.core.recall import closeness
from agentexperience.core.recall.indexing import candidates_of
from agentexperience.core.recall.merge import merged, vector_relevance
from agentexperience.core.recall.selection import Scored
from agentexperience.core.recall.terms import LONG_REQUEST, embedded_text
from agentexperience.core.record.vectors import Fallback, Neighbours, Vector, VectorQuery

_SHARE_OF_RECALL = 0.7
"""The rest of the recall's time is kept for reading the winners."""


class VectorSearch:
    """Embedding starts when this is made, so that it runs beside the text search."""

    def __init__(self, runtime: Runtime, vectors: Vectors, access: Access, text: str) -> None:
        self._runtime, self._vectors, self._access, self._text = runtime, vectors, access, text
        timeouts = runtime.settings.timeouts
        self._clock = asyncio.get_running_loop().time
        self._deadline = self._clock() + min(timeouts.vectors, timeouts.recall * _SHARE_OF_RECALL)
        self._embedding: asyncio.Task[list[Vector]] | None = None
        self._cosines: dict[UUID, float] = {}
        self._measured: set[UUID] = set()
        self.embedded = embedded_text(text)
        self.vector: Vector | None = None
        self.fallback: Fallback | None = None
        self.reason: str | None = None
        self.unseen = 0.0
        self.usual = 0.0
        try:
            self._embedding = self._start(self._embed)
        except ProviderError as error:
            self.fallback, self.reason = Fallback.PROVIDER_UNAVAILABLE, cause(error)

    def close(self) -> None:
        if self._embedding is not None and self.vector is None:
            self._runtime.tasks.abandon(self._embedding)
        self._embedding = None  # A failed task's traceback leads back here.

    def cosine(self, id: UUID) -> float | None:
        return None if self.fallback else self._cosines.get(id)

    async def fuse(
        self, text: TextSearch, scored: list[Scored], limit: int, skip: Collection[int]
    ) -> list[Scored]:
        """Add the nearest records to those that `text` found, and score all by both."""
        self.unseen = 0.0
        if self.fallback or self._embedding is None:
            return scored
        blamed = Fallback.PROVIDER_UNAVAILABLE
        if self._runtime.settings.selection.merge == "fused":
            limit = (limit + 2) // 3  # A cosine costs more than an overlap, so fewer records get one.
        self._measured.update(
            candidate.id for _, candidate in heapq.nlargest(limit, scored, key=itemgetter(0))
        )
        try:
            if self.vector is None:
                [self.vector] = await self._finish(self._embedding)
            vector, blamed = self.vector, Fallback.SEARCH_FAILED
            query = VectorQuery(
                model_id=self._vectors.embedder.model_id,
                vector=vector,
                limit=limit,
                also=list(self._measured - self._cosines.keys()),
                skip_lessons=list(skip),
            )
            near = await self._finish(self._start(lambda: self._nearest(query)))
            if near.mismatch:
                self.fallback, self.reason = near.mismatch, "the stored vectors are another model's: reindex"
                return scored
            if not near.sampled or not any(vector):
                return scored
            if (policy := self._runtime.settings.selection).merge == "higher":
                closest = [(vector_relevance(cosine), candidate) for cosine, candidate in near.nearest]
                return merged(scored, closest, policy.min_vector_relevance)
            unrelated, blamed = None, Fallback.PROVIDER_UNAVAILABLE
            if closeness.needs_stand_ins(near.background, near.sampled):
                unrelated = await self._finish(self._start(lambda: self._vectors.unrelated(vector)))
        except Exception as error:
            self.fallback, self.reason = blamed, cause(error)
            return scored
        self._cosines |= near.cosines
        for cosine, candidate in near.nearest:
            self._cosines[candidate.id] = max(cosine, self._cosines.get(candidate.id, -1))
        self.usual = closeness.usual(near.background, near.sampled, unrelated)
        self._measured.update(self._cosines)
        every = text.include(candidate for _, candidate in near.nearest)
        overlaps = [each for each in every if each[1].id in self._measured]
        fused = closeness.fused(
            overlaps, self._cosines, self.usual, partly_seen=len(self._text) > LONG_REQUEST
        )
        # Words that all fold into one lesson must not hide another lesson behind them.
        if len({each[1].lesson for each in overlaps}) < limit // 2:
            self.unseen = max((each[0] for each in every if each[1].id not in self._measured), default=0.0)
        if len(near.nearest) >= limit:
            last = min(near.nearest, key=lambda each: each[0])[1].id
            self.unseen = max(self.unseen, *(match for match, candidate in fused if candidate.id == last))
        return fused

    async def _embed(self) -> list[Vector]:
        if (sanitizer := self._runtime.sanitizer) is not None:  # The provider may be a third party.
            self.embedded = embedded_text(await sanitized(self._text, sanitizer))
        return await self._vectors.embed([self.embedded])

    async def _nearest(self, query: VectorQuery) -> Neighbours:
        index, settings = self._vectors.index, self._runtime.settings
        if (near := await index.nearest(self._access, query)) is not None:
            return near
        similar = await index.search(self._access, query, contract_query("", query.limit, settings))
        cosines = {record.id: 1 - distance if distance <= 2 else 0.0 for record, distance in similar.records}
        candidates = candidates_of(
            [record for record, _ in similar.records], settings.block, self._access.scope
        )
        # The nearest records are a biased sample, so only the built-in unrelated texts set the scale.
        nearest = [(cosines[each.id], each) for each in candidates]
        return Neighbours(nearest=nearest, sampled=min(len(nearest), 1), mismatch=similar.mismatch)

    def _start[T](self, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        vectors = self._vectors
        if vectors.lookups >= MAX_IN_FLIGHT:
            raise ProviderError(f"{MAX_IN_FLIGHT} embedder and index calls are in flight already")

        def ended(_: object) -> None:
            vectors.lookups -= 1

        vectors.lookups += 1
        task = asyncio.create_task(work())
        task.add_done_callback(ended)
        return task

    async def _finish[T](self, task: asyncio.Task[T]) -> T:
        return await self._runtime.tasks.finish(task, self._deadline - self._clock())
