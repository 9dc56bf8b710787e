"""Selection under a cached estimate."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentexperience.core import CONTRACT
from agentexperience.core.benefit.contract import ContractEstimate
from agentexperience.core.benefit.view import contract_view_of
from agentexperience.core.block.eligibility import ineligibility
from agentexperience.core.block.frame import render
from agentexperience.core.block.ranked import Component, Ranked
from agentexperience.core.recall.indexing import candidates_of
from agentexperience.core.recall.selection import Omission, select
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.time import Instant
from tools.conformance.cases import Case, case_folders, expect, load


def cases(folder: Path) -> Iterator[Case]:
    for case in case_folders(folder):
        yield Case(case.name, partial(_check, case))


def _check(case: Path) -> None:
    options = load(case / "options.json")
    policy = replace(
        CONTRACT.benefit, prefer_helpful=options["preferMeasuredHelpful"], per_model=options["perModel"]
    )
    block = replace(CONTRACT.block, max_records=options["maxRecords"], max_bytes=options["maxBytes"])
    eligibility = replace(CONTRACT.eligibility, exclude_model_authored=options["excludeModelAuthored"])
    view = contract_view_of(msgspec.convert(load(case / "estimate.json"), ContractEstimate), policy)
    ranked = {}
    for item in load(case / "records.json"):
        record, parts = record_from_json(item["record"]), item["ranking"]["components"]
        components = msgspec.convert(parts, tuple[Component, ...])
        ranked[record.id] = Ranked(record, score=item["ranking"]["score"], components=components)
    candidates = {each.id: each for each in candidates_of([it.record for it in ranked.values()], block)}
    selection = select(
        [(ranked[id].component("Relevance") or 0, each) for id, each in candidates.items()],
        limit=min(block.max_records, options["requestLimit"] or block.max_records),
        excluded=lambda each: ineligibility(each, eligibility, Instant.now()),
        rank=lambda each, _: ranked[each.id].components,
        policy=CONTRACT.selection,
        steering=view.of(options["model"]) if options["enabled"] else None,
        window=options["requestLimit"],
    )
    selected = [choice.candidate.id for choice in selection.chosen]
    written = render([ranked[id] for id in selected], block)
    omitted = [*selection.omitted, *(Omission(id, reason) for id, reason in written.omitted)]
    actual = {
        "selected": list(map(str, selected)),
        "injected": list(map(str, written.shown)),
        "omitted": [{"experienceId": str(it.id), "reason": it.reason, "detail": it.detail} for it in omitted],
    }
    expect(actual, load(case / "expected.json"))
