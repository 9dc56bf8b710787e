"""A raw run goes through capture, verification and reflection, to its record and first event."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from agentexperience.core.capture.exact import CaptureLimits, CaptureOutcome, capture
from agentexperience.core.capture.sanitize import SanitizationPolicy
from agentexperience.core.governance.initial import finalized, initial_event
from agentexperience.core.record.codec import convert, record_to_json, to_builtins
from agentexperience.core.record.runs import CapturedRun, Ending, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Attempt, Environment, Evidence, Exposure, Provenance
from agentexperience.core.reflect.screening import Refusal, screen
from agentexperience.core.reflect.template import reflect
from agentexperience.core.verify.evaluate import ClosedRound, RequiredCheck, evaluate
from tools.conformance._seeding import scope_of
from tools.conformance.cases import Case, expect, load


def cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*/input.json")):
        yield Case(path.parent.name, partial(_check, path.parent))


def _check(folder: Path) -> None:
    given = load(folder / "input.json")
    run, outcomes = _captured(given)
    expect(outcomes, load(folder / "expected-capture.json"))

    at = Instant.parse(given["verification"]["finalizedAt"])
    evaluation = _evaluated(given["verification"], at)
    reflection = screen(reflect(run, evaluation, at), run, evaluation, at)
    record = finalized(run, evaluation, None if isinstance(reflection, Refusal) else reflection, at)
    expect(record_to_json(record), load(folder / "expected-record.json"))

    event = initial_event(record)
    expect(to_builtins(event) | {"applied_revision": record.revision}, load(folder / "expected-event.json"))


def _captured(given: dict[str, Any]) -> tuple[CapturedRun, dict[str, Any]]:
    raw = given["run"]
    opened = CapturedRun(
        id=UUID(raw["runId"]),
        task_id=raw["taskId"],
        task=raw["taskDescription"],
        scope=scope_of(raw["scope"]),
        environment=convert(raw["environment"], Environment),
        provenance=convert(raw["provenance"] | {"exposedTo": []}, Provenance),
        started_at=Instant.parse(raw["startedAt"]),
    )
    attempts = [convert(attempt, Attempt) for attempt in raw["attempts"]]
    exposures = [convert(exposure, Exposure) for exposure in raw["provenance"].get("exposedTo") or ()]
    ending, ended_at = Ending(raw["executionStatus"]), Instant.parse(raw["endedAt"])
    sanitization = SanitizationPolicy(allowed=frozenset(given["options"]["allowedArgumentNames"] or ()))

    run, refusals = capture(
        opened, attempts, exposures, ending, ended_at, sanitization=sanitization, limits=CaptureLimits()
    )
    # Capture names only its refusals, in order: whatever the run holds was recorded.
    reasons, kept = iter(refusals), {attempt.attempt_id for attempt in run.attempts}

    def outcome(recorded: bool) -> CaptureOutcome:
        return CaptureOutcome.RECORDED if recorded else next(reasons)

    outcomes: dict[str, Any] = {"exposure": outcome(bool(run.provenance.exposed_to))} if exposures else {}
    outcomes["attempts"] = [outcome(attempt.attempt_id in kept) for attempt in attempts]
    expect(list(reasons), [])
    return run, outcomes


def _evaluated(given: dict[str, Any], at: Instant) -> Evaluation:
    closed = given["closedRound"]
    return evaluate(
        closed_round=ClosedRound(UUID(closed["roundId"]), closed["artifactRevision"]) if closed else None,
        checks=[RequiredCheck(check["checkId"], check["expectedKind"]) for check in given["requiredChecks"]],
        evidence=[convert(item, Evidence) for item in given["evidence"]],
        revision=given["currentArtifactRevision"],
        at=at,
    )
