"""Submitting feedback, with faults in the ledger and in single records, on each store."""

import functools
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from uuid import UUID

from msgspec.structs import asdict

from agentexperience.core import (
    ComparativeEvaluation,
    HumanAssessment,
    Measure,
    Memory,
    StoreError,
)
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import convert, to_builtins
from agentexperience.core.record.feedback import StoredFeedback
from agentexperience.core.record.ids import feedback_ids
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import Evidence
from agentexperience.core.record.weighing import Applied, ApplyOutcome, Proposal
from tools.conformance._stores import Site, each_on_stores
from tools.conformance.cases import Case, expect, load
from tools.conformance.lifecycle_commit import acting, check, paths


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, _check)


async def _check(case: Path, site: Site) -> None:
    ledger: dict[UUID, StoredFeedback] = {}
    await check({"submit": functools.partial(_submit, ledger), "derive": _derive}, case, site)
    rows = [_row(ledger[id]) for id in sorted(ledger)]
    expect(to_builtins(rows), load(case / "expected.json")["ledger"], 1e-12)


async def _derive(_: Memory, step: dict[str, Any]) -> dict[str, Any]:
    evidence, event = feedback_ids(UUID(step["feedbackId"]), UUID(step["experienceId"]))
    return {"evidenceId": evidence, "eventId": event}


async def _submit(ledger: dict[UUID, StoredFeedback], memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    given = step["feedback"]
    feedback, measure = acting(memory, step["authorization"], given["scope"]).feedback, given["measure"]
    try:
        with _faults(memory, step.get("faults") or {}):
            result = await feedback.submit(
                feedback_id=given["feedbackId"],
                run_id=given["runId"],
                exposed=given["exposedExperienceIds"],
                run_outcome=given["runOutcome"],
                measure=measure and Measure(measure["kind"], float(measure["value"])),
                observed_at=Instant.parse(given["observedAt"]),
                claimed_benefit=given["claimedBenefit"],
                trial_label=given["trialLabel"],
                human=given["humanAssessment"] and _human(given["humanAssessment"]),
                comparative=given["comparativeEvaluation"] and _comparative(given["comparativeEvaluation"]),
            )
    finally:
        if stored := await feedback.get(given["feedbackId"]):
            ledger[stored.feedback_id] = stored
    return {
        "thrown": None,
        "outcome": result.outcome,
        "feedbackId": result.feedback_id,
        "benefit": result.benefit,
        "attributionSource": result.source,
        "exposures": [
            {
                "experienceId": each.id,
                "disposition": each.disposition,
                "evidenceId": each.evidence_id,
                "counted": each.counted,
                "reuseConfidence": each.confidence,
                "status": each.status,
                "retryable": each.retryable,
                "reason": each.reason is not None,
            }
            for each in result.lessons
        ],
        "errors": paths(result.errors),
        "reason": result.reason is not None,
        "isRetryable": result.retryable,
    }


@contextmanager
def _faults(memory: Memory, faults: dict[str, Any]) -> Generator[None]:
    store = memory.store
    file, weigh = store.feedback.file, store.ledger.weigh

    async def faulty_file(*arguments: Any) -> Any:
        if faults.get("ledger"):
            raise StoreError(faults["ledger"])
        return await file(*arguments)

    async def faulty_weigh(access: Access, proposal: Proposal, rules: Any) -> Applied:
        fault = (faults.get("commit") or {}).get(str(proposal.event.experience_id))
        if fault is None:
            return await weigh(access, proposal, rules)
        if fault.get("throws"):
            raise StoreError(fault["throws"])
        return Applied(ApplyOutcome(fault["answers"]))

    with patch.object(store.feedback, "file", faulty_file), patch.object(store.ledger, "weigh", faulty_weigh):
        yield


def _human(given: dict[str, Any]) -> HumanAssessment:
    return HumanAssessment(
        assessment_id=given["assessmentId"],
        benefit=given["benefit"],
        attributed=given["attributedExperienceIds"],
        rationale=given["rationale"],
        assessed_at=Instant.parse(given["assessedAt"]),
        round_id=given["verificationRoundId"],
        token=given["assessmentToken"],
    )


def _comparative(given: dict[str, Any]) -> ComparativeEvaluation:
    return ComparativeEvaluation(
        evaluator_id=given["evaluatorId"],
        run_id=given["runId"],
        round_id=given["verificationRoundId"],
        benefit=given["benefit"],
        attributed=given["attributedExperienceIds"],
        evidence=[each and convert(each, Evidence) for each in given["evidence"] or ()],
        summary=given["summary"],
        evaluated_at=Instant.parse(given["evaluatedAt"]),
    )


def _row(stored: StoredFeedback) -> dict[str, Any]:
    row = {_camel(name): value for name, value in stored.columns.items()}
    row["measure"] = {"kind": row.pop("measureKind"), "value": row.pop("measureValue")}
    row["scope"] = {f"{name}Id": value for name, value in asdict(stored.scope).items()}
    row["evidenceIds"] = stored.evidence_ids or ()
    row["exposures"] = [
        {
            "experienceId": each.experience_id,
            "attributed": bool(each.evidence_id),
            "evidenceId": each.evidence_id,
        }
        for each in stored.exposures
    ]
    return row


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
