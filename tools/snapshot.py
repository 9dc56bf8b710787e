"""Write a SQLite file and a PostgreSQL dump with this version, for later versions' tests to open.

`python -m tools.snapshot BIN`, where BIN holds the programs of the oldest PostgreSQL that we support:
a dump restores on its own version and on later ones.
"""

import argparse
import asyncio
import gzip
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from uuid import UUID

from msgspec.structs import replace

from agentexperience.core import (
    Administration,
    Embedder,
    GrantPolicy,
    Identity,
    KeyedPolicy,
    KeyRing,
    Memory,
    Scope,
    ScopedMemory,
    Settings,
    Timeouts,
)
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.core.version import VERSION
from tools import testdb

FOLDER = Path(__file__).parents[1] / "tests-integration/snapshots"
OWNER = Identity(principal="svc", scope=Scope("acme", "support", "refunds", team="platform"))
BORROWER = Identity(principal="svc", scope=Scope("acme", "support", "refunds", team="billing"))
MEASURED = Identity(principal="svc", scope=Scope("acme", "support", "trial"))
ERASED = replace(OWNER, subject="customer-17")
REQUEST, OPEN_KEY = "The refund is stuck behind a database lock", "ticket-7"
LESSON_RUN, REVOKED_RUN, ERASED_RUN = (UUID(int=number, version=4) for number in (1, 2, 3))
MEASURED_RUNS = 128
"""Enough for SQLite to file a batch of words for the listing's search."""
HOST = "example"
_YEARS = timedelta(days=3650)
_NOT_SQL = re.compile(r"^(?:\\(?:un)?restrict |-- Dumped ).*\n", re.MULTILINE)


def memory_on(url: str, *, embedder: Embedder | None = None, holdout: float | None = None) -> Memory:
    """Open a snapshot, with the key that signed it."""
    settings = Settings(
        timeouts=Timeouts(recall=20, vectors=10, finalize=30, background=30),
        grants=GrantPolicy(max_lifetime=_YEARS, access_log="required", on_lost=print),
        keyed=KeyedPolicy(deadline_days=_YEARS.days),
    )
    signing = KeyRing({"snapshot": bytes(range(32))})
    return Memory(url, settings=settings, signing=signing, embedder=embedder, holdout=holdout)


async def solve(mine: ScopedMemory, request: str, tool: str, run_id: UUID | None = None) -> tuple[UUID, UUID]:
    """Store a run that fails and then succeeds. Return its ID and its record's."""
    async with mine.run("triage", task=request, run_id=run_id) as run:
        run.provider_arm("handbook")
        run.record_call(tool, {"force": True}, error="exit 3")
        run.record_call(tool, {"force": False}, result="ok")
        run.verdict(True)
    if run.stored is None or run.stored.id is None:
        raise RuntimeError(f"a run was not stored: {run.finalization}")
    return run.id, run.stored.id


async def _fill(url: str, embedder: Embedder | None = None) -> None:
    async with memory_on(url, embedder=embedder) as memory:
        await memory.migrate()
        mine = memory.acting_as(OWNER)
        _, lesson = await solve(mine, REQUEST, "release_lock", LESSON_RUN)
        reuse, _ = await solve(mine, f"{REQUEST} again", "release_lock")
        await mine.feedback.rate(reuse, helpful=True)

        _, wrong = await solve(mine, "Rotate the expired certificate", "rotate", REVOKED_RUN)
        await mine.lifecycle.revoke(wrong, reason="It rotated the wrong one")
        await solve(memory.acting_as(ERASED), "Close my account", "close_account", ERASED_RUN)

        await mine.grants.issue(
            lesson,
            to=BORROWER.scope,
            reason="Billing meets the same lock",
            expires=_YEARS - timedelta(days=1),
            disclosure="LessonAndApproach",
            admin=Administration("dana", authorized_at=datetime.now(UTC)),
        )
        await memory.acting_as(BORROWER).recall(REQUEST)
        async with mine.run("support", task="My parcel never arrived", key=OPEN_KEY) as run:
            run.record_call("reship", {"express": True}, error="exit 4")

    async with memory_on(url, holdout=0.5) as memory:
        mine = memory.acting_as(MEASURED)
        for _ in range(1 + MEASURED_RUNS):  # The first has no lesson to be denied.
            await solve(mine, REQUEST, "release_lock")
        await mine.benefit.estimate()

    async with memory_on(url, embedder=embedder) as memory:
        await memory.acting_as(OWNER).retention.erase(subject=ERASED.subject)


def _sqlite() -> bytes:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "lessons.db")
        asyncio.run(_fill(str(path), ScriptedEmbedder(dimension=16)))
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return path.read_bytes()


def _postgres(programs: Path) -> bytes:
    """The dump has no vectors, so that it restores without pgvector."""
    os.environ["AGENTEXPERIENCE_TEST_POSTGRES_BIN"] = str(programs)
    with testdb.server() as server, server.empty_database() as database:
        asyncio.run(_fill(database.owner_url))
        dump = subprocess.check_output(
            [programs / "pg_dump", "--no-owner", "--inserts", database.superuser_url], encoding="utf-8"
        )
    return _NOT_SQL.sub("", dump).encode()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.snapshot", description=__doc__)
    parser.add_argument("programs", type=Path, metavar="BIN")
    programs = parser.parse_args().programs
    FOLDER.mkdir(exist_ok=True)
    with patch("platform.node", return_value=HOST):
        contents = {"sqlite": _sqlite(), "sql": _postgres(programs)}  # Each record names its host.
    for kind, content in contents.items():
        path = FOLDER / f"{VERSION}.{kind}.gz"
        path.write_bytes(gzip.compress(content, mtime=0))
        print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
