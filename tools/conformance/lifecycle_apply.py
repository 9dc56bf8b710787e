"""Applying evidence and reading confidence, on each store."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentexperience.core import Memory
from agentexperience.core.governance.confidence import Report
from agentexperience.core.record.time import Instant
from tools.conformance._stores import each_on_stores
from tools.conformance.cases import Case
from tools.conformance.lifecycle_commit import STEPS, acting, check, event_json, paths, update_json


def cases(folder: Path) -> Iterator[Case]:
    steps = STEPS | {"apply": _apply, "readConfidence": _read}
    return each_on_stores(folder, functools.partial(check, steps))


async def _apply(memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    request = step["request"]
    result = await acting(memory, step["authorization"], request["scope"]).confidence.apply(
        request["experienceId"],
        event_id=request["eventId"],
        evidence_id=request["evidenceId"],
        kind=request["kind"],
        source=request["source"],
        run_id=request["runId"],
        round_id=request["verificationRoundId"],
        reason=request["reason"],
        producer=request["producer"],
        occurred_at=Instant.parse(request["occurredAt"]),
        detail=request["detail"],
        assessment_token=request["assessmentToken"],
    )
    return {
        "thrown": None,
        "outcome": result.outcome,
        "event": result.event and event_json(result.event),
        "update": result.update and update_json(result.update),
        "revision": result.revision,
        "status": result.status,
        "errors": paths(result.errors),
        "reason": result.reason is not None,
        "refusal": result.refusal,
        "counted": result.counted,
    }


async def _read(memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    mine = acting(memory, step["authorization"], step["scope"])
    read = await mine.confidence.report(step["experienceId"], filter=step["filter"])
    return {
        "outcome": read.outcome,
        "report": read.report and _report(read.report),
        "errors": paths(read.errors),
    }


def _report(report: Report) -> dict[str, Any]:
    return {
        "experienceId": report.experience_id,
        "revision": report.revision,
        "status": report.status,
        "filter": report.filter,
        "reuseConfidence": report.confidence,
        "supportingValidations": report.tally.supporting,
        "contradictions": report.tally.contradicting,
        "storedReuseConfidence": report.stored_confidence,
        "storedSupportingValidations": report.stored.supporting,
        "storedContradictions": report.stored.contradicting,
        "verified": report.verified,
        "hostTrusted": report.host_trusted,
        "unrecorded": report.unrecorded,
        "origin": report.origin,
        "initial": report.initial,
        "hostTrustedRecordedOnly": report.recorded_only,
    }
