"""Making evidence for a round, from a plain answer, a test report or a workflow's state."""

from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import CheckResult, Evidence
from agentexperience.core.verify.evaluate import UNVERSIONED, RequiredCheck, Verdict

_FAILED_STATES = frozenset({"failure", "failed", "error", "errored", "faulted"})


class VerifyPolicy(msgspec.Struct, frozen=True, kw_only=True):
    """How the built-in verifiers read a run."""

    require_completed: bool = True
    """Whether `tool_succeeded` withholds its verdict on a run that crashed or was cancelled."""


class Round(msgspec.Struct, frozen=True):
    """One asking of a verifier. Only evidence made for this round counts."""

    id: UUID
    at: Instant
    policy: VerifyPolicy = VerifyPolicy()


def evidence_of(
    round: Round,
    check: str,
    passed: bool | None,
    *,
    kind: str = "HostCheck",
    producer: str = "host",
    detail: str | None = None,
    revision: str = UNVERSIONED,
) -> Evidence:
    """Record one observation: True passes, False fails, and None is inconclusive."""
    if passed is None:
        result = CheckResult.UNKNOWN
    elif type(passed) is bool:
        result = CheckResult.PASS if passed else CheckResult.FAIL
    else:
        # Truthiness would pass the text "failed" and the exit code 1.
        raise UsageError(f"check {check!r} must give True, False or None, not {_type_name(passed)}")
    return Evidence(
        evidence_id=new_id(),
        verification_round_id=round.id,
        artifact_revision=revision,
        check_id=check,
        kind=kind,
        result=result,
        producer=producer,
        detail=detail,
        captured_at=round.at,
    )


def evidence_from_tests(
    round: Round,
    check: str,
    *,
    passed: int,
    failed: int,
    errors: int = 0,
    producer: str = "host",
    revision: str = UNVERSIONED,
) -> Evidence:
    """Record a test report by its counts. A report in which no test ran is inconclusive."""
    if any(type(count) is not int or count < 0 for count in (passed, failed, errors)):
        raise UsageError("passed, failed and errors are counts of tests: whole numbers, 0 or more")
    result = False if failed or errors else True if passed else None
    detail = f"Tests passed: {passed}, failed: {failed}, errors: {errors}."
    return evidence_of(
        round, check, result, kind="TestResult", producer=producer, detail=detail, revision=revision
    )


def evidence_from_workflow(
    round: Round,
    check: str,
    state: str | None,
    *,
    expected: str = "success",
    producer: str = "host",
    revision: str = UNVERSIONED,
) -> Evidence:
    """Record a workflow's state: `expected` passes, a failure fails, and any other is inconclusive."""
    if not isinstance(state, str | None):
        raise UsageError(f"a workflow's state must be text or None, not {_type_name(state)}")
    if not isinstance(expected, str) or not expected.strip():
        raise UsageError("the expected state must be text that is not blank")
    word = (state or "").strip().lower()
    result: bool | None
    if word == expected.strip().lower():
        result, detail = True, "The workflow reached the expected state."
    elif word in _FAILED_STATES:
        result, detail = False, "The workflow failed."
    else:
        result, detail = None, "The workflow neither reached the expected state nor failed."
    return evidence_of(
        round, check, result, kind="WorkflowCompletion", producer=producer, detail=detail, revision=revision
    )


def verdict_of(first: Evidence, /, *more: Evidence) -> Verdict:
    """Require every check that this evidence speaks of."""
    evidence = (first, *more)
    checks: dict[str, RequiredCheck] = {}
    for item in evidence:
        # A check with two kinds of evidence accepts any, so that neither's Fail is ignored.
        check = RequiredCheck(item.check_id, item.kind)
        if checks.setdefault(check.id, check) != check:
            checks[check.id] = RequiredCheck(check.id)
    return Verdict(tuple(checks.values()), evidence, first.artifact_revision)


def _type_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
