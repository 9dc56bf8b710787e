"""The lessons listing, on a store seeded with the case's records."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentexperience.core import CONTRACT, Identity, LessonPage, Memory
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.time import Instant
from tools.conformance._seeding import scope_of, seed
from tools.conformance._stores import Site, each_on_stores
from tools.conformance._tables import seed_injections
from tools.conformance.cases import Case, expect, load


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, _check)


async def _check(case: Path, site: Site) -> None:
    given, query = load(case / "seed.json"), load(case / "query.json")
    now = Instant.parse(query["now"]).to_datetime()
    async with Memory(site.url, settings=CONTRACT, clock=lambda: now) as memory:
        await seed(memory, map(record_from_json, given["records"]))
        await seed_injections(site, given["injections"])
        mine = memory.acting_as(Identity(principal="conformance", scope=scope_of(query["scope"])))
        page = await mine.lessons(
            limit=query["limit"], statuses=query["statuses"], include_ineligible=query["includeIneligible"]
        )
    expect(_as_json(page), _with_canonical_instants(load(case / "expected.json")))


def _as_json(page: LessonPage) -> dict[str, Any]:
    return {
        "outcome": str(page.outcome),
        "generatedAt": str(page.generated_at.truncated()),
        "hasMore": page.has_more,
        "outOfScopeDropped": page.out_of_scope_dropped,
        "injectionsTracked": page.injections_tracked,
        "lessons": [
            {
                "experienceId": str(item.id),
                "taskId": item.task_id,
                "status": str(item.status),
                "confidence": item.confidence,
                "createdAt": str(item.created_at),
                "updatedAt": str(item.updated_at),
                "checks": [
                    {"checkId": check.check_id, "evidenceKind": check.kind, "result": str(check.result)}
                    for check in item.checks
                ],
                "blockText": item.block,
                "isEligible": item.eligible,
                "ineligibility": item.ineligibility and str(item.ineligibility),
                "ineligibleReason": item.reason,
                "lastInjectedAt": item.last_injected_at and str(item.last_injected_at),
                "injectionCount": item.injection_count,
            }
            for item in page.items
        ],
    }


def _with_canonical_instants(page: dict[str, Any]) -> dict[str, Any]:
    for holder in (page, *page["lessons"]):
        for name, value in holder.items():
            if name.endswith("At") and value:
                holder[name] = str(Instant.parse(value).truncated())
            elif name == "confidence":
                holder[name] = float(value)
    return page
