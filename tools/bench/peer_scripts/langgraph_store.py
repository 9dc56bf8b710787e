# /// script
# requires-python = ">=3.14"
# dependencies = [
#   "langgraph-checkpoint-postgres==3.3.1",
#   "langgraph-checkpoint-sqlite==3.2.0",
#   "psycopg[binary]",
# ]
# ///

# mypy: disable-error-code="import-not-found"
"""LangGraph's store on its defaults: `langgraph_store.py WORKLOAD_FOLDER URL_OR_FILE`."""

import asyncio
import sys

from langgraph.store.base import PutOp
from langgraph.store.postgres.aio import AsyncPostgresStore
from langgraph.store.sqlite.aio import AsyncSqliteStore
from serving import DIMENSION, TOP, batches, serve, workload

NAMESPACE = ("bench",)


async def main(folder: str, target: str) -> None:
    stored, vectors = workload(folder)

    async def embed(texts: list[str]) -> list[list[float]]:
        return [vectors[text] for text in texts]

    index = {"dims": DIMENSION, "embed": embed, "fields": ["text"]}
    if target.startswith("postgres"):
        opened = AsyncPostgresStore.from_conn_string(target, index=index)
    else:
        opened = AsyncSqliteStore.from_conn_string(target, index=index | {"text_fields": ["text"]})
    async with opened as store:
        await store.setup()
        await asyncio.to_thread(input, "{}\n")
        for batch in batches(stored):
            await store.abatch([PutOp(NAMESPACE, str(number), {"text": text}) for number, text in batch])

        async def search(text: str) -> int:
            return len(await store.asearch(NAMESPACE, query=text, limit=TOP))

        await serve(search)


asyncio.run(main(*sys.argv[1:]))
