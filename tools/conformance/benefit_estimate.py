"""Assignment rows to the contract's estimate, whatever the size of a page."""

from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.benefit.contract import Fold
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Arm, AssignmentRow
from tools.conformance.cases import Case, expect, load


def _row(row: dict[str, Any]) -> AssignmentRow:
    return AssignmentRow(
        run_id=UUID(row["runId"]),
        arm=Arm(row["arm"]),
        experience_id=UUID(row["experienceId"]),
        assigned_at=Instant.parse(row["assignedAt"]),
        run_outcome=row["runOutcome"],
        run_model=row["runModel"],
        lesson_model=row["lessonModel"],
    )


def _check(folder: Path) -> None:
    options = load(folder / "options.json")
    # A store gives runs in order of ID. Within a run, the case's own order is kept.
    rows = sorted(map(_row, load(folder / "rows.json")["rows"]), key=lambda row: row.run_id)
    expected = load(folder / "expected.json") | {"tracked": True, "outcome": "Found"}
    for size in (1, 2, 7, 1_000):
        fold = Fold(options["minimumRunsPerArm"], options["splitByModel"])
        for page in batched(rows, size, strict=False):
            fold.add(page)
        expect(msgspec.to_builtins(fold.result()), expected, 1e-12)


def cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*/rows.json")):
        yield Case(path.parent.name, partial(_check, path.parent))
