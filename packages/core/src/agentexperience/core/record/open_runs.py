"""A run that spans invocations, as a store keeps it between them."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.record.runs import Call, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.trials import Arm, Usage
from agentexperience.core.record.values import Exposure


class KeyedRun(msgspec.Struct, frozen=True, kw_only=True):
    """A key's row. It outlives the run's finalization, so that a later verdict still finds the record."""

    key: str
    version: int
    """One more with each write."""
    run_id: UUID
    task_id: str
    subject: str | None
    deadline: Instant
    state: str | None
    """`Turns` as JSON, or None once the run has been finalized."""
    holdout: float = 0.0
    """The rate when the run was opened, which every invocation of it goes by."""
    began: Instant | None = None
    """When the invocation that writes this began; it is not stored. The write raises
    `SubjectErasedError` if the subject has been erased since."""


class Turns(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one or more invocations did: prepared, redacted and sanitized."""

    started_at: Instant
    source: str
    correlation_id: str | None = None
    metadata: dict[str, str] = {}
    model: str | None = None
    requests: tuple[str, ...] = ()
    """Those of the opening only."""
    calls: tuple[Call, ...] = ()
    attempt_errors: tuple[str | None, ...] = ()
    result: str | None = None
    tools: tuple[ToolSpec, ...] = ()
    exposures: tuple[Exposure, ...] = ()
    marks: tuple[int, ...] = ()
    hinted: tuple[str, ...] = ()
    """The failures for which a hint has been given."""
    doubted: tuple[str, ...] = ()
    """The tools whose last call proves nothing: its turn broke off, or the host has failed the run since."""
    evaluation: Evaluation | None = None
    """The last verdict, which did not pass."""
    arm: Arm | None = None
    usage: Usage = Usage()
    """Summed only in a holdout, and over all calls, however many are kept."""
    count: int = 0
    last_began: Instant | None = None
    """When the newest invocation began."""
    applied: tuple[UUID, ...] = ()
    """The last invocations to be added, so that a retry adds none twice."""


def keyed_run_from(row: Sequence[Any]) -> KeyedRun:
    """Read a row whose columns are in the order of the fields, with the deadline in ticks."""
    key, version, run_id, task_id, subject, deadline, state, holdout = row
    return KeyedRun(
        key=key,
        version=version,
        run_id=UUID(str(run_id)),
        task_id=task_id,
        subject=subject,
        deadline=Instant(deadline),
        state=state,
        holdout=holdout,
    )
