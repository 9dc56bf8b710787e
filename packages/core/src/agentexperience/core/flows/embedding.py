"""Calling the host's embedder, and checking what it gives back."""

import math
from array import array
from collections.abc import Sequence
from operator import mul
from typing import Any

from agentexperience.core.callbacks import call
from agentexperience.core.errors import ExperienceError, UsageError
from agentexperience.core.ports import Embedder, VectorIndex
from agentexperience.core.recall.closeness import UNRELATED
from agentexperience.core.record.vectors import Vector
from agentexperience.core.text import is_blank, is_storable, length

MAX_IN_FLIGHT = 16
_MAX_MODEL_ID, _MAX_DIMENSION = 256, 16_000


class ProviderError(ExperienceError):
    """The embedder's answer cannot be used."""


def check_vector(model_id: object, vector: Vector, dimension: int) -> None:
    """Raise unless a store may be given this vector."""
    if not isinstance(model_id, str) or is_blank(model_id) or length(model_id) > _MAX_MODEL_ID:
        raise ProviderError(f"the embedder's model_id must be text of 1 to {_MAX_MODEL_ID} characters")
    if not is_storable(model_id):
        raise ProviderError("the embedder's model_id must not hold NUL or a lone surrogate")
    if len(vector) != dimension or not 1 <= len(vector) <= _MAX_DIMENSION:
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
        self._unrelated: tuple[str, list[float]] | None = None

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        answers: Any = await call(self.embedder.embed, list(texts))
        vectors = [array("f", each.tolist() if hasattr(each, "tolist") else each) for each in answers]
        if len(vectors) != len(texts):
            raise ProviderError(f"the embedder gave {len(vectors)} vectors for {len(texts)} texts")
        for vector in vectors:
            check_vector(self.embedder.model_id, vector, self.embedder.dimension)
        return vectors

    async def unrelated(self, vector: Vector) -> float | None:
        """Return the mean cosine to texts that have nothing to do with it. They are embedded once."""
        model_id = self.embedder.model_id
        if self._unrelated is None or self._unrelated[0] != model_id:
            self._unrelated = model_id, []
            try:
                units = list(map(_unit, await self.embed(UNRELATED)))
            except LookupError:  # A table of precomputed vectors knows only its own texts.
                return None
            except BaseException:
                self._unrelated = None
                raise
            self._unrelated = model_id, [sum(column) / len(units) for column in zip(*units, strict=True)]
        centre = self._unrelated[1]
        return sum(map(mul, vector, centre)) / (math.hypot(*vector) or 1) if centre else None


def _unit(vector: Vector) -> list[float]:
    norm = math.hypot(*vector) or 1
    return [each / norm for each in vector]
