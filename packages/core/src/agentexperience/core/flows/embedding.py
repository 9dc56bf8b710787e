"""Calling the host's embedder, and checking what it gives back."""

import asyncio
import inspect
import math
import threading
from array import array
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

from agentexperience.core.callbacks import call
from agentexperience.core.errors import ExperienceError, UsageError
from agentexperience.core.ports import Embedder, VectorIndex
from agentexperience.core.recall.closeness import UNRELATED
from agentexperience.core.record.vectors import Vector
from agentexperience.core.text import is_blank, is_storable, length

MAX_IN_FLIGHT = 16
_LEARNING_SECONDS = 10
_MAX_MODEL_ID, _MAX_DIMENSION = 256, 16_000


class ProviderError(ExperienceError):
    """The embedder's answer cannot be used."""


def check_model(model_id: object, dimension: object, fault: type[ExperienceError] = UsageError) -> None:
    """Raise unless a store can keep vectors of this model."""
    if not isinstance(model_id, str) or is_blank(model_id) or length(model_id) > _MAX_MODEL_ID:
        raise fault(f"the embedder's model_id must be text of 1 to {_MAX_MODEL_ID} characters")
    if not is_storable(model_id):
        raise fault("the embedder's model_id must not hold NUL or a lone surrogate")
    if not isinstance(dimension, Integral) or not 1 <= int(dimension) <= _MAX_DIMENSION:
        raise fault(f"the embedder's dimension must be a whole number from 1 to {_MAX_DIMENSION:,}")


def check_vector(model_id: object, vector: Vector, dimension: int) -> None:
    """Raise unless a store may be given this vector."""
    check_model(model_id, dimension, ProviderError)
    if len(vector) != dimension:
        raise ProviderError(f"the embedder gave {len(vector)} components, and its dimension is {dimension}")
    if not math.isfinite(sum(vector)):
        raise ProviderError("the embedder gave a component that is not finite")


class Vectors:
    """A memory's embedder and its index."""

    def __init__(self, embedder: Embedder, index: VectorIndex) -> None:
        if not callable(getattr(embedder, "embed", None)):
            raise UsageError("an embedder needs model_id, dimension and async embed(texts)")
        self.embedder, self.index = embedder, index
        self.lookups = 0
        """How many look-ups are in flight, abandoned ones included."""
        self.writes = 0
        self._turns = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._threads = threading.Semaphore(MAX_IN_FLIGHT)
        self._centres: dict[str, list[float]] = {}
        self._learning: asyncio.Task[None] | None = None

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        embed = self.embedder.embed
        answers: Any = await call(embed if inspect.iscoroutinefunction(embed) else self._block, list(texts))
        try:
            vectors = [array("f", each.tolist() if hasattr(each, "tolist") else each) for each in answers]
        except TypeError, OverflowError:
            raise ProviderError("the embedder must give a list of numbers for each text") from None
        if len(vectors) != len(texts):
            raise ProviderError(f"the embedder gave {len(vectors)} vectors for {len(texts)} texts")
        for vector in vectors:
            check_vector(self.embedder.model_id, vector, self.embedder.dimension)
        return vectors

    async def embed_in_turn(self, texts: Sequence[str]) -> list[Vector]:
        """Embed for the index, which can wait, so that a burst of runs is no burst of provider calls."""
        async with self._turns:
            return await self.embed(texts)

    def _block(self, texts: list[str]) -> Any:
        """Call a sync embedder. Its thread outlives a cancelled task, so threads are counted as well."""
        if not self._threads.acquire(blocking=False):
            raise ProviderError(f"{MAX_IN_FLIGHT} embedder calls are in flight already")
        try:
            answers: Any = self.embedder.embed(texts)
            # A generator does its work when it is read, so it is read on this thread.
            return list(answers) if isinstance(answers, Iterator) else answers
        finally:
            self._threads.release()

    async def unrelated(self, vector: Vector) -> float | None:
        """Return the mean cosine to texts that have nothing to do with it. They are embedded once."""
        model_id = self.embedder.model_id
        if model_id not in self._centres:
            task = self._learning
            if task is None or task.done() or task.get_loop() is not asyncio.get_running_loop():
                task = self._learning = asyncio.create_task(self._learn(model_id))
                task.add_done_callback(lambda done: done.cancelled() or done.exception())
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                # This recall is out of time. Were the work dropped, a slow embedder would never finish it.
                await asyncio.wait([task])
                raise
            task.result()
        centre = self._centres.get(model_id)
        return math.sumprod(vector, centre) / (math.hypot(*vector) or 1) if centre else None

    async def _learn(self, model_id: str) -> None:
        try:
            async with asyncio.timeout(_LEARNING_SECONDS):
                units = list(map(_unit, await self.embed(UNRELATED)))
        except LookupError:  # A table of precomputed vectors knows only its own texts.
            units = []
        self._centres[model_id] = [sum(column) / len(units) for column in zip(*units, strict=True)]


def _unit(vector: Vector) -> list[float]:
    norm = math.hypot(*vector) or 1
    return [each / norm for each in vector]
