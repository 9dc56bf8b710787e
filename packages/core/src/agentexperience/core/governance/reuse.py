"""When a run's own verdict is evidence about the records that it was given."""

from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.record.values import Record, Status, Verification

PRODUCER = "AgentExperience.ExperienceFinalizationService/reuse-evidence/1.0.0"

_MOST_RECORDS = 256


class ReusePolicy(msgspec.Struct, frozen=True, kw_only=True):
    same_task: bool = False
    """A verified run supports the lessons that it was given, if they have its task ID."""
    contradict_on_failure: bool = False
    """A failed run also contradicts them, which withdraws them."""

    def __post_init__(self) -> None:
        if self.contradict_on_failure and not self.same_task:
            raise UsageError("contradict_on_failure has no effect without same_task=True")


def supports(run: Record, policy: ReusePolicy) -> bool | None:
    """Say whether a finalized run supports or contradicts its lessons; None if it does neither."""
    # A pass that was later settled as failed leaves a revoked record whose payload still says Verified.
    if not policy.same_task or run.payload.closed_round_id is None or run.status is Status.REVOKED:
        return None
    verdict = run.payload.outcome.status
    if verdict is Verification.VERIFIED:
        return True
    return False if verdict is Verification.FAILED and policy.contradict_on_failure else None


def given(run: Record) -> list[UUID]:
    """List the other records that a run was given, in order."""
    ids = dict.fromkeys(each.experience_id for each in run.payload.provenance.exposed_to)
    return [id for id in ids if id.int and id != run.id][:_MOST_RECORDS]


def bears_on(run: Record, lesson: Record) -> bool:
    return lesson.task_id == run.task_id and lesson.source_run_id != run.source_run_id


def reason(run: Record, supporting: bool) -> str:
    return (
        f"Reuse on the same task: run {run.source_run_id} was given this record"
        f" and its verification {'passed' if supporting else 'failed'}."
    )
