"""Opening, sharing and refusing SQLite files."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agentexperience.core import Identity, Memory, StoreError, UsageError

IDENTITY = Identity.for_development("test")
WORKER = """
import asyncio, sys
from agentexperience.core import Identity, Memory
async def main():
    async with Memory(sys.argv[1]) as memory:
        mine = memory.acting_as(Identity.for_development("test"))
        for _ in range(10):
            async with mine.run("t", task="stuck refund") as run:
                run.verdict(True)
            assert run.stored, run.finalization
asyncio.run(main())
"""


async def count(target, **options):
    async with Memory(target, **options) as memory:
        return len((await memory.acting_as(IDENTITY).lessons()).items)


def test_four_processes_create_and_write_one_file(tmp_path):
    path = tmp_path / "odd name?#%.db"
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path]) for _ in range(4)]

    assert [worker.wait() for worker in workers] == [0] * 4
    assert asyncio.run(count(path)) == asyncio.run(count(f"sqlite:///{path}")) == 40


def test_one_memory_serves_one_event_loop_after_another(tmp_path):
    mine = Memory(tmp_path / "lessons.db").acting_as(IDENTITY)

    assert [asyncio.run(mine.recall("refund")).outcome for _ in range(2)] == ["Completed"] * 2


async def test_no_file_is_made_until_it_is_used_or_when_told_not_to(tmp_path):
    await Memory(tmp_path / "lessons.db").close()
    with pytest.raises(StoreError, match="there is no database at"):
        await count(tmp_path / "lessons.db", create=False)
    with pytest.raises(StoreError, match="does not exist"):
        await count(tmp_path / "missing" / "lessons.db")

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE customers (name)", "another program's database"),
        ("PRAGMA application_id = 0x41457870; PRAGMA user_version = 999", "newer AgentExperience"),
    ],
)
async def test_a_database_that_is_not_ours_to_change_is_left_as_it_is(tmp_path, script, message):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    before = path.read_bytes()

    with pytest.raises(StoreError, match=message):
        await count(path)

    assert path.read_bytes() == before


def test_an_unknown_url_is_refused_without_quoting_it():
    with pytest.raises(UsageError, match=r"^no store serves mysql:// URLs[^@]*$"):
        Memory("mysql://user:hunter2@localhost/db")


async def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    async with Memory(tmp_path / "lessons.db") as memory:
        with pytest.raises(StoreError, match=r"3\.36 or later"):
            await memory.migrate()

    assert list(tmp_path.iterdir()) == []
