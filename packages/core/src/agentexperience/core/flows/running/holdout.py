"""A run's part in the holdout: its arm, and putting on record what it was due and how it ended."""

from collections.abc import Coroutine, Sequence
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core.benefit.assign import arm_of
from agentexperience.core.capture.environment import environment
from agentexperience.core.events import Event
from agentexperience.core.flows.measuring.steering import count_run
from agentexperience.core.flows.recalling.request import Lesson
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.record.runs import Call, Evaluation
from agentexperience.core.record.trials import Arm, Assignment, Ended, Entrant, RunOutcome, Usage
from agentexperience.core.record.values import MODEL_KEY, Verification
from agentexperience.core.text import is_blank


def due_arm(runtime: Runtime, journal: Journal, provider: str | None = None) -> Arm | None:
    """Return the arm that the run has, or would have if it took part."""
    if not journal.holdout or (journal.key is not None and not journal.joined):
        return None
    if provider is None and journal.arm is not None:
        return journal.arm
    return arm_of(journal.id, replace(runtime.settings.holdout, rate=journal.holdout), provider)


def take_part(runtime: Runtime, access: Access, journal: Journal, lessons: Sequence[Lesson]) -> None:
    """Record in the background that the run was due these lessons, if it is in a holdout."""
    if (arm := due_arm(runtime, journal)) is None or journal.closed:
        return
    records = {each.id: each.revision for each in reversed(lessons)}
    assignment = Assignment(
        run=_entrant(runtime, journal),
        arm=arm,
        at=runtime.now().truncated(),
        records=records,
        entry=journal.arm is None,
    )
    if journal.arm is None:
        count_run(runtime, access)
    journal.arm, journal.measured = arm, True
    write = runtime.store.trials.assign(access, assignment)
    in_background(runtime, journal, "record_holdout", write, tuple(each.id for each in lessons))


def provider_arm(runtime: Runtime, access: Access, journal: Journal, key: str) -> Arm | None:
    arm = due_arm(runtime, journal, key) if access.permitted else None
    if arm is not None and not journal.closed:
        journal.measured = True
        run, at = _entrant(runtime, journal), runtime.now().truncated()
        write = runtime.store.trials.assign(access, Assignment(run=run, arm=arm, at=at, provider=key))
        in_background(runtime, journal, "record_provider_holdout", write)
    return arm


def usage_of(journal: Journal, calls: Sequence[Call]) -> Usage:
    return Usage(sum(call.error is not None for call in calls), len(calls), journal.tokens)


def ended(runtime: Runtime, journal: Journal, usage: Usage, evaluation: Evaluation | None) -> Ended:
    """Describe a run's end. Only its verdict counts, whatever becomes of its record."""
    verified = evaluation is not None and evaluation.outcome.status is Verification.VERIFIED
    outcome = RunOutcome.VERIFIED if verified else RunOutcome.NOT_VERIFIED
    return Ended(_entrant(runtime, journal), outcome, usage)


def record_end(runtime: Runtime, access: Access, journal: Journal, evaluation: Evaluation | None) -> None:
    """Record in the background how a run with no key ended, unless it is only paused."""
    if journal.measured and (evaluation is not None or not journal.suspended):
        end = ended(runtime, journal, usage_of(journal, journal.recorder.calls(runtime.now())), evaluation)
        in_background(runtime, journal, "record_holdout_outcome", runtime.store.trials.end(access, end))


def in_background(
    runtime: Runtime,
    journal: Journal,
    operation: str,
    write: Coroutine[Any, Any, bool],
    ids: tuple[UUID, ...] = (),
) -> None:
    """Start a write that says whether the store tracks it. Its outcome is reported, never raised."""
    run_id = journal.id

    async def record() -> None:
        with observe(operation) as observed:
            reason = None
            try:
                tracked = await runtime.tasks.within(runtime.settings.timeouts.background, write)
                outcome = "Recorded" if tracked else "NotTracked"
            except Exception as error:
                outcome = "OutcomeUnknown" if isinstance(error, TimeoutError) else "NotRecorded"
                reason = cause(error)
                observed.survived(error)
            runtime.report(
                Event(
                    operation=operation,
                    outcome=outcome,
                    failed=reason is not None,
                    reason=reason,
                    run_id=run_id,
                    experience_ids=ids,
                )
            )

    journal.bookkeeping.append(runtime.tasks.spawn(record()))


def model_of(journal: Journal) -> str | None:
    """Name the run's model as its record will."""
    model = environment(None, journal.metadata, journal.model).metadata.get(MODEL_KEY, "")
    return None if is_blank(model) else model


def _entrant(runtime: Runtime, journal: Journal) -> Entrant:
    return Entrant(
        run_id=journal.id,
        subject=journal.identity.subject,
        deadline=journal.deadline or runtime.settings.keyed.deadline(journal.started_at),
        model=model_of(journal),
        began=journal.started_at,
    )
