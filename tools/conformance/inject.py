"""Ranked records to a block, byte for byte."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from agentexperience.core import CONTRACT
from agentexperience.core.block.frame import render
from agentexperience.core.block.policy import BlockPolicy, FailureDetail
from agentexperience.core.block.ranked import Component, Ranked
from agentexperience.core.record.codec import record_from_json
from tools.conformance.cases import Case, case_folders, expect, load

_FAILURE_DETAILS: dict[str, FailureDetail] = {"ErrorClass": "class", "Excerpt": "excerpt", "None": "none"}


def _check(case: Path) -> None:
    options = load(case / "options.json")
    policy = BlockPolicy(
        layout=options["rendering"].lower(),
        detail=CONTRACT.block.detail,
        failure_detail=_FAILURE_DETAILS[options["failureDetail"]],
        max_records=options["maxRecords"],
        max_bytes=options["maxBytes"],
        keep_arguments={tool: tuple(keys) for tool, keys in (options.get("approachArguments") or {}).items()},
        recipe_excerpts=frozenset(options.get("recipeExcerpts") or ()),
    )
    ranked = [
        Ranked(
            record_from_json(item["record"]),
            score=item["ranking"]["score"],
            components=msgspec.convert(item["ranking"]["components"], tuple[Component, ...]),
        )
        for item in load(case / "records.json")
    ]
    expect(render(ranked, policy).text, (case / "expected-block.txt").read_bytes().decode())


def cases(folder: Path) -> Iterator[Case]:
    for case in case_folders(folder):
        yield Case(case.name, partial(_check, case))
