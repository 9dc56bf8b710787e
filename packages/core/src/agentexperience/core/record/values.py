"""The stored record, member for member as the contract has it."""

from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.trust import Trust

MODEL_KEY = "agentexperience.model"
"""The environment metadata key under which a run's model is kept."""

MODEL_REFLECTOR = "AgentExperience.ChatClientExperienceReflector/"


class Status(StrEnum):
    CANDIDATE = "Candidate"
    VALIDATED = "Validated"
    QUARANTINED = "Quarantined"
    CONTESTED = "Contested"
    STALE = "Stale"
    SUPERSEDED = "Superseded"
    REVOKED = "Revoked"
    REINFORCED = "Reinforced"


ELIGIBLE = frozenset({Status.VALIDATED, Status.REINFORCED})
"""The only statuses that are ever recalled."""


class Verification(StrEnum):
    UNKNOWN = "Unknown"
    VERIFIED = "Verified"
    FAILED = "Failed"


class CheckResult(StrEnum):
    PASS = "Pass"
    FAIL = "Fail"
    UNKNOWN = "Unknown"


class _Member(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A payload object. A field with a default is left out when absent; every other is always written."""


class ToolCall(_Member, frozen=True, kw_only=True):
    tool_call_id: UUID
    sequence_number: int
    tool_name: str
    arguments: dict[str, Any]
    started_at: Instant
    duration: Duration
    result: str | None
    error: str | None
    """The call failed when this is not None, even if it is empty."""
    recipe_excerpt: str | None = None


class Attempt(_Member, frozen=True, kw_only=True):
    attempt_id: UUID
    sequence_number: int
    started_at: Instant
    duration: Duration
    tool_calls: tuple[ToolCall, ...]
    result: str | None
    error: str | None


class Evidence(_Member, frozen=True, kw_only=True):
    evidence_id: UUID
    verification_round_id: UUID
    artifact_revision: str
    check_id: str
    kind: str
    result: CheckResult
    producer: str
    detail: str | None
    captured_at: Instant


class Outcome(_Member, frozen=True, kw_only=True):
    status: Verification
    evidence: tuple[Evidence, ...]
    reason: str | None
    evaluated_at: Instant


class Reflection(_Member, frozen=True, kw_only=True):
    reflection_id: UUID
    experience_run_id: UUID
    lesson: str
    successful_approaches: tuple[str, ...]
    failed_approaches: tuple[str, ...]
    preconditions: tuple[str, ...]
    warnings: tuple[str, ...]
    reuse_guidance: str | None
    evidence_ids: tuple[UUID, ...]
    verification_status: Verification
    completion_score: float
    verification_rule_version: str
    producer: str
    created_at: Instant
    authorship: str = "Deterministic"

    @property
    def model_authored(self) -> bool:
        return self.authorship != "Deterministic" or self.producer.startswith(MODEL_REFLECTOR)


class Environment(_Member, frozen=True, kw_only=True):
    host_name: str
    runtime_version: str
    operating_system: str
    application_version: str | None
    metadata: dict[str, str]


class Exposure(_Member, frozen=True, kw_only=True):
    """A record that a run was shown."""

    experience_id: UUID
    revision: int


class Provenance(_Member, frozen=True, kw_only=True):
    source: str
    source_version: str | None
    recorded_at: Instant
    correlation_id: str | None
    exposed_to: tuple[Exposure, ...] = ()


class Signature(_Member, frozen=True, kw_only=True):
    key_id: str
    algorithm: str
    value: str


class Payload(_Member, frozen=True, kw_only=True):
    task_summary: str | None
    attempts: tuple[Attempt, ...]
    outcome: Outcome
    completion_score: float
    reflection: Reflection | None
    environment: Environment
    provenance: Provenance
    closed_round_id: UUID | None = None
    origin: str = "HostWritten"
    provenance_signature: Signature | None = None


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """One run, its verdict and its lesson."""

    id: UUID
    source_run_id: UUID
    scope: Scope
    task_id: str
    status: Status
    confidence: float
    supporting: int
    contradictions: int
    revision: int
    created_at: Instant
    updated_at: Instant
    payload: Payload
    trust: Trust = Trust()
    """What its signature confirmed when it was read."""

    @property
    def model_authored(self) -> bool:
        return self.payload.reflection is not None and self.payload.reflection.model_authored


class LifecycleEvent(msgspec.Struct, frozen=True, kw_only=True):
    """One change of a record's status. Applying it takes the record to `expected_revision` + 1."""

    event_id: UUID
    experience_id: UUID
    prior_status: Status | None
    current_status: Status
    reason: str
    producer: str
    occurred_at: Instant
    expected_revision: int
