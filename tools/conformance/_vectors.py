"""Running the steps that write and search vectors, and reading the table that they leave."""

import json
import math
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast
from uuid import UUID

from agentexperience.core import CONTRACT, Memory
from agentexperience.core.flows.embedding import check_vector
from agentexperience.core.recall.merge import vector_relevance
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.index import ContractSearch
from agentexperience.core.record.time import Instant
from agentexperience.core.record.vectors import Embedding, VectorQuery
from agentexperience.postgres.store import PostgresStore
from agentexperience.vectors.postgres import PostgresVectors
from tools.conformance._seeding import access_to, scope_of, seed
from tools.conformance._stores import Site, each_on_stores
from tools.conformance.cases import Case, expect, load
from tools.conformance.record_injection import erase
from tools.testdb import execute

_TABLE = """
SELECT to_jsonb(e) || jsonb_build_object(
           'dimension', dimension::text, 'source_revision', source_revision::text,
           'created_at', (created_at AT TIME ZONE 'UTC') || '+00',
           'updated_at', (updated_at AT TIME ZONE 'UTC') || '+00')
  FROM agent_experience.experience_embeddings e ORDER BY experience_id
"""
_SET_REVISION = "UPDATE agent_experience.experience_records SET revision = $2 WHERE experience_id = $1"


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, _check, ("postgres",))


async def _check(case: Path, site: Site) -> None:
    assert site.postgres
    answers: list[object] = []
    async with Memory(site.url, settings=CONTRACT) as memory:
        await seed(memory, map(record_from_json, load(case / "seed.json")))
        store = cast(PostgresStore, memory.store)
        for step in load(case / "steps.json")["steps"]:
            [(kind, given)] = step.items()
            answer = None
            if kind == "erase":
                await erase(site, given)
            elif kind == "setRevision":
                await execute(
                    site.postgres.owner_url, _SET_REVISION, given["experienceId"], given["revision"]
                )
            else:
                answer = await {"write": _write, "search": _search}[kind](store, given)
            answers.append(answer)
    table = [json.loads(row) for (row,) in await execute(site.postgres.owner_url, _TABLE)]
    expect({"steps": answers, "experience_embeddings": table}, load(case / "expected.json"), 1e-9)


async def _write(store: PostgresStore, step: dict[str, Any]) -> dict[str, Any]:
    embedding = Embedding(
        id=UUID(step["experienceId"]),
        revision=step["sourceRevision"],
        model_id=step["modelId"],
        content_hash=step["contentHash"],
        vector=array("f", step["vector"]),
    )
    check_vector(embedding.model_id, embedding.vector, step["dimension"])
    index = PostgresVectors(store, clock=lambda: Instant.parse(step["now"]))
    [write] = await index.write(access_to(scope_of(step["scope"])), [embedding])
    return {"outcome": write.outcome} | (
        {"currentRevision": write.revision} if write.outcome == "Stale" else {}
    )


async def _search(store: PostgresStore, step: dict[str, Any]) -> dict[str, Any]:
    query = VectorQuery(model_id=step["modelId"], vector=array("f", step["vector"]), limit=step["limit"])
    check_vector(query.model_id, query.vector, len(query.vector))
    eligible = ContractSearch(
        text="",
        statuses=tuple(step["statuses"]),
        min_confidence=step["minConfidence"],
        exclude_model_authored=step["excludeModelAuthored"],
    )
    similar = await PostgresVectors(store).search(access_to(scope_of(step["scope"])), query, eligible)
    rows = [
        {
            "experienceId": str(record.id),
            "distance": None if math.isnan(distance) else distance,
            "relevance": vector_relevance(1 - distance),
        }
        for record, distance in similar.records
    ]
    return {"outcome": similar.mismatch or "Found", "rows": rows}
