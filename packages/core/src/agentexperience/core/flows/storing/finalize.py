"""From a verified or failed run to a stored record, safely repeatable."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextvars import ContextVar
from enum import StrEnum
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.block.note import make_note
from agentexperience.core.callbacks import call
from agentexperience.core.errors import FormatError
from agentexperience.core.flows.runtime import Runtime, cause, refusal
from agentexperience.core.flows.sanitize import sanitized
from agentexperience.core.flows.signing import vetted
from agentexperience.core.governance.initial import finalized, initial_event
from agentexperience.core.observer import current, observe
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.index import Entry, Noted
from agentexperience.core.record.runs import Call, CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.values import Reflection, Status, Verification
from agentexperience.core.reflect.guard import unsafe
from agentexperience.core.reflect.model import Failure, ModelReflector
from agentexperience.core.reflect.prompt import prompt_for
from agentexperience.core.reflect.screening import PROSE_FIELDS, Refusal, screen
from agentexperience.core.reflect.template import reflect
from agentexperience.core.signing.signatures import signed

model_asked: ContextVar[asyncio.Future[None]] = ContextVar("model_asked")
"""Resolved when a model is asked for the lesson, so that whoever set it can stop waiting."""


class FinalizeOutcome(StrEnum):
    VALIDATED = "Validated"
    QUARANTINED = "Quarantined"
    AWAITING_COMMIT = "AwaitingCommit"
    """Written inside the host's transaction, and stored only if the host commits."""
    ALREADY_FINALIZED = "AlreadyFinalized"
    NO_VERDICT = "NoVerdict"
    OPEN = "Open"
    """The invocation was added to its keyed run, which waits for more or for a verdict."""
    PENDING = "Pending"
    """A model is writing the lesson. The record is stored, and its outcome reported, in the background."""
    REVOKED = "Revoked"
    """A run that had passed was settled as failed."""
    STORAGE_DENIED = "StorageDenied"
    NOT_AUTHORIZED = "NotAuthorized"
    RUN_NOT_FOUND = "RunNotFound"
    RUN_NOT_FINISHED = "RunNotFinished"
    FAILED = "Failed"
    UNKNOWN = "OutcomeUnknown"
    """Time ran out while a write may have been under way. Finalizing again is safe."""


class Stage(StrEnum):
    LOAD = "Load"
    EVALUATE = "Evaluate"
    AUTHORIZE = "Authorize"
    REFLECT = "Reflect"
    CREATE_RECORD = "CreateRecord"
    COMMIT_INITIAL_EVENT = "CommitInitialEvent"


class Finalization(msgspec.Struct, frozen=True):
    """What became of a run. `id` and `status` are set only once its record is written."""

    outcome: FinalizeOutcome
    stage: Stage
    id: UUID | None = None
    status: Status | None = None
    revision: int = 0
    reason: str | None = None

    @property
    def failed(self) -> bool:
        """Whether a lesson was lost to a fault, rather than to a verdict or the host's choice."""
        return self.outcome in _FAULTS or (self.outcome is FinalizeOutcome.QUARANTINED and bool(self.reason))


_FAULTS = (FinalizeOutcome.FAILED, FinalizeOutcome.UNKNOWN, FinalizeOutcome.NOT_AUTHORIZED)


class Judged(msgspec.Struct, frozen=True, kw_only=True):
    """A captured run with its verdict, and the facts that only its note has room for."""

    run: CapturedRun
    evaluation: Evaluation
    calls: Sequence[Call]
    tools: Mapping[str, ToolSpec]
    subject: str | None
    at: Instant


class Draft(msgspec.Struct, frozen=True):
    """A record that is ready to be written."""

    entry: Entry
    reflection_fault: str | None = None


async def draft(runtime: Runtime, access: Access, judged: Judged) -> Draft | Finalization:
    """Authorize, ask the host and reflect. Nothing is written."""
    run, evaluation = judged.run, judged.evaluation
    if not access.permitted:
        reason = "the authorization does not permit this scope"
        return Finalization(FinalizeOutcome.NOT_AUTHORIZED, Stage.AUTHORIZE, reason=reason)
    if runtime.may_store is not None:
        try:
            denial = await refusal(runtime.may_store, run, evaluation)
        except Exception as error:
            return Finalization(FinalizeOutcome.FAILED, Stage.AUTHORIZE, reason=cause(error))
        if denial is not None:
            return Finalization(FinalizeOutcome.STORAGE_DENIED, Stage.AUTHORIZE, reason=denial)
    verified = evaluation.outcome.status is Verification.VERIFIED
    reflection, fault = await _reflect(runtime, judged) if verified else (None, None)
    record = finalized(run, evaluation, reflection, judged.at)
    policy = runtime.settings.block
    note = make_note(
        record, judged.calls, tools=judged.tools, request=run.task, subject=judged.subject, policy=policy
    )
    if runtime.signing is not None:
        try:
            record, note = signed(runtime.signing, record, note)
        except FormatError as error:
            return Finalization(FinalizeOutcome.FAILED, Stage.CREATE_RECORD, reason=cause(error))
    entry = entry_for(record, note, (initial_event(record),), policy, runtime.settings.selection.fold)
    return Draft(replace(entry, began=run.started_at), fault)


