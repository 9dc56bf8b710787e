"""A record's first state, and the event that says how it got there."""

from agentexperience.core.errors import UsageError
from agentexperience.core.governance.engine import score
from agentexperience.core.record.ids import experience_id, initial_event_id
from agentexperience.core.record.numbers import shortest
from agentexperience.core.record.runs import CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import (
    LifecycleEvent,
    Payload,
    Record,
    Reflection,
    Status,
    Verification,
)

PRODUCER = "AgentExperience.ExperienceFinalizationService/1.0.0"
INITIAL_CONFIDENCE = score(1, 0)
"""The run itself is the first supporting validation."""


def finalized(run: CapturedRun, evaluation: Evaluation, reflection: Reflection | None, at: Instant) -> Record:
    """Make a completed run's record. Only a verified run with a screened reflection is `Validated`."""
    if run.ending is None:
        raise UsageError("a run must be completed before it is finalized")
    validated = reflection is not None and evaluation.outcome.status == Verification.VERIFIED
    at = at.truncated()
    return Record(
        id=experience_id(run.id, run.scope),
        source_run_id=run.id,
        scope=run.scope,
        task_id=run.task_id,
        status=Status.VALIDATED if validated else Status.QUARANTINED,
        confidence=INITIAL_CONFIDENCE if validated else 0.0,
        supporting=int(validated),
        contradictions=0,
        revision=1,
        created_at=at,
        updated_at=at,
        payload=Payload(
            task_summary=run.task,
            attempts=run.attempts,
            outcome=evaluation.outcome,
            completion_score=evaluation.completion_score,
            reflection=reflection if validated else None,
            environment=run.environment,
            provenance=run.provenance,
            closed_round_id=evaluation.closed_round_id,
            origin="Finalized",
        ),
    )


def initial_event(record: Record) -> LifecycleEvent:
    """Derive the first event from what never changes in a record, so that any retry derives the same."""
    payload = record.payload
    reflected = payload.reflection is not None
    return LifecycleEvent(
        event_id=initial_event_id(record.source_run_id, record.scope),
        experience_id=record.id,
        prior_status=Status.CANDIDATE,
        current_status=Status.VALIDATED if reflected else Status.QUARANTINED,
        reason=(
            f"Initial finalization: verification {payload.outcome.status}, "
            f"completion score {shortest(payload.completion_score)}, "
            f"{'reflection recorded' if reflected else 'no eligible lesson recorded'}."
        ),
        producer=PRODUCER,
        occurred_at=record.created_at,
        expected_revision=0,
    )
