"""The verdict that a host's verifier gives on a real run."""

import pytest

from agentexperience.core import (
    Approval,
    Identity,
    Memory,
    UsageError,
    all_of,
    any_of,
    approval,
    check,
    evidence_from_tests,
    evidence_from_workflow,
    evidence_of,
    tool_succeeded,
    verdict_of,
)

TESTS = tool_succeeded("tests")
YES, NO, SILENT = (check(str(answer), lambda _, answer=answer: answer) for answer in (True, False, None))


async def outcome(verify, result="ok", **ending):
    async with Memory(":memory:") as memory:
        run = memory.acting_as(Identity.for_development("app")).run("build", task="fix it", verify=verify)
        run.record_call("tests", result=result)
        return (await run.finish(**ending)).outcome


@pytest.mark.parametrize(
    "result",
    [
        *(False, "False", {"result": False}, {"conclusion": "failure"}, {"status": "timeout"}),
        *({"timed_out": True}, {"status_code": 500}, "Failed to connect", "Timed out after 30s"),
        *("fatal: not a git repository", "make: *** [test] Error 2", "bash: pytest: command not found"),
        *("no tests ran in 0.01s", "ok 1 - a\nnot ok 2 - b", "Segmentation fault (core dumped)"),
        *({"ok": 0}, {"success": 0}, {"passed": 0}, {"timed_out": 1}),
        {"stdout": "", "stderr": "Traceback (most recent call last):\nValueError: x"},
        "Compiling app\nerror[E0308]: mismatched types",
    ],
)
async def test_a_verifying_tool_that_reports_failure_does_not_validate(result):
    assert await outcome(TESTS, result) == "Quarantined"


@pytest.mark.parametrize(
    "result",
    [
        *(True, None, 0, "5 passed, 2 xfailed", "Failed: 0, Passed: 4", {"status_code": 200}),
        *({"failed": False, "timed_out": False, "error": None}, "not ok 2 - later # TODO"),
        "log:\nTraceback (most recent call last):\nValueError: expected\n5 passed",
        {"exit_code": 0, "stderr": "fatal: no tag found"},
    ],
)
async def test_noise_in_a_passing_result_still_validates(result):
    assert await outcome(TESTS, result) == "Validated"


async def test_a_run_that_ends_with_an_error_is_not_verified_by_its_last_call():
    assert await outcome(TESTS, error=RuntimeError()) == "NoVerdict"


@pytest.mark.parametrize(
    ("verify", "wanted"),
    [
        (all_of(TESTS, YES), "Validated"),
        (all_of(TESTS, NO), "Quarantined"),
        (all_of(NO, SILENT), "NoVerdict"),
        (any_of(SILENT, NO, YES), "Validated"),
        (any_of(SILENT, NO), "Quarantined"),
        (all_of(TESTS, tool_succeeded("tests", check="again", revision="r1")), "Validated"),
        (check("truthy", lambda _: "failed"), "Failed"),
        (approval("review", lambda _: Approval(approved=False, approver="lead")), "Quarantined"),
        (approval("review", lambda _: True), "Failed"),
        (lambda _, round: verdict_of(evidence_from_tests(round, "t", passed=3, failed=0)), "Validated"),
        (lambda _, round: verdict_of(evidence_from_tests(round, "t", passed=0, failed=0)), "Quarantined"),
        (lambda _, round: verdict_of(evidence_from_workflow(round, "ci", "running")), "Quarantined"),
        (lambda _, round: verdict_of(*(evidence_of(round, "t", x) for x in (True, False))), "Quarantined"),
    ],
)
async def test_only_a_plain_pass_of_every_required_check_validates(verify, wanted):
    assert await outcome(verify) == wanted


@pytest.mark.parametrize("make", [all_of, lambda: all_of(YES, YES), lambda: tool_succeeded(" ")])
def test_a_verifier_that_could_never_work_is_refused_when_made(make):
    with pytest.raises(UsageError):
        make()
