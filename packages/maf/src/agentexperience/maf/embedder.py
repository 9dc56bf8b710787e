"""An Agent Framework embedding client as memory's embedder."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import SupportsGetEmbeddings

from agentexperience.core.errors import UsageError
from agentexperience.core.flows.embedding import check_model


class MafEmbedder:
    """Pass one as `Memory(embedder=...)`.

    A client does not say which model it calls, so `model_id` and `dimension` describe it. Neither is sent to
    the client; `options` is, with every call.
    """

    def __init__(
        self,
        client: SupportsGetEmbeddings[str, Any, Any],
        *,
        model_id: str,
        dimension: int,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not callable(getattr(client, "get_embeddings", None)):
            raise UsageError("MafEmbedder needs an embedding client: one with get_embeddings")
        check_model(model_id, dimension)
        self.model_id, self.dimension = model_id, dimension
        self._client, self._options = client, dict(options or {})

    async def embed(self, texts: list[str], /) -> list[Sequence[float]]:
        embeddings = await self._client.get_embeddings(texts, options=dict(self._options) or None)
        return [each.vector for each in embeddings]
