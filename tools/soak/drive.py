"""Running a soak on each store."""

import asyncio
import time
from pathlib import Path

from agentexperience.core import Memory
from tools.soak import faults
from tools.soak.faults import Fault, Faults
from tools.soak.fleet import Fleet
from tools.soak.ledger import Faulted
from tools.soak.plan import Plan
from tools.soak.worker import DIMENSION
from tools.testdb import Db, Server
from tools.testdb.proxy import proxy


async def on_sqlite(plan: Plan, database: Path, ledger: Path) -> None:
    async with Memory(database) as memory:
        await memory.migrate()
    await _soak(plan, str(database), faults.of_sqlite(database), ledger)


async def on_postgres(plan: Plan, server: Server, database: Db, ledger: Path) -> None:
    async with Memory(database.owner_url) as owner:
        await owner.migrate(dimension=DIMENSION)
    async with proxy(server.address) as between:
        await _soak(plan, database.via(between.port).app_url, faults.of_postgres(server, between), ledger)


async def _soak(plan: Plan, url: str, own: Faults, ledger: Path) -> None:
    every = faults.of_any_store(plan) | own
    with ledger.open("wb") as file:
        fleet = Fleet(plan, url, file)
        try:
            await fleet.until(fleet.working)
            for done, (name, calm, lasts) in enumerate(plan.schedule(list(every))):
                if done >= len(every) and fleet.runs >= plan.runs:
                    break
                await asyncio.sleep(calm)
                outcome = await _suffer(fleet, name, every[name], lasts)
                fleet.write(outcome)
                if outcome.recovery is None:
                    break
        finally:
            await fleet.stop()


async def _suffer(fleet: Fleet, name: str, fault: Fault, lasts: float) -> Faulted:
    async with fault.during(fleet):
        fleet.mark()
        if fault.fails:
            await asyncio.sleep(lasts)
        felt = await fleet.until(lambda: fleet.moved_on() and fault.fails in {None, *fleet.failures})
    fleet.mark()
    healed = time.monotonic()
    recovered = await fleet.until(fleet.working)
    return Faulted(0, name, felt, time.monotonic() - healed if recovered else None)
