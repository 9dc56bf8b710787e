"""What a recall is asked, and what it answers."""

from collections.abc import Container, Mapping
from enum import StrEnum
from uuid import UUID

import msgspec

from agentexperience.core.block.ranked import Component, Ranked
from agentexperience.core.errors import StoreError
from agentexperience.core.flows.recalling.nearby import VectorSearch
from agentexperience.core.flows.recalling.thread import Thread
from agentexperience.core.recall.selection import Omission
from agentexperience.core.record.values import MODEL_KEY
from agentexperience.core.record.vectors import Fallback


class RecallOutcome(StrEnum):
    COMPLETED = "Completed"
    TIMED_OUT = "TimedOut"
    DENIED = "Denied"
    FAILED = "Failed"

    def require_completed(self, reason: str | None) -> None:
        """Raise for a caller that is no agent, and must not take a fault for an empty answer."""
        if self is not RecallOutcome.COMPLETED:
            raise StoreError(f"recall ended as {self}: {reason}")


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    """A record that the block shows."""

    id: UUID
    task_id: str
    revision: int
    confidence: float
    score: float
    components: tuple[Component, ...]
    shared_terms: tuple[str, ...]
    """The request's terms that the record's own request holds too."""
    cosine: float | None
    verified_runs: int
    total_runs: int
    borrowed: bool = False
    """Whether it is another scope's, shared by a grant."""


class Recalled(msgspec.Struct, frozen=True, kw_only=True):
    """What memory has for a request. `Completed` with no lessons means that nothing fits."""

    outcome: RecallOutcome
    block: str = ""
    lessons: tuple[Lesson, ...] = ()
    omitted: tuple[Omission, ...] = ()
    withdrawn: tuple[UUID, ...] = ()
    """The records, delivered earlier on the thread, that the block withdraws."""
    withheld: tuple[UUID, ...] = ()
    """The records that the run was due, and was denied because it is held out."""
    truncated: bool = False
    """More records matched than were looked at."""
    fallback: Fallback | None = None
    """Why text alone answered."""
    bar: float = 0.0
    """The relevance that a lesson had to reach."""
    environment_unrestricted: bool = True
    reason: str | None = None
    correlation_id: str | None = None


class Request(msgspec.Struct, frozen=True, kw_only=True):
    text: str
    """Prepared already: redacted and within its limit."""
    limit: int
    window: int | None = None
    """The limit, if the host named one itself."""
    model: str | None = None
    """The agent's, for verdicts by model."""
    required: Mapping[str, str] = {}
    preferred: Mapping[str, str] = {}
    correlation_id: str | None = None
    tools: frozenset[str] | None = None
    """All the tools that the agent has, where that is known."""
    thread: Thread | None = None
    """The conversation's state, where earlier blocks stay in the model's context."""
    held_out: bool = False
    """The block will not be delivered, so nothing is staged on the thread."""

    def fits(self, metadata: Mapping[str, str]) -> bool:
        return all(key == MODEL_KEY or metadata.get(key) == value for key, value in self.required.items())


def lesson_of(
    ranked: Ranked, terms: str = "", asked: Container[str] = (), nearby: VectorSearch | None = None
) -> Lesson:
    record = ranked.record
    return Lesson(
        id=record.id,
        task_id=record.task_id,
        revision=record.revision,
        confidence=record.confidence,
        score=ranked.score,
        components=ranked.components,
        shared_terms=tuple(term for term in terms.split(" ") if term in asked),
        cosine=nearby.cosine(record.id) if nearby else None,
        verified_runs=ranked.verified_runs,
        total_runs=ranked.total_runs,
        borrowed=ranked.permit is not None,
    )
