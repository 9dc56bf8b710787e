"""The deterministic reflector, which words a run's lesson without a model, exactly as the contract does."""

from collections.abc import Iterator, Sequence

from agentexperience.core.record.error_class import error_class
from agentexperience.core.record.ids import reflection_id
from agentexperience.core.record.numbers import shortest
from agentexperience.core.record.runs import CapturedRun, Ending, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Attempt, CheckResult, Environment, Reflection, Verification
from agentexperience.core.reflect.screening import MAX_ITEM, MAX_ITEMS, MAX_PROSE, evidence_ids
from agentexperience.core.text import clip, is_blank, ordinal
from agentexperience.core.verify.evaluate import RULE_VERSION

PRODUCER = "AgentExperience.DefaultExperienceReflector/1.1.0"

_MAX_QUOTED = 500
_OPENINGS = {
    Verification.VERIFIED: "Verified",
    Verification.FAILED: "Did not verify",
    Verification.UNKNOWN: "Unverified",
}


def reflect(run: CapturedRun, evaluation: Evaluation, at: Instant) -> Reflection:
    """Say what was tried, what failed and what was verified, claiming no cause."""
    status = evaluation.outcome.status
    checks = ", ".join(_checks(evaluation))
    preconditions, unknown = _preconditions(run.environment)

    successful = []
    failed = [
        f"{_described(attempt)} ended with error: {_quoted(attempt.error)}."
        for attempt in run.attempts
        if attempt.error is not None
    ]
    if run.attempts and (final := run.attempts[-1]).error is None:
        result = "none captured" if final.result is None else _quoted(final.result)
        ended = f"{_described(final)} completed without an error (result: {result}) as the final attempt"
        if status == Verification.VERIFIED:
            successful.append(f"{ended} of a verified run.")
        elif status == Verification.FAILED:
            failed.append(f"{ended}, but verification failed.")

    warnings = [*_verdict_warnings(evaluation, checks), *_run_warnings(run, status)]
    warnings += [f"Precondition '{label}' was not captured and is unknown." for label in unknown]
    return Reflection(
        reflection_id=reflection_id(run.id),
        experience_run_id=run.id,
        lesson=clip(_lesson(run.attempts, status, checks), MAX_PROSE),
        successful_approaches=_bounded(successful, "successful approaches"),
        failed_approaches=_bounded(failed, "failed approaches"),
        preconditions=_bounded(preconditions, "preconditions"),
        warnings=_bounded(warnings, "warnings"),
        reuse_guidance=clip(_guidance(status, checks, unknown), MAX_PROSE),
        evidence_ids=evidence_ids(evaluation),
        verification_status=status,
        completion_score=evaluation.completion_score,
        verification_rule_version=RULE_VERSION,
        producer=PRODUCER,
        created_at=at.truncated(),
    )


def _checks(evaluation: Evaluation) -> list[str]:
    """Name the checks that account for the verdict."""
    outcome = evaluation.outcome
    if outcome.status == Verification.UNKNOWN:
        answered = {item.check_id for item in outcome.evidence if item.result != CheckResult.UNKNOWN}
        return [check for check in evaluation.required_checks if check not in answered]
    result = CheckResult.PASS if outcome.status == Verification.VERIFIED else CheckResult.FAIL
    return list({item.check_id: None for item in outcome.evidence if item.result == result})


def _lesson(attempts: Sequence[Attempt], status: Verification, checks: str) -> str:
    lesson = f"{_OPENINGS[status]} after {len(attempts)} attempt{'' if len(attempts) == 1 else 's'}."
    failed = [attempt for attempt in attempts if attempt.error is not None]
    count = f"{len(failed)} attempts; last: " if len(failed) > 2 else ""
    for attempt in failed[-1:] if count else failed:
        lesson += f" Failed: {count}attempt {attempt.sequence_number} — {error_class(attempt.error)}."
    if status == Verification.VERIFIED and attempts and attempts[-1].error is None:
        lesson += f" Worked: attempt {attempts[-1].sequence_number}."
    return f"{lesson} Checks: [{checks}]." if checks else lesson


