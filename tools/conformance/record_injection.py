"""Counting delivered blocks, and what an erasure does to the count."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

from msgspec.structs import astuple

from agentexperience.core import CONTRACT, Memory
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.index import Injection
from agentexperience.core.record.time import Instant
from tools.conformance._seeding import access_to, scope_of, seed
from tools.conformance._stores import BOTH, Site, on_stores
from tools.conformance._tables import instant_of, read_injections, seed_injections
from tools.conformance.cases import Case, case_folders, expect, load
from tools.testdb import execute

_DATABASE_CLOCK = "database-clock"


def cases(folder: Path) -> Iterator[Case]:
    for case in case_folders(folder):
        steps = load(case / "steps.json")["steps"]
        # An erasure here is the contract's purge function, which only PostgreSQL has.
        stores = ("postgres",) if any("erase" in step for step in steps) else BOTH
        yield on_stores(case.name, functools.partial(_check, case, steps), stores)


async def _check(case: Path, steps: list[dict[str, Any]], site: Site) -> None:
    given = load(case / "seed.json")
    async with Memory(site.url, settings=CONTRACT) as memory:
        await seed(memory, map(record_from_json, given["records"]))
        await seed_injections(site, given["injections"])
        started = Instant.now().truncated()
        for step in steps:
            if "erase" in step:
                await erase(site, step["erase"])
            else:
                await _record(memory, step["record"])
    rows, ended = await read_injections(site), Instant.now()

    expected = load(case / "expected.json")["experience_injections"]
    for row in rows:
        if started <= Instant.parse(row["last_injected_at"]) <= ended:
            row["last_injected_at"] = _DATABASE_CLOCK
    for row in expected:
        if row["last_injected_at"] != _DATABASE_CLOCK:
            row["last_injected_at"] = str(instant_of(row["last_injected_at"]))
    if not site.postgres:
        kept = ("experience_id", "last_injected_at", "injection_count")
        expected = [{name: row[name] for name in kept} for row in expected]
    expect(rows, expected)


async def _record(memory: Memory, step: dict[str, Any]) -> None:
    injection = Injection(
        tuple(map(UUID, step["experienceIds"])), Instant.parse(step["injectedAt"]).truncated()
    )
    expect(await memory.store.record_injection(access_to(scope_of(step["scope"])), injection), True)


async def erase(site: Site, step: dict[str, Any]) -> None:
    assert site.postgres
    await execute(
        site.postgres.owner_url,
        "SELECT * FROM agent_experience.purge_experience_record($1, $2, $3, $4, $5, $6, $7, NULL, $8)",
        UUID(step["experienceId"]),
        *astuple(scope_of(step["scope"])),
        Instant.parse(step["deletedAt"]).to_datetime(),
    )
