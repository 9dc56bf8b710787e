"""A record to the text that the contract embeds, and that text's hash."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from agentexperience.core.recall.summary import content_hash, summary
from tools.conformance.cases import Case, expect, load


def _check(case: dict[str, Any]) -> None:
    text = summary(case["taskId"], case["taskSummary"], case["lesson"])
    expect([text, content_hash(case["modelId"], text)], [case["summary"], case["contentHash"]])


def cases(folder: Path) -> Iterator[Case]:
    for number, case in enumerate(load(folder / "cases.json")):
        yield Case(f"cases[{number}]", partial(_check, case))
