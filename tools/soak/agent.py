"""One scripted agent. Every tenant has the same requests and failures, so a leak would be a good match."""

import asyncio
import os
import random
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

from agent_framework import Agent, Message

from agentexperience.core import Memory, StoreError, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, Turn, block_in, call, hints_in
from tools.soak.ledger import Began, Ended, Entry, Told
from tools.soak.plan import Plan, account, identity

current_call: ContextVar[str | None] = ContextVar("current_call", default=None)

_THINGS = ("refund", "invoice", "parcel", "booking", "password", "payroll", "backup", "licence")
_TROUBLES = ("is stuck in review", "vanished overnight", "shows the wrong total", "was sent twice")
_CAUSES = ("writers remain", "quota exceeded", "lease expired", "replica lagging", "index rebuilding")
_ACCOUNT = re.compile(r"tenant\d+x")

_Strategy = Literal["force", "drain"]


async def repair(account: str, step: str, cause: int, strategy: _Strategy) -> str:
    return "repaired" if strategy == "drain" else f"Error: {_CAUSES[cause]}"


class Scripted:
    def __init__(self, memory: Memory, plan: Plan, name: str, write: Callable[[Entry], None]) -> None:
        self._memory, self._plan, self._write = memory, plan, write
        self._chance = random.Random(f"{plan.seed}/{name}")
        self._pid = os.getpid()
        self._tenant = self._cause = 0
        self._key: str | None = None
        self._script: list[Turn] = []
        self._asked_at: list[float] = []
        self._accounts: set[str] = set()
        self._client = ScriptedClient(self._reply)
        self._agent = use_experience(
            Agent(self._client, name="support", tools=[repair]),
            memory,
            identity=lambda: identity(self._tenant),
            key=lambda: self._key,
            correlation_id=current_call.get,
            verify=tool_succeeded("repair"),
        )

    async def run(self, ticket: str) -> None:
        """Do one run: plain, or keyed and ended by its verifier, or keyed and settled."""
        chance = self._chance
        self._tenant, self._cause = chance.randrange(self._plan.tenants), chance.randrange(len(_CAUSES))
        request = (
            f"{chance.choice(_THINGS)} {chance.randrange(500)} of {account(self._tenant)} "
            f"{chance.choice(_TROUBLES)}"
        )
        kind = chance.choices(("plain", "verified", "settled"), (8, 1, 1))[0]
        self._key = None if kind == "plain" else ticket
        if kind == "plain":
            await self._invoke(f"{ticket}/0", request, "force", "drain")
            return
        await self._invoke(f"{ticket}/0", request, "force")
        if kind == "verified":
            await self._invoke(f"{ticket}/1", "Please try again", "drain")
        else:
            await self._settle(f"{ticket}/1", ticket)

    async def _invoke(self, name: str, request: str, *strategies: _Strategy) -> None:
        await asyncio.sleep(self._chance.uniform(0, 2 * self._plan.think))
        self._script = [
            call("repair", account=account(self._tenant), step=f"{name}/{n}", cause=self._cause, strategy=how)
            for n, how in enumerate(strategies)
        ]
        self._asked_at, self._accounts = [], set()
        current_call.set(name)
        self._write(Began(self._pid, name, self._tenant, len(strategies), "drain" in strategies))
        began = time.monotonic()
        try:
            answer = (await self._agent.run(request)).text
            error = None if answer == "Done." else f"the agent answered {answer!r}"
        except Exception as raised:
            error = repr(raised)
        limits = self._plan.timeouts
        moments = [began, *self._asked_at, time.monotonic()]
        allowed = [limits.join + limits.recall, *[limits.hint] * len(strategies), limits.finalize]
        overrun = max(b - a - most for a, b, most in zip(moments, moments[1:], allowed, strict=False))
        self._write(Ended(self._pid, name, error, max(overrun, 0.0), tuple(self._accounts)))
        self._client.requests.clear()
        self._client.request_options.clear()

    async def _settle(self, name: str, key: str) -> None:
        current_call.set(name)
        self._write(Began(self._pid, name, self._tenant, 0, True))
        began = time.monotonic()
        try:
            await self._memory.acting_as(identity(self._tenant)).settle(key, passed=True)
        except StoreError as error:  # An operator's call reports an outage by raising.
            self._write(Told(self._pid, name, "settle", "Raised", failed=True, reason=str(error)))
        overrun = time.monotonic() - began - self._plan.timeouts.finalize
        self._write(Ended(self._pid, name, overrun=max(overrun, 0.0)))

    def _reply(self, messages: list[Message]) -> Turn:
        self._asked_at.append(time.monotonic())
        self._accounts.update(_ACCOUNT.findall(" ".join((block_in(messages), *hints_in(messages)))))
        return self._script.pop(0) if self._script else "Done."
