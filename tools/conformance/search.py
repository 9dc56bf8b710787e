"""The contract's text search, which only PostgreSQL has, and the ranking of its rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from agentexperience.core import CONTRACT, Memory, Record
from agentexperience.core.ports import ContractSearcher
from agentexperience.core.recall.indexing import candidates_of
from agentexperience.core.recall.ranking import components
from agentexperience.core.recall.selection import select
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.index import ContractSearch
from agentexperience.core.record.time import Instant
from tools.conformance._seeding import access_to, scope_of, seed
from tools.conformance._stores import Site, each_on_stores
from tools.conformance.cases import Case, expect, load


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, _check, ("postgres",))


async def _check(case: Path, site: Site) -> None:
    query = load(case / "query.json")
    search = ContractSearch(
        text=query["taskText"],
        statuses=tuple(query["statuses"]),
        min_confidence=query["minConfidence"],
        limit=query["limit"],
        exclude_model_authored=query["excludeModelAuthored"],
        minimum_matched_terms=query["minimumMatchedTerms"],
    )
    async with Memory(site.url, settings=CONTRACT) as memory:
        await seed(memory, map(record_from_json, load(case / "seed.json")))
        store = cast(ContractSearcher, memory.store)
        rows = await store.search_text(access_to(scope_of(query["scope"])), search)
    kept = rows[: CONTRACT.selection.candidates]
    actual = {
        "rows": [{"experienceId": str(record.id), "relevance": relevance} for record, relevance in rows],
        "truncated": len(rows) > len(kept),
        "ranked": _ranked(kept, query["preferredEnvironment"], Instant.parse(query["now"])),
    }
    expect(actual, load(case / "expected.json"), 1e-9)


def _ranked(rows: list[tuple[Record, float]], preferred: dict[str, str], now: Instant) -> list[Any]:
    candidates = {each.id: each for each in candidates_of([record for record, _ in rows], CONTRACT.block)}
    selection = select(
        [(relevance, candidates[record.id]) for record, relevance in rows],
        limit=len(rows),
        excluded=lambda _: None,
        rank=lambda candidate, match: components(candidate, match, preferred, now, CONTRACT.ranking),
        policy=CONTRACT.selection,
    )
    return [
        {
            "experienceId": str(choice.candidate.id),
            "score": choice.score,
            "components": [{"kind": c.kind, "value": c.value, "weight": c.weight} for c in choice.components],
        }
        for choice in selection.chosen
    ]
