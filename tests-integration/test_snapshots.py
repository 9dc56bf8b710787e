"""Databases that each version wrote still open. `python -m tools.snapshot` writes this version's."""

import gzip
import re
import sqlite3
from contextlib import closing

import asyncpg
import pytest

from agentexperience.core.record.ids import experience_id
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.core.version import VERSION
from tools import snapshot
from tools.snapshot import BORROWER, MEASURED, OWNER, REQUEST, memory_on

VERSIONS = sorted(
    {VERSION, *(path.name.removesuffix(".sql.gz") for path in snapshot.FOLDER.glob("*.sql.gz"))}
)
every_version = pytest.mark.parametrize("version", VERSIONS)


def kept(version, kind):
    return gzip.decompress((snapshot.FOLDER / f"{version}.{kind}.gz").read_bytes())


async def use(url, embedder=None):
    async with memory_on(url, embedder=embedder) as memory:
        mine = memory.acting_as(OWNER)
        lesson, revoked, erased = [
            await mine.get(experience_id(run, OWNER.scope))
            for run in (snapshot.LESSON_RUN, snapshot.REVOKED_RUN, snapshot.ERASED_RUN)
        ]
        assert (lesson.status, lesson.confidence, bool(lesson.trust.content)) == ("Validated", 3 / 4, True)
        assert (revoked.status, erased) == ("Revoked", None)
        assert "Fix: release_lock(force=false)" in (await mine.recall(REQUEST)).block
        assert "release_lock" in (await memory.acting_as(BORROWER).recall(REQUEST)).block
        effect = await memory.acting_as(MEASURED).benefit.estimate()
        assert effect.treatment.runs + effect.holdout.runs == snapshot.MEASURED_RUNS

        async with mine.run("support", task="Still no parcel", key=snapshot.OPEN_KEY) as run:
            run.record_call("reship", {"express": False}, result="ok")
        await mine.settle(snapshot.OPEN_KEY, passed=True, check="delivered")
        assert "Fix: reship(express=false)" in (await mine.recall("My parcel never arrived")).block
        await snapshot.solve(mine, "Renew the domain name", "renew")
        assert "Fix: renew(force=false)" in (await mine.recall("Renew the domain name")).block


@every_version
async def test_a_kept_sqlite_file_is_migrated_read_and_written(version, tmp_path):
    path = tmp_path / "lessons.db"
    path.write_bytes(kept(version, "sqlite"))

    await use(str(path), ScriptedEmbedder(dimension=16))


@every_version
async def test_a_kept_dump_is_restored_migrated_read_and_written(version, empty_database):
    connection = await asyncpg.connect(empty_database.owner_url)
    await connection.execute(kept(version, "sql").decode())
    await connection.close()
    async with memory_on(empty_database.owner_url) as memory:
        await memory.migrate(role=empty_database.role, row_level_security=True)

    await use(empty_database.app_url)


def test_this_versions_snapshots_have_rows_in_every_table(tmp_path):
    (tmp_path / "lessons.db").write_bytes(kept(VERSION, "sqlite"))
    with closing(sqlite3.connect(tmp_path / "lessons.db")) as file:
        tables = [name for (name,) in file.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        assert [name for name in tables if not file.execute(f"SELECT 1 FROM {name}").fetchone()] == []

    dump = kept(VERSION, "sql").decode()
    created, filled = (
        set(re.findall(rf"^{verb} (\S+)", dump, re.M)) for verb in ("CREATE TABLE", "INSERT INTO")
    )
    assert created - filled == {
        "agent_experience_python.backlog",  # It holds only what a conflict delayed.
        "agent_experience.experience_failure_signatures",  # Only the other libraries write these two.
        "agent_experience.experience_runs",
    }


@every_version
@pytest.mark.parametrize("kind", ["sqlite", "sql"])
def test_a_snapshot_names_no_path_host_or_role(version, kind):
    local = rb"/(?:tmp|home|root|Users|usr|var)/|127\.0\.0\.1|localhost|test_[0-9a-f]{8}"
    content = kept(version, kind)

    assert re.findall(local, content) == []
    assert set(re.findall(rb'"hostName": ?"(\w+)"', content)) == {snapshot.HOST.encode()}
