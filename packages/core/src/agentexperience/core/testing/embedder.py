"""An embedder whose idea of meaning is written in the test."""

import hashlib
import math
from collections.abc import Iterable, Mapping

from agentexperience.core.errors import UsageError
from agentexperience.core.recall.terms import reading

_TOPIC_WEIGHT = 4.0


class ScriptedEmbedder:
    """Pass one as `Memory(embedder=...)`. It gives the same vectors in every process.

    `topics` maps a name to words or phrases that mean it: `{"refund": ["money back", "reimburse"]}`. Texts
    that share a topic are near, and each other shared word brings them a little nearer.
    """

    def __init__(
        self,
        topics: Mapping[str, Iterable[str]] | None = None,
        *,
        model_id: str = "scripted",
        dimension: int = 256,
    ) -> None:
        if dimension < 1:
            raise UsageError("dimension must be at least 1")
        self.model_id, self.dimension = model_id, dimension
        self.calls: list[list[str]] = []
        """The texts of each call so far."""
        self._phrases = [
            (topic, frozenset(reading(phrase).terms))
            for topic, phrases in (topics or {}).items()
            for phrase in (topic, *([phrases] if isinstance(phrases, str) else phrases))
        ]

    async def embed(self, texts: list[str], /) -> list[list[float]]:
        self.calls.append(list(texts))
        return [self.vector(text) for text in texts]

    def vector(self, text: str) -> list[float]:
        """Return a text's vector, without recording a call."""
        words = set(reading(text).terms)
        found = [(topic, phrase) for topic, phrase in self._phrases if phrase and phrase <= words]
        weights = dict.fromkeys(sorted(words.difference(*(phrase for _, phrase in found))), 1.0)
        weights |= {f"topic {topic}": _TOPIC_WEIGHT for topic, _ in found}
        total = [0.0] * self.dimension
        for feature, weight in weights.items():
            noise = hashlib.shake_128(f"{self.model_id}\x1f{feature}".encode()).digest(self.dimension)
            total = [so_far + weight * (byte - 127.5) for so_far, byte in zip(total, noise, strict=True)]
        norm = math.hypot(*total) or 1
        return [each / norm for each in total]
