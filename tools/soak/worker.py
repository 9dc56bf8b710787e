"""One process of agents, which brings on the faults that lie within a process when it is told to."""

import asyncio
import ctypes
import os
import resource
import time
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

from agentexperience.core import Event, Memory, Settings
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.postgres import PostgresStore
from agentexperience.sqlite import SqliteStore
from agentexperience.vectors.sqlite import SqliteVectors
from tools.soak.agent import Scripted, current_call
from tools.soak.ledger import Entry, Told, Weighed, encode
from tools.soak.plan import Plan

DIMENSION = 32
_POOL = 10
_WEIGH_EVERY = 50
_KEPT = ("finalize", "settle", "inject", "recall", "index")


class _Embedder(ScriptedEmbedder):
    def __init__(self) -> None:
        super().__init__(dimension=DIMENSION)
        self.hung = False

    async def embed(self, texts: list[str], /) -> list[list[float]]:
        if self.hung:
            await asyncio.Event().wait()
        return [self.vector(text) for text in texts]


class _Worker:
    def __init__(self, plan: Plan, url: str, name: str, ledger: Connection) -> None:
        self._plan, self._name, self._ledger = plan, name, ledger
        self._pid, self._runs, self._stopping = os.getpid(), 0, False
        self._embedder = _Embedder()
        self._memory = Memory(
            PostgresStore(url, max_size=_POOL) if url.startswith("postgres") else url,
            embedder=self._embedder,
            detail="full",  # So that a lesson names its tenant.
            holdout=0.2,
            on_event=self._told,
            settings=Settings(timeouts=plan.timeouts),
        )
        self._healed = asyncio.Event()
        self._file_limit = resource.getrlimit(resource.RLIMIT_FSIZE)

    async def serve(self, orders: Connection) -> None:
        async with self._memory, asyncio.TaskGroup() as tasks:
            for number in range(self._plan.agents // self._plan.processes):
                tasks.create_task(self._agent(f"{self._name}a{number}"))
            while (order := await asyncio.to_thread(orders.recv)) != "stop":
                self._obey(order, tasks)
            self._stopping = True

    def _obey(self, order: str, tasks: asyncio.TaskGroup) -> None:
        store = self._memory.store
        match order:
            case "hang":
                self._embedder.hung = True
            case "full":
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, self._file_limit[1]))
            case "reopen" if isinstance(store, SqliteStore):  # A file's mode counts only when it is opened.
                tasks.create_task(asyncio.to_thread(store.database.reconnect))
            case "exhaust" if isinstance(store, PostgresStore):
                healed = self._healed = asyncio.Event()
                for _ in range(_POOL):
                    tasks.create_task(store.database.run(lambda _: healed.wait()))
            case "heal":
                self._embedder.hung = False
                resource.setrlimit(resource.RLIMIT_FSIZE, self._file_limit)
                self._healed.set()

    async def _agent(self, name: str) -> None:
        agent = Scripted(self._memory, self._plan, name, self._write)
        for number in count():
            if self._stopping:
                return
            await agent.run(f"{name}n{number}")
            self._runs += 1
            if self._runs % _WEIGH_EVERY == 0:
                self._write(Weighed(self._pid, self._runs, _resident() - self._cached(), time.process_time()))

    def _cached(self) -> int:
        vectors = self._memory._runtime.vectors
        return vectors.index.mirror.bytes if vectors and isinstance(vectors.index, SqliteVectors) else 0

    def _told(self, event: Event) -> None:
        if event.failed or event.operation in _KEPT:
            call, ids, reason = event.correlation_id or current_call.get(), event.experience_ids, event.reason
            self._write(Told(self._pid, call, event.operation, str(event.outcome), event.failed, ids, reason))

    def _write(self, entry: Entry) -> None:
        self._ledger.send_bytes(encode(entry))


def work(plan: Plan, url: str, name: str, ledger: Connection, orders: Connection) -> None:
    if os.geteuid() == 0:
        _obey_file_modes()
    asyncio.run(_Worker(plan, url, name, ledger).serve(orders))


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _obey_file_modes() -> None:
    """Give up CAP_DAC_OVERRIDE, with which root writes to a read-only file."""
    libc = ctypes.CDLL(None, use_errno=True)
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    failed = libc.capget(header, sets)
    for effective_then_permitted in (0, 1):
        sets[effective_then_permitted] &= ~0b10
    if failed or libc.capset(header, sets):
        raise OSError(ctypes.get_errno(), "this process could not give up its right to ignore file modes")
