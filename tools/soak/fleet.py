"""The worker processes, and the ledger that they write to."""

import asyncio
import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import BinaryIO

from tools.soak import ledger
from tools.soak.ledger import Began, Ended, Entry, Killed, Told
from tools.soak.plan import Plan
from tools.soak.worker import work

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tools.soak.worker", "agentexperience.vectors.postgres"])
_WORKING = ({"Validated"}, {"Injected", "Withheld", "Hinted"}, {"Indexed"})


@dataclass
class _Member:
    process: BaseProcess
    orders: Connection
    reader: threading.Thread = field(init=False)
    under_way: set[str] = field(default_factory=set)
    fresh: set[str] = field(default_factory=set)
    """The calls begun since the last mark."""
    outcomes: set[str] = field(default_factory=set)
    """What memory has said of those."""


class Fleet:
    def __init__(self, plan: Plan, url: str, file: BinaryIO) -> None:
        self._plan, self._url, self._file = plan, url, file
        self._lock = threading.Lock()
        self._started = 0
        self.runs = 0
        self.failures: set[str] = set()
        """The operations that have failed since the last mark."""
        self._members = [self._start() for _ in range(plan.processes)]

    def tell(self, order: str) -> None:
        for member in self._members:
            member.orders.send(order)

    async def replace(self, number: int) -> None:
        """Kill one worker, and start another."""
        victim = self._members[number]
        victim.process.kill()
        await asyncio.to_thread(victim.reader.join)
        self.write(Killed(victim.process.pid or 0))
        self._members[number] = self._start()

    async def stop(self) -> None:
        """End every worker. One that will not stop is killed, and the audit finds its calls unended."""
        for member in self._members:
            with suppress(BrokenPipeError):
                member.orders.send("stop")
        await self.until(lambda: not any(member.process.is_alive() for member in self._members))
        for member in self._members:
            member.process.kill()
            await asyncio.to_thread(member.reader.join)

    def mark(self) -> None:
        with self._lock:
            self.failures.clear()
            for member in self._members:
                member.fresh.clear()
                member.outcomes.clear()

    def moved_on(self) -> bool:
        """Whether every call that was under way at the mark has ended."""
        with self._lock:
            return all(member.under_way <= member.fresh for member in self._members)

    def working(self) -> bool:
        """Whether every worker has stored, recalled and embedded for calls begun since the mark."""
        with self._lock:
            return all(member.outcomes & wanted for member in self._members for wanted in _WORKING)

    async def until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self._plan.patience
        while not (met := condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return met

    def write(self, entry: Entry) -> None:
        self._file.write(ledger.encode(entry) + b"\n")

    def _start(self) -> _Member:
        (entries, theirs), (taken, orders) = _CONTEXT.Pipe(duplex=False), _CONTEXT.Pipe(duplex=False)
        self._started += 1
        arguments = self._plan, self._url, f"w{self._started}", theirs, taken
        member = _Member(_CONTEXT.Process(target=work, args=arguments), orders)
        with theirs, taken:
            member.process.start()
        member.reader = threading.Thread(target=self._read, args=(member, entries))
        member.reader.start()
        return member

    def _read(self, member: _Member, entries: Connection) -> None:
        with entries, suppress(EOFError):
            while line := entries.recv_bytes():
                self._file.write(line + b"\n")
                with self._lock:
                    self._note(member, ledger.decode(line))

    def _note(self, member: _Member, entry: Entry) -> None:
        match entry:
            case Began():
                member.under_way.add(entry.call)
                member.fresh.add(entry.call)
            case Ended():
                member.under_way.discard(entry.call)
                self.runs += entry.call.endswith("/0")
            case Told(failed=True):
                self.failures.add(entry.operation)
            case Told() if entry.call in member.fresh:
                member.outcomes.add(entry.outcome)
