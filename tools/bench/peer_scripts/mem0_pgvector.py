# /// script
# requires-python = ">=3.14"
# dependencies = ["mem0ai==2.2.1", "psycopg[binary,pool]"]
# ///

# mypy: disable-error-code="import-not-found"
"""mem0 on pgvector, on its defaults and with no model: `mem0_pgvector.py WORKLOAD_FOLDER URL`."""

import asyncio
import sys
import uuid
from types import SimpleNamespace
from unittest.mock import patch

from mem0 import AsyncMemory
from serving import DIMENSION, TOP, batches, serve, workload

USER = {"user_id": "bench"}


async def main(folder: str, url: str) -> None:
    stored, vectors = workload(folder)
    embedder = SimpleNamespace(embed=lambda text, *_: vectors[text], config=None)
    store = {"connection_string": url, "embedding_model_dims": DIMENSION}
    with (
        patch("mem0.utils.factory.EmbedderFactory.create", return_value=embedder),
        patch("mem0.utils.factory.LlmFactory.create"),
    ):
        memory = AsyncMemory.from_config(
            {
                "vector_store": {"provider": "pgvector", "config": store},
                "history_db_path": f"{folder}/mem0.db",
            }
        )

    async def search(text: str) -> int:
        return len((await memory.search(text, top_k=TOP, filters=USER))["results"])

    await search(stored[0])  # Its tables are made on first use.
    await asyncio.to_thread(input, "{}\n")
    for batch in batches(stored):
        memory.vector_store.insert(
            vectors=[vectors[text] for _, text in batch],
            payloads=[{"data": text, "text_lemmatized": text} | USER for _, text in batch],
            ids=[str(uuid.uuid4()) for _ in batch],
        )
    await serve(search)


asyncio.run(main(*sys.argv[1:]))
