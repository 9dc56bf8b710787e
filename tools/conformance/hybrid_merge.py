"""The text and vector channels' candidates to one list."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from agentexperience.core.recall.merge import merged
from tools.conformance.cases import Case, expect, load


class _Found(NamedTuple):
    id: UUID
    channel: str


def _check(case: dict[str, Any]) -> None:
    text, vector = (
        [(float(each["relevance"]), _Found(UUID(each["experienceId"]), channel)) for each in case[channel]]
        for channel in ("text", "vector")
    )
    actual = [
        {"experienceId": str(found.id), "relevance": _comparable(relevance), "from": found.channel}
        for relevance, found in merged(text, vector, case["minimumVectorRelevance"])
    ]
    expect(actual, [each | {"relevance": _comparable(float(each["relevance"]))} for each in case["merged"]])


def _comparable(relevance: float) -> float | str:
    return "NaN" if math.isnan(relevance) else relevance


def cases(folder: Path) -> Iterator[Case]:
    for number, case in enumerate(load(folder / "cases.json")):
        yield Case(f"cases[{number}]", partial(_check, case))