async def commit(runtime: Runtime, access: Access, drafts: Sequence[Draft]) -> list[Finalization]:
    """Write the drafts in one transaction. One whose run is stored already changes nothing."""
    written = await runtime.store.insert(access, [each.entry for each in drafts])
    taken = [each.entry.record.id for each, new in zip(drafts, written, strict=True) if not new]
    existing = await runtime.store.get(access, taken) if taken else {}
    results = []
    for each, new in zip(drafts, written, strict=True):
        if new:
            results.append(committed(each.entry, each.reflection_fault))
        elif noted := existing.get(each.entry.record.id):
            results.append(await _resume(runtime, access, noted))
        else:
            reason = "this run's record was erased, or its subject was, so it cannot be stored"
            results.append(Finalization(FinalizeOutcome.FAILED, Stage.CREATE_RECORD, reason=reason))
    if access.transaction is None:
        return results
    return [replace(each, outcome=FinalizeOutcome.AWAITING_COMMIT) if each.id else each for each in results]


async def finalize_stored(runtime: Runtime, access: Access, run_id: UUID) -> Finalization:
    """Report on a run that is known only by its ID, completing a record that was left half made."""
    if not access.permitted:
        return Finalization(FinalizeOutcome.NOT_AUTHORIZED, Stage.AUTHORIZE)
    id = experience_id(run_id, access.scope)
    if noted := (await runtime.store.get(access, [id])).get(id):
        return await _resume(runtime, access, noted)
    return Finalization(FinalizeOutcome.RUN_NOT_FOUND, Stage.LOAD)


async def observed(work: Awaitable[Finalization], run_id: UUID | None = None) -> Finalization:
    """Await a finalization that no invocation reports."""
    with observe("finalize", run_id=run_id, stage=Stage.LOAD) as operation:
        result = await work
        operation.ended(result.outcome, stage=result.stage, experience_id=result.id)
    return result


async def _reflect(runtime: Runtime, judged: Judged) -> tuple[Reflection | None, str | None]:
    """Return the screened reflection, or why there is none."""
    inputs = judged.run, judged.evaluation, judged.at
    timeouts, clock = runtime.settings.timeouts, asyncio.get_running_loop().time
    seconds = timeouts.reflect
    if isinstance(runtime.reflector, ModelReflector):
        seconds = timeouts.model_reflect
        if (asked := model_asked.get(None)) is not None and not asked.done():
            asked.set_result(None)
    deadline = clock() + seconds
    try:
        if runtime.reflector is None:
            with observe("reflect", run_id=judged.run.id) as operation:
                written = reflect(*inputs)
                operation.ended(judged.evaluation.outcome.status, reflection_id=written.reflection_id)
            screened = screen(written, *inputs)
        else:
            screened = screen(await runtime.tasks.within(seconds, call(runtime.reflector, *inputs)), *inputs)
            if isinstance(screened, Reflection):
                screened = await _sanitize(runtime, screened, judged, deadline - clock())
    except TimeoutError:
        return None, f"the reflector failed: {Failure.TIMED_OUT} (its limit is {seconds:g} s)"
    except Exception as error:
        return None, f"the reflector failed: {cause(error)}"
    if isinstance(screened, Refusal):
        current("finalize").note(screening_refusal=screened)
        return None, f"the reflection was refused: {screened}"
    if screened.model_authored and (rule := unsafe(screened, prompt_for(*inputs[:2]).shown)):
        current("finalize").note(screening_refusal=Refusal.UNSAFE_CONTENT)
        return None, f"the reflection was refused: {Refusal.UNSAFE_CONTENT} ({rule})"
    return screened, None


async def _sanitize(
    runtime: Runtime, reflection: Reflection, judged: Judged, seconds: float
) -> Reflection | Refusal:
    if runtime.sanitizer is None:
        return reflection
    prose = {field: getattr(reflection, field) for field in PROSE_FIELDS}
    try:
        prose = await runtime.tasks.within(seconds, sanitized(prose, runtime.sanitizer))
    except TimeoutError:
        return Refusal.SANITIZER_TIMED_OUT
    except Exception:
        return Refusal.SANITIZER_FAILED
    return screen(replace(reflection, **prose), judged.run, judged.evaluation, judged.at)


async def _resume(runtime: Runtime, access: Access, noted: Noted) -> Finalization:
    noted = vetted(runtime, noted)
    record = noted.record
    if not record.trust.claims:
        reason = "a record is stored under this run's ID, and no signature vouches for it"
        return Finalization(FinalizeOutcome.FAILED, Stage.CREATE_RECORD, reason=reason)
    if record.status is Status.CANDIDATE:  # The .NET library commits a record and its first event apart.
        event = initial_event(record)
        promoted = replace(record, status=event.current_status, revision=event.expected_revision + 1)
        entry = entry_for(
            promoted, noted.note, (event,), runtime.settings.block, runtime.settings.selection.fold
        )
        if await runtime.store.promote(access, entry):
            return committed(entry, None)
        record = (await runtime.store.get(access, [record.id])).get(record.id, noted).record
    if record.status is Status.CANDIDATE:
        reason = "the stored candidate did not accept its initial event"
        return Finalization(FinalizeOutcome.FAILED, Stage.COMMIT_INITIAL_EVENT, reason=reason)
    outcome = FinalizeOutcome.ALREADY_FINALIZED
    return Finalization(outcome, Stage.CREATE_RECORD, record.id, record.status, record.revision)


def committed(entry: Entry, reflection_fault: str | None) -> Finalization:
    record = entry.record
    stage = Stage.REFLECT if reflection_fault else Stage.COMMIT_INITIAL_EVENT
    outcome = FinalizeOutcome(record.status)
    return Finalization(outcome, stage, record.id, record.status, record.revision, reflection_fault)
