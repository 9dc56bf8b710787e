"""A run's ID and a salt to its arm."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from agentexperience.core.benefit.assign import arm_of, fraction
from agentexperience.core.benefit.policy import HoldoutPolicy
from tools.conformance.cases import Case, expect, load


def _check(case: dict[str, Any]) -> None:
    run_id, salt = UUID(case["runId"]), case["salt"]
    expect(f"{fraction(run_id, salt):.15g}", f"{case['fraction']:.15g}")
    for each in case["arms"]:
        expect(arm_of(run_id, HoldoutPolicy(rate=each["rate"], salt=salt)), each["arm"])


def cases(folder: Path) -> Iterator[Case]:
    for number, case in enumerate(load(folder / "cases.json")["cases"]):
        yield Case(f"cases[{number}]", partial(_check, case))
