"""Scores, rules, updates and assessment tokens, with no store."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from agentexperience.core import ConfidencePolicy, UsageError
from agentexperience.core.flows.governing.confidence import scored
from agentexperience.core.governance import confidence, engine, tokens
from agentexperience.core.governance.independence import Admitted
from agentexperience.core.record.codec import record_from_json, to_builtins
from agentexperience.core.record.time import TICKS_PER_SECOND, Instant
from agentexperience.core.record.update import Admission
from tools.conformance._engines import engine_of
from tools.conformance._seeding import scope_of
from tools.conformance.cases import Case, case_folders, expect, load
from tools.conformance.lifecycle_commit import authorization_of, update_json

_TICKS_PER_MS = TICKS_PER_SECOND // 1000
_OUR_NAMES = {
    "supportingValidations": "supporting",
    "confidenceEngine": "confidence engine",
    "options": "ConfidencePolicy",
    "runId": "run_id",
    "experienceIds": "ids",
}


def cases(folder: Path) -> Iterator[Case]:
    for case in case_folders(folder):
        yield Case(case.name, functools.partial(_check, case))


async def _check(case: Path) -> None:
    given, expected = load(case / "input.json"), load(case / "expected.json")
    try:
        actual = await _OPERATIONS[given["operation"]](given)
    except UsageError as error:
        if not isinstance(refusal := expected["refusal"], dict):
            raise
        parameter: str = refusal["parameter"] or ""
        if _OUR_NAMES.get(parameter, parameter) not in str(error):
            raise AssertionError(f"the refusal does not name {parameter}") from error
    else:
        expect({"refusal": None} | to_builtins(actual), expected, 1e-12)


async def _score(given: dict[str, Any]) -> dict[str, Any]:
    return {"score": engine.score(given["supportingValidations"], given["contradictions"])}


async def _rule(given: dict[str, Any]) -> dict[str, Any]:
    return {"recorded": engine.rule(engine_of(given["engine"]))}


async def _apply(given: dict[str, Any]) -> dict[str, Any]:
    record, evidence, custom = (
        record_from_json(given["record"]),
        given["evidence"],
        engine_of(given["engine"]),
    )
    seen = confidence.Observation(
        experience_id=record.id,
        event_id=UUID(int=0),
        evidence_id=UUID(evidence["evidenceId"]),
        kind=evidence["kind"],
        source=evidence["source"],
        run_id=UUID(evidence["runId"]),
        round_id=evidence["verificationRoundId"] and UUID(evidence["verificationRoundId"]),
        reason="",
        producer="",
        occurred_at=record.updated_at,
        detail=evidence["detail"],
        proof=None,
    )
    admitted, rule = Admitted(Admission.HOST_TRUSTED), engine.rule(custom)
    propose = functools.partial(
        confidence.proposed, record, seen, evidence["reviewerIdentity"], admitted, rule
    )
    update = propose(await scored(custom, record, confidence.tally_after(record, seen.kind)))
    counted, recorded = update_json(update), update_json(propose(None))
    return {
        "acceptsEvidence": confidence.accepts_evidence(record.status),
        "statusAfter": confidence.status_after(record.status, update),
        "update": {name: each for name, each in counted.items() if name not in ("assessmentId", "admission")},
        "recordedOnly": {
            name: each for name, each in recorded.items() if name.startswith(("new", "counted"))
        },
        "independenceKey": {"source": update.source, "value": update.key, "refusal": None},
    }


def _policy(options: dict[str, Any]) -> ConfidencePolicy:
    key = options["assessmentTokenKey"]
    return ConfidencePolicy(
        mode=options["verification"],
        token_key=None if key is None else bytes.fromhex(key),
        token_lifetime=options["assessmentTokenLifetimeTicks"] / TICKS_PER_SECOND,
    )


def _key_and_now(options: dict[str, Any]) -> tuple[bytes, Instant]:
    return _policy(options).signing_key(), Instant(options["nowUnixMs"] * _TICKS_PER_MS)


async def _options(given: dict[str, Any]) -> dict[str, Any]:
    _policy(given["options"])
    return {"accepted": True}


async def _issue(given: dict[str, Any]) -> dict[str, Any]:
    key, now = _key_and_now(given["options"])
    issued = tokens.issue(
        key,
        assessment_id=UUID(given["assessmentId"]),
        reviewer=authorization_of(given["reviewer"]),
        scope=scope_of(given["scope"]),
        run_id=UUID(given["runId"]),
        kind=given["kind"],
        ids=list(map(UUID, given["experienceIds"])),
        now=now,
        lifetime=_policy(given["options"]).token_lifetime,
    )
    return {
        "assessmentId": issued.assessment_id,
        "token": issued.token,
        "issuedAtUnixMs": issued.issued_at // _TICKS_PER_MS,
        "expiresAtUnixMs": issued.expires_at // _TICKS_PER_MS,
    }


async def _verify(given: dict[str, Any]) -> dict[str, Any]:
    key, now = _key_and_now(given["options"])
    read = tokens.verify(
        key,
        given["token"],
        scope=scope_of(given["scope"]),
        run_id=UUID(given["runId"]),
        reviewer=given["reviewer"],
        kind=given["kind"],
        now=now,
    )
    if isinstance(read, tokens.TokenFault):
        return {"refusal": read, "assessmentId": UUID(int=0), "covered": []}
    return {"assessmentId": read.id, "covered": read.covered}


_OPERATIONS = {
    "score": _score,
    "rule": _rule,
    "apply": _apply,
    "options": _options,
    "issue": _issue,
    "verify": _verify,
}
