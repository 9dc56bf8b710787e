"""The rows of keyed runs."""

from typing import Any

from agentexperience.core.errors import StoreError
from agentexperience.core.record.index import Entry
from agentexperience.core.record.open_runs import KeyedRun, keyed_run_from
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Ended
from agentexperience.postgres import records, trials
from agentexperience.postgres.session import Session


async def read(session: Session, key: str) -> KeyedRun | None:
    return next(map(keyed_run_from, await _fetch(session, "read_run", key)), None)


async def swap(session: Session, run: KeyedRun, entry: Entry | None, ended: Ended | None) -> bool:
    if entry is None and ended is None:
        values = run.key, run.version, run.run_id, run.task_id, run.subject, run.deadline.to_datetime()
        name = "add_run" if run.version == 1 else "swap_run"
        return bool(await _fetch(session, name, *values, run.state, run.holdout))
    async with session.transaction():
        written = await swap(session, run, None, None)
        if written and entry is not None:
            await records.insert(session, [entry])
        if written and ended is not None:
            await trials.end(session, ended)
        return written


async def listed(session: Session, due: Instant | None, after: str, limit: int) -> list[KeyedRun]:
    rows = await _fetch(session, "open_runs", None if due is None else due.to_datetime(), after, limit)
    return list(map(keyed_run_from, rows))


async def _fetch(session: Session, name: str, *arguments: object) -> list[Any]:
    if not session.catalog.own:
        raise StoreError("keyed runs need our own schema in this database: run `agentexperience migrate`")
    return await session.fetch(name, *arguments)
