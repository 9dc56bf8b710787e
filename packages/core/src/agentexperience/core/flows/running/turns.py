"""From a journal to the stored turns of a keyed run, and back."""

from collections.abc import Iterable

from msgspec.structs import replace

from agentexperience.core.capture.prepare import Recorder
from agentexperience.core.capture.sanitize import Rejection, sanitize_arguments
from agentexperience.core.capture.turns import encoded, joined
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.running.hints import given
from agentexperience.core.flows.running.holdout import usage_of
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.sanitize import sanitized
from agentexperience.core.identity import Identity, Scope
from agentexperience.core.recall.opening import OPENING_TURNS
from agentexperience.core.record.codec import from_json
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.open_runs import KeyedRun, Turns
from agentexperience.core.record.runs import Ending
from agentexperience.core.record.trials import Usage
from agentexperience.core.text import is_blank


async def turn_of(runtime: Runtime, journal: Journal, result: object) -> Turns:
    """Describe one invocation as it may be stored."""
    recorder = journal.recorder
    run = journal.finished(runtime.now(), Ending.COMPLETED, result, None)
    calls = []
    for call in run.calls:
        arguments = sanitize_arguments(call.arguments, runtime.settings.sanitization)
        if isinstance(arguments, Rejection):
            raise UsageError(f"capture refused the run: {arguments.reason}")
        calls.append(replace(call, arguments=arguments))
    asked = () if journal.task is None or is_blank(journal.task) else (recorder.request(journal.task),)
    parts = asked, tuple(calls), tuple(map(recorder.text, journal.attempt_errors)), run.result
    if runtime.sanitizer is not None:
        parts = await sanitized(parts, runtime.sanitizer)
    called, declared = {call.tool for call in calls}, tuple(journal.tools.values())
    return Turns(
        started_at=journal.started_at,
        source=journal.source,
        metadata=dict(journal.metadata),
        model=journal.model,
        requests=parts[0],
        calls=parts[1],
        attempt_errors=parts[2],
        result=parts[3],
        # With none kept, the run would pass for one that declared nothing, and show invented names.
        tools=tuple(tool for tool in declared if tool.name in called) or declared[:1],
        exposures=tuple(journal.exposures),
        marks=recorder.marks,
        hinted=given(journal),
        arm=journal.arm,
        usage=usage_of(journal, calls) if journal.holdout else Usage(),
        count=1,
        last_began=journal.started_at,
        applied=(new_id(),),
    )


def opened(runtime: Runtime, journal: Journal, version: int) -> KeyedRun:
    """Return the first row of a key's new run. `version` is that of the row it replaces, or 0."""
    policy = runtime.settings.keyed
    turns = Turns(started_at=journal.started_at, source=journal.source, correlation_id=journal.correlation_id)
    return KeyedRun(
        key=journal.key or "",
        version=version + 1,
        run_id=journal.id,
        task_id=journal.task_id,
        subject=journal.identity.subject,
        deadline=policy.deadline(journal.started_at),
        state=encoded(turns, policy),
        holdout=journal.holdout,
        began=journal.started_at,
    )


def extended(runtime: Runtime, scope: Scope, row: KeyedRun, turn: Turns) -> tuple[Journal, Turns]:
    """Join an invocation to the stored ones, and take the secrets of each out of the others."""
    earlier = from_json(row.state or "", Turns)
    turns = joined(earlier, turn, OPENING_TURNS)
    whole = journal_of(
        runtime, scope, row, turns, len(earlier.calls), set(turn.marks).difference(earlier.marks)
    )
    errors = tuple(map(whole.recorder.text, turns.attempt_errors))
    run = whole.finished(runtime.now(), Ending.COMPLETED, turns.result, None)
    requests = tuple(whole.requests())
    return whole, replace(turns, requests=requests, calls=run.calls, result=run.result, attempt_errors=errors)


def journal_of(
    runtime: Runtime,
    scope: Scope,
    row: KeyedRun,
    turns: Turns,
    stored: int | None = None,
    new_marks: Iterable[int] = (),
) -> Journal:
    """Rebuild the whole run's journal from its stored turns.

    The first `stored` calls, or all, were searched for secrets before, and need only `new_marks`.
    """
    searched = turns.calls[:stored]
    recorder = Recorder(runtime.settings.prepare)
    recorder.watch_for(new_marks)
    recorder.extend(searched)
    recorder.watch_for(turns.marks)
    recorder.extend(turns.calls[len(searched) :])
    return Journal(
        id=row.run_id,
        task_id=row.task_id,
        identity=Identity(principal="keyed", scope=scope, subject=row.subject),
        recorder=recorder,
        started_at=turns.started_at,
        source=turns.source,
        correlation_id=turns.correlation_id,
        metadata=turns.metadata,
        model=turns.model,
        tools={tool.name: tool for tool in turns.tools},
        exposures=list(turns.exposures),
        attempt_errors=list(turns.attempt_errors),
        earlier=turns.requests,
        sanitized=True,
        deadline=row.deadline,
    )
