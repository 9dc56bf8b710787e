"""A primary with a real streaming replica. Both are local, whichever server the other tests use."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools.testdb.databases import Server, execute
from tools.testdb.discovery import binaries, local
from tools.testdb.processes import Daemon, free_port, run, workspace

_SETTINGS = ["-c", "fsync=off", "-c", "shared_buffers=32MB"]
_CATCH_UP_SECONDS = 30


@dataclass(frozen=True)
class Standby:
    """`database.via(standby.port)` has the replica's URLs."""

    primary: Server
    port: int
    superuser_url: str

    async def catch_up(self) -> None:
        """Replay all that the primary has committed."""
        await execute(self.superuser_url, "SELECT pg_wal_replay_resume()")
        [(written,)] = await execute(self.primary.superuser_url, "SELECT pg_current_wal_flush_lsn()")
        await self._until("SELECT pg_last_wal_replay_lsn() >= $1", written)

    async def pause(self) -> None:
        """Catch up, and replay nothing more."""
        await self.catch_up()
        await execute(self.superuser_url, "SELECT pg_wal_replay_pause()")
        await self._until("SELECT pg_get_wal_replay_pause_state() = 'paused'")

    async def _until(self, question: str, *arguments: object) -> None:
        async with asyncio.timeout(_CATCH_UP_SECONDS):
            while True:
                if (await execute(self.superuser_url, question, *arguments))[0][0]:
                    return
                await asyncio.sleep(0.01)


@contextmanager
def streaming() -> Iterator[Standby]:
    named = os.environ.get("AGENTEXPERIENCE_TEST_POSTGRES_BIN")
    folder, port = Path(named).absolute() if named else binaries(), free_port()
    with local(folder, _SETTINGS) as primary, workspace() as home:
        backup = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        run([folder / "pg_basebackup", f"--dbname={primary.superuser_url}", *backup], home)
        with Daemon(
            [folder / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", *_SETTINGS],
            home,
            ready="ready to accept read-only connections",
            stop_signal="INT",
        ):
            yield Standby(
                primary, port, primary.superuser_url.replace(f":{primary.address[1]}/", f":{port}/")
            )
