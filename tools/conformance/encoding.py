"""Instants, durations, identifiers and derived IDs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.identity import Scope, require_name
from agentexperience.core.record.codec import convert, to_builtins
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.time import Duration, Instant
from tools.conformance.cases import Case, expect, load


def _name(text: str) -> str:
    require_name("the ID", text)
    return text


def _experience_id(given: dict[str, Any]) -> UUID:
    fields = (given["scopeUtf16"][f"{name}Id"] for name in Scope.__struct_fields__)
    scope = [None if units is None else "".join(map(chr, units)) for units in fields]
    return experience_id(UUID(given["runId"]), scope)


_READERS: dict[str, Callable[[Any], object]] = {
    "instant": partial(convert, kind=Instant),
    "duration": partial(convert, kind=Duration),
    "non-blank": _name,
    "task-id": _name,
    "experience-id": _experience_id,
}


def _check(case: dict[str, Any]) -> None:
    try:
        value = _READERS[case["kind"]](case["input"])
    except FormatError, UsageError:
        value = None
    expect(
        {"valid": value is not None, "canonical": to_builtins(value)},
        {"valid": case["valid"], "canonical": case["canonical"]},
    )


def cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("cases*.json")):
        for index, case in enumerate(load(path)):
            yield Case(f"{path.stem}[{index}] {case['kind']}", partial(_check, case))
