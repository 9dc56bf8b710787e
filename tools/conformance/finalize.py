"""A raw run goes through capture, verification and reflection, to its record and first event."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from agentexperience.core.capture.exact import CaptureLimits, CaptureLog, CaptureOutcome, capture
from agentexperience.core.capture.sanitize import SanitizationPolicy
from agentexperience.core.governance.initial import finalized, initial_event
from agentexperience.core.identity import Scope
from agentexperience.core.record.codec import convert, record_to_json, to_builtins
from agentexperience.core.record.runs import CapturedRun, Ending, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Attempt, Environment, Evidence, Exposure, Provenance
from agentexperience.core.reflect.screening import Refusal, screen
from agentexperience.core.reflect.template import reflect
from agentexperience.core.verify.evaluate import ClosedRound, RequiredCheck, evaluate
from tools.conformance.cases import Case, expect, load

_SCOPE = ("tenantId", "applicationId", "projectId", "teamId", "agentId", "userId")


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
        scope=Scope(*(raw["scope"][name] for name in _SCOPE)),
        environment=convert(raw["environment"], Environment),
        provenance=convert(raw["provenance"] | {"exposedTo": []}, Provenance),
        started_at=Instant.parse(raw["startedAt"]),
    )
    attempts = [convert(attempt, Attempt) for attempt in raw["attempts"]]
    exposures = [convert(exposure, Exposure) for exposure in raw["provenance"].get("exposedTo") or ()]
    ending, ended_at = Ending(raw["executionStatus"]), Instant.parse(raw["endedAt"])
    sanitization = SanitizationPolicy(allowed=frozenset(given["options"]["allowedArgumentNames"] or ()))

    log = CaptureLog(sanitization, CaptureLimits())
    expect(log.start(opened), CaptureOutcome.STARTED)
    outcomes: dict[str, Any] = {"exposure": log.expose(opened.id, exposures)} if exposures else {}
    outcomes["attempts"] = [log.append(opened.id, attempt) for attempt in attempts]
    completion = log.complete(opened.id, UUID(given["completionEventId"]), ending, ended_at)
    expect(completion, CaptureOutcome.RECORDED)

    # A live run is captured in one call, which must agree with the steps.
    run, _ = capture(
        opened, attempts, exposures, ending, ended_at, sanitization=sanitization, limits=CaptureLimits()
    )
    expect(to_builtins(run), to_builtins(log.get(opened.id)))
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
