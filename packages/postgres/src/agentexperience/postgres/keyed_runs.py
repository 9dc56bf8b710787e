"""The rows of keyed runs."""

import logging
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import StoreError
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import SubjectErasedError, subject_digest
from agentexperience.core.record.index import Entry
from agentexperience.core.record.open_runs import KeyedRun, keyed_run_from
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Ended
from agentexperience.postgres import records, trials
from agentexperience.postgres.sealing.cipher import DataKey, KeyRef, is_sealed
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.vault import PLACEHOLDER, run_key_id

logger = logging.getLogger("agentexperience")

_STATE = "agent_experience_python.keyed_runs.state"


async def read(sessions: Sessions, access: Access, key: str) -> KeyedRun | None:
    return next(
        iter(await _opened(sessions, access, await sessions.run(access, _fetch, "read_run", key))), None
    )


async def swap(
    sessions: Sessions, access: Access, run: KeyedRun, entry: Entry | None, ended: Ended | None
) -> bool:
    vault, id = sessions.vault, run_key_id(run.run_id, access.scope)
    if vault.seals and run.state is not None:
        if (key := (await vault.create([id], access.scope)).get(id)) is None:
            stored = await read(sessions, access, run.key)
            if (stored.version if stored else 0) != run.version - 1:
                return False
            raise StoreError("this run has ended or was erased, and its key is destroyed: use another run ID")
        run = replace(run, task_id=PLACEHOLDER, state=sealed_state(key, run.task_id, run.state))
    elif vault.seals:
        run = replace(run, task_id=PLACEHOLDER)
    keys = await records.keys_for(vault, access, [entry] if entry else [])
    written = await sessions.run(access, _swap, run, entry, ended, keys)
    # Only after the commit, or a failure would lose the run. The host's transaction has yet to commit.
    if written and vault.seals and run.state is None and access.transaction is None:
        try:
            await vault.destroy([KeyRef(id, access.scope)])
        except StoreError as error:
            logger.warning(
                "the key of finalized run %s stays until its record is erased: %s", run.run_id, error
            )
    return written


async def listed(
    sessions: Sessions, access: Access, due: Instant | None, after: str, limit: int
) -> list[KeyedRun]:
    found: list[KeyedRun] = []
    # Runs whose key is destroyed are dropped, so read on until the page is full.
    while wanted := limit - len(found):
        rows = await sessions.run(
            access, _fetch, "open_runs", None if due is None else due.to_datetime(), after, wanted
        )
        found += (run for run in await _opened(sessions, access, rows) if run.state is not None)
        if len(rows) < wanted:
            break
        after = rows[-1][0]
    return found


def sealed_state(key: DataKey, task_id: str, state: str) -> str:
    return key.seal(msgspec.json.encode((task_id, state)).decode(), _STATE)


async def _opened(sessions: Sessions, access: Access, rows: Sequence[Any]) -> list[KeyedRun]:
    """A run whose key is destroyed reads as finalized."""
    runs = list(map(keyed_run_from, rows))
    refs = {
        run.key: KeyRef(run_key_id(run.run_id, access.scope), access.scope)
        for run in runs
        if is_sealed(run.state or "")
    }
    keys = await sessions.vault.get(refs.values())
    return [_opened_run(run, keys.get(refs[run.key])) if run.key in refs else run for run in runs]


def _opened_run(run: KeyedRun, key: DataKey | None) -> KeyedRun:
    if key is None:
        return replace(run, state=None)
    task_id, state = msgspec.json.decode(key.open(run.state or "", _STATE))
    return replace(run, task_id=task_id, state=state)


async def _swap(
    session: Session, run: KeyedRun, entry: Entry | None, ended: Ended | None, keys: records.Keys
) -> bool:
    if entry is None and ended is None:
        values = run.key, run.version, run.run_id, run.task_id, run.subject, run.deadline.to_datetime()
        name = "add_run" if run.version == 1 else "swap_run"
        digest, began = (
            subject_digest(session.access.scope, run.subject),
            run.began and run.began.to_datetime(),
        )
        written = bool(await _fetch(session, name, *values, run.state, run.holdout, digest, began))
        if not written and digest and not (await session.fetch("subject_kept", digest, began))[0][0]:
            raise SubjectErasedError
        return written
    async with session.transaction():
        written = await _swap(session, run, None, None, keys)
        if written and entry is not None:
            await records.insert(session, [entry], keys)
        if written and ended is not None:
            await trials.end(session, ended)
        return written


async def _fetch(session: Session, name: str, *arguments: object) -> list[Any]:
    if not session.catalog.own:
        raise StoreError("keyed runs need our own schema in this database: run `agentexperience migrate`")
    return await session.fetch(name, *arguments)