def _quoted(text: str) -> str:
    text = clip(text, _MAX_QUOTED)
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\r", "\\r").replace("\n", "\\n")
    return f'"{text}"'


def _described(attempt: Attempt) -> str:
    if not attempt.tool_calls:
        return f"Attempt {attempt.sequence_number} with no tool calls"
    calls = [
        call.tool_name if call.error is None else f"{call.tool_name} (error: {_quoted(call.error)})"
        for call in attempt.tool_calls
    ]
    return f"Attempt {attempt.sequence_number} using tools [{', '.join(calls)}]"


def _preconditions(environment: Environment) -> tuple[list[str], list[str]]:
    """Return the preconditions, and the labels of those with no value."""
    facts = [
        ("Runtime version", environment.runtime_version),
        ("Operating system", environment.operating_system),
        ("Application version", environment.application_version),
    ]
    for key in sorted(environment.metadata, key=ordinal):
        facts.append((f"Environment metadata [{key}]", environment.metadata[key]))
    lines, unknown = [], []
    for label, value in facts:
        if is_blank(value):
            unknown.append(label)
            value = "unknown"
        lines.append(f"{label}: {value}")
    return lines, unknown


def _verdict_warnings(evaluation: Evaluation, checks: str) -> Iterator[str]:
    outcome = evaluation.outcome
    if outcome.status == Verification.VERIFIED:
        yield (
            "Verification applies only to this run and its captured environment; "
            "reuse in another context is not itself verified."
        )
        return
    yield f"Not a validated procedure: task verification status is {outcome.status}."
    if outcome.status == Verification.FAILED:
        yield f"Verification failed: required checks [{checks}] failed."
    else:
        yield "Unverified: not every required check reached a conclusive result in the evaluation."
    if outcome.reason is not None and not is_blank(outcome.reason):
        yield f"Evaluation reason: {_quoted(outcome.reason)}."
    if evaluation.completion_score > 0:
        yield (
            f"Completion score {shortest(evaluation.completion_score)} (rule {RULE_VERSION}) "
            "is a partial score and is not verification."
        )


def _run_warnings(run: CapturedRun, status: Verification) -> Iterator[str]:
    if run.ending is not None and run.ending != Ending.COMPLETED:
        yield f"Run execution status is {run.ending}, not Completed."
    if not run.attempts:
        yield "No attempts were captured."
        return
    for attempt in run.attempts[:-1]:
        if attempt.error is None:
            yield (
                f"Attempt {attempt.sequence_number} completed without an error but was followed by "
                "a later attempt; its contribution to the outcome is unknown."
            )
    final = run.attempts[-1]
    if final.error is not None and status == Verification.VERIFIED:
        yield (
            f"Attempt {final.sequence_number} (final) ended with an error despite a Verified status; "
            "no captured attempt is recorded as a successful approach."
        )
    elif final.error is None and status == Verification.UNKNOWN:
        yield (
            f"Attempt {final.sequence_number} (final) completed without an error, "
            "but verification is Unknown; it is not recorded as a successful approach."
        )


def _guidance(status: Verification, checks: str, unknown: list[str]) -> str:
    if status != Verification.VERIFIED:
        return (
            f"Do not reuse as a validated procedure: task verification status is {status}. "
            "Treat the listed approaches as observed history only, "
            "and verify any approach independently before relying on it."
        )
    guidance = (
        "Reuse only where the listed preconditions match, "
        f"and re-run required checks [{checks}] to confirm the outcome in the new context."
    )
    return f"{guidance} Confirm the unknown preconditions before reuse." if unknown else guidance


def _bounded(items: list[str], noun: str) -> tuple[str, ...]:
    if len(items) > MAX_ITEMS:
        kept = MAX_ITEMS - 1
        items = [*items[:kept], f"{len(items) - kept} further {noun} are not listed."]
    return tuple([item if len(item) <= MAX_ITEM // 2 else clip(item, MAX_ITEM) for item in items])
