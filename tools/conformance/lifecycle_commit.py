"""Commits, histories and supersession checks, on each store."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec.structs import asdict, replace

from agentexperience.core import (
    CONTRACT,
    Authorization,
    ConfidencePolicy,
    ExperienceError,
    Identity,
    Memory,
    Scope,
    UsageError,
)
from agentexperience.core.record.codec import record_from_json, record_to_json, to_builtins
from agentexperience.core.record.ids import reuse_ids
from agentexperience.core.record.ledger import Logged, Problem, Transition
from agentexperience.core.record.time import Instant
from agentexperience.core.record.update import Update, update_cells
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.testing import ScriptedClock
from tools.conformance._engines import EngineError, engine_of
from tools.conformance._seeding import scope_of, seed
from tools.conformance._stores import Site, each_on_stores
from tools.conformance.cases import Case, expect, load


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, functools.partial(check, STEPS))


async def check(steps: dict[str, Any], case: Path, site: Site) -> None:
    given, expected, clock = load(case / "input.json"), load(case / "expected.json"), ScriptedClock()
    seeded = list(map(record_from_json, given["records"]))
    policy = ConfidencePolicy(
        mode="TrustHostSuppliedIdentifiers",
        host_trusted=given["service"]["hostTrustedEvidence"],
        engine=engine_of(given["service"]["engine"]),
    )
    async with Memory(site.url, settings=replace(CONTRACT, confidence=policy), clock=clock) as memory:
        await seed(memory, seeded)
        for number, (step, wanted) in enumerate(zip(given["steps"], expected["results"], strict=True)):
            clock.now = Instant.parse(step["clock"]).to_datetime()
            [name] = step.keys() - {"clock"}
            try:
                actual = to_builtins(await steps[name](memory, step[name]))
            except ExperienceError, EngineError:
                if not wanted.get("thrown"):
                    raise
                actual = {"thrown": True}
            expect({f"results[{number}]": actual}, {f"results[{number}]": _without_prose(wanted)}, 1e-12)
        records, histories = [], []
        for each in seeded:
            mine = memory.acting_as(Identity(principal="conformance", scope=each.scope))
            record, history = await mine.get(each.id), await mine.lifecycle.history(each.id)
            records.append(record and record_to_json(record))
            histories.append({"experienceId": each.id, "events": _rows(history.events, each.scope)})
    expect(records, expected["records"], 1e-12)
    expect(to_builtins(histories), expected["histories"])


def _without_prose(result: dict[str, Any]) -> dict[str, Any]:
    if result.get("thrown"):
        return {"thrown": True}
    plain = dict(result)
    if "exposures" in plain:
        plain["exposures"] = list(map(_without_prose, plain["exposures"]))
    if "errors" in plain:
        plain["errors"] = [each["path"] for each in plain["errors"]]
    if "reason" in plain:
        plain["reason"] = plain["reason"] is not None
    return plain


def authorization_of(granted: dict[str, Any]) -> Authorization:
    bounds = {name: granted[f"{name}Id"] for name in Scope.__struct_fields__}
    return Authorization(principal=granted["principalId"], **bounds)


def acting(memory: Memory, granted: dict[str, Any], scope: dict[str, Any]) -> ScopedMemory:
    authorization = authorization_of(granted)
    identity = Identity(principal="conformance", scope=scope_of(scope), authorization=authorization)
    return memory.acting_as(identity)


def _refused_fields(scope: dict[str, Any]) -> Iterator[str]:
    for name in Scope.__struct_fields__:
        try:
            Scope(**asdict(Scope("a", "b", "c")) | {name: scope[f"{name}Id"]})
        except UsageError:
            yield f"Scope.{name.title()}Id"


async def _commit(memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    request = step["request"]
    if refused := list(_refused_fields(request["scope"])):
        # Such a scope cannot be made, so there is no call: only the refused fields are ours to compare.
        event = {name: value for name, value in request.items() if name not in ("scope", "experienceId")}
        event |= {"experienceRecordId": request["experienceId"], "confidence": None}
        return _committed("Invalid", event, 0, None, refused, False)
    result = await acting(memory, step["authorization"], request["scope"]).lifecycle.commit(
        request["experienceId"],
        event_id=request["eventId"],
        prior_status=request["priorStatus"],
        current_status=request["currentStatus"],
        expected_revision=request["expectedRevision"],
        reason=request["reason"],
        producer=request["producer"],
        occurred_at=Instant.parse(request["occurredAt"]),
        replacement=request["replacementExperienceId"],
    )
    return _committed(
        result.outcome,
        result.event and event_json(result.event),
        result.revision,
        result.current_status,
        paths(result.errors),
        result.reason is not None,
    )


def _committed(*values: object) -> dict[str, Any]:
    return dict(
        zip(("outcome", "event", "revision", "currentStatus", "errors", "reason"), values, strict=True)
    )


async def _history(memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    query = step["query"]
    page = await acting(memory, step["authorization"], query["scope"]).lifecycle.history(
        query["experienceId"], limit=query["limit"], after=query["startAfterRevision"]
    )
    return {
        "outcome": page.outcome,
        "revision": page.revision,
        "events": _rows(page.events, scope_of(query["scope"])),
        "errors": paths(page.errors),
        "nextStartAfterRevision": page.next_after,
    }


async def _supersession(memory: Memory, step: dict[str, Any]) -> dict[str, Any]:
    check = await acting(memory, step["authorization"], step["scope"]).lifecycle.check_supersession(
        step["experienceId"], step["replacementExperienceId"]
    )
    return {
        "outcome": check.outcome,
        "replacementStatus": check.replacement_status,
        "errors": paths(check.errors),
    }


async def _derive(_: Memory, step: dict[str, Any]) -> dict[str, Any]:
    run, record = UUID(step["runId"]), UUID(step["experienceId"])
    evidence, event = reuse_ids(run, scope_of(step["scope"]), record, supporting=step["kind"] == "Supporting")
    return {"evidenceId": evidence, "eventId": event}


STEPS = {"commit": _commit, "history": _history, "checkSupersession": _supersession, "derive": _derive}


def paths(errors: Iterable[Problem]) -> list[str]:
    return [each.path for each in errors]


def event_json(event: Transition) -> dict[str, Any]:
    return {
        "eventId": event.event_id,
        "experienceRecordId": event.experience_id,
        "priorStatus": event.prior_status,
        "currentStatus": event.current_status,
        "reason": event.reason,
        "producer": event.producer,
        "occurredAt": event.occurred_at,
        "expectedRevision": event.expected_revision,
        "replacementExperienceId": event.replacement_id,
        "confidence": event.confidence and update_json(event.confidence),
    }


def update_json(update: Update) -> dict[str, Any]:
    cells = update_cells(update) | {"counted": update.counted}
    return {re.sub("_(.)", lambda match: match[1].upper(), name): cell for name, cell in cells.items()}


def _rows(events: Iterable[Logged], scope: Scope) -> list[dict[str, Any]]:
    rows = [asdict(event) | {f"{name}_id": each for name, each in asdict(scope).items()} for event in events]
    for row in rows:
        row["replacement_experience_id"] = row.pop("replacement_id")
        for name, cell in update_cells(row.pop("confidence")).items():
            row[name if name.startswith(("prior_", "new_")) else f"confidence_{name}"] = cell
    return rows
