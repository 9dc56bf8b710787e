"""Error text to error class."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from agentexperience.core.record.error_class import error_class
from tools.conformance.cases import Case, expect, load


def _check(case: dict[str, Any]) -> None:
    expect(error_class(case["error"]), case["class"])


def cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("cases*.json")):
        for index, case in enumerate(load(path)):
            yield Case(f"{path.stem}[{index}]", partial(_check, case))
