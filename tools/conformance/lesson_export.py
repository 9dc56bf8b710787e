"""The export of measured lessons, from a seeded store to the file's bytes."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from msgspec.structs import replace

from agentexperience.core import CONTRACT, Authorization, Export, Identity, Memory
from agentexperience.core.record.codec import record_from_json
from agentexperience.core.record.time import Instant
from tools.conformance._seeding import scope_of, seed
from tools.conformance._stores import Site, each_on_stores
from tools.conformance._tables import seed_assignments
from tools.conformance.cases import Case, expect, load


def cases(folder: Path) -> Iterator[Case]:
    return each_on_stores(folder, _check)


async def _check(case: Path, site: Site) -> None:
    given, options = load(case / "seed.json"), load(case / "options.json")
    now = Instant.parse(options["now"])
    policy = replace(CONTRACT.benefit, minimum_runs_per_arm=options["minimumRunsPerArm"] or 20)
    identity = Identity(
        principal="conformance",
        scope=scope_of(options["scope"]),
        authorization=Authorization.of("conformance", scope_of(options["authorizedScope"])),
    )
    with TemporaryDirectory() as scratch:
        file = _previous_file(case, options, scratch)
        async with Memory(site.url, settings=replace(CONTRACT, benefit=policy), clock=lambda: now) as memory:
            await seed(memory, map(record_from_json, given["records"]))
            await seed_assignments(site, given["assignments"])
            done = await memory.acting_as(identity).benefit.export(file)
        _compare(case, done, file)


def _previous_file(case: Path, options: dict[str, Any], folder: str) -> Path:
    file = Path(folder, "lessons.md")
    if options["hasPreviousFile"]:
        mark = b"\xef\xbb\xbf" if options.get("previousFileBom") else b""
        file.write_bytes(mark + (case / "previous.md").read_bytes())
    return file


def _compare(case: Path, done: Export, file: Path) -> None:
    written = file.read_bytes() if file.exists() else b""
    expected = load(case / "expected.json")
    for holder in (expected, *expected["lessons"]):
        holder["exportedAt"] = str(Instant.parse(holder["exportedAt"]))
    expect(_as_json(done), expected, 1e-12)
    expect(written.decode(), (case / "expected.md").read_bytes().decode())


def _as_json(done: Export) -> dict[str, Any]:
    return {
        "outcome": done.outcome,
        "holdoutTracked": done.tracked,
        "exportedAt": str(done.exported_at),
        "lessons": [
            {
                "experienceId": str(lesson.id),
                "revision": lesson.revision,
                "taskId": lesson.task_id,
                "lessonText": lesson.text,
                "measuredBenefit": msgspec.to_builtins(lesson.measured_benefit),
                "exportedAt": str(done.exported_at),
            }
            for lesson in done.lessons
        ],
        "sync": msgspec.to_builtins(done.sync),
    }
