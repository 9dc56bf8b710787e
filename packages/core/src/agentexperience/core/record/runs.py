"""A run on its way to becoming a record."""

from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import Attempt, Environment, Outcome, Provenance


class Ending(StrEnum):
    """How a run ended, which says nothing of whether it succeeded."""

    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class Call(msgspec.Struct, frozen=True, kw_only=True):
    """A tool call once it is prepared: storable, classified and redacted."""

    tool: str
    arguments: dict[str, Any]
    result: str | None
    error: str | None
    """The call failed when this is not None."""
    safe_class: str | None = None
    """The failure in words that the host wrote: a raised type, an exit code, an HTTP status or a label."""
    message_digest: int | None = None
    """Stands for the constant words of a raised exception's message, which is not kept."""
    attempt: int = 0
    started_at: Instant
    duration: Duration


class FinishedRun(msgspec.Struct, frozen=True, kw_only=True):
    """What a verifier sees: every call, however many the record will keep."""

    id: UUID
    task_id: str
    task: str | None
    calls: tuple[Call, ...]
    ending: Ending
    result: str | None = None
    """The agent's final answer."""
    error: str | None = None


class CapturedRun(msgspec.Struct, frozen=True, kw_only=True):
    """A run within the contract's capture rules. `ending` is None while it is open."""

    id: UUID
    task_id: str
    task: str | None
    scope: Scope
    environment: Environment
    provenance: Provenance
    attempts: tuple[Attempt, ...] = ()
    started_at: Instant
    ending: Ending | None = None
    ended_at: Instant | None = None


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """What the host's evidence says of a run."""

    outcome: Outcome
    completion_score: float
    required_checks: tuple[str, ...]
    closed_round_id: UUID | None
