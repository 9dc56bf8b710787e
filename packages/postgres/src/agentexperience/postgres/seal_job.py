"""Sealing the records and open runs that were stored before the store had keys."""

from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Scope
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import scope_match
from agentexperience.postgres import keyed_runs
from agentexperience.postgres.faults import needing_opt_in
from agentexperience.postgres.sealing.cipher import DataKey, SealError
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.vault import NOTE, opened_payload, sealed_payload

_BATCH = 500


class Sealed(msgspec.Struct, frozen=True):
    """What one call sealed, or in a dry run would seal."""

    records: int = 0
    runs: int = 0
    more: bool = False
    """Whether the limit left anything unsealed."""
    denied: bool = False


async def seal(sessions: Sessions, access: Access, subtree: bool, limit: int | None, dry_run: bool) -> Sealed:
    if limit is not None and not (isinstance(limit, int) and 1 <= limit <= _BATCH):
        raise UsageError(f"limit must be from 1 to {_BATCH}")
    if not sessions.vault.seals:
        raise UsageError("sealing needs a key store: use PostgresStore(url, keys=...)")
    with observe("record.seal", skip=dry_run, scope_match=scope_match(subtree)) as operation:
        sealed = await _seal_all(sessions, access, subtree, limit, dry_run)
        operation.ended("Denied" if sealed.denied else "Committed", sealed_count=sealed.records)
    return sealed


async def _seal_all(
    sessions: Sessions, access: Access, subtree: bool, limit: int | None, dry_run: bool
) -> Sealed:
    if not access.permitted:
        return Sealed(denied=True)
    if dry_run:
        [counts] = await sessions.fetch(access, "count_plain", subtree)
        records, runs = (min(count, limit or count) for count in counts)
        return Sealed(records, runs, more=records + runs < sum(counts))
    batch, records, runs, since = limit or _BATCH, 0, 0, None
    while True:
        due = await sessions.fetch(access, "records_to_seal", subtree, batch + 1, since)
        for scope, id, since in due[:batch]:  # noqa: B007
            records += await _seal_record(sessions, Access(access.authorization, Scope(*scope)), id)
        keyed = await sessions.fetch(access, "runs_to_seal", subtree, batch + 1)
        for scope, key in keyed[:batch]:
            runs += await _seal_run(sessions, Access(access.authorization, Scope(*scope)), key)
        more = max(len(due), len(keyed)) > batch
        if limit is not None or not more:
            return Sealed(records, runs, more)


async def _seal_run(sessions: Sessions, access: Access, key: str) -> bool:
    """Write the row again. A worker that gets there first seals it too."""
    run = await keyed_runs.read(sessions, access, key)
    return run is not None and await keyed_runs.swap(
        sessions, access, replace(run, version=run.version + 1), None, None
    )


async def _seal_record(sessions: Sessions, access: Access, id: UUID) -> bool:
    key = (await sessions.vault.create([id], access.scope)).get(id)
    with needing_opt_in("--allow-sealing", "seal records"):
        return await sessions.run(access, _seal, id, key)


async def _seal(session: Session, id: UUID, key: DataKey | None) -> bool:
    async with session.transaction():
        if not (rows := await session.fetch("read_to_seal", id)):
            return False
        if key is None:
            raise SealError(f"record {id} is not sealed, and its erasure did not finish: erase it again")
        [(task_id, payload, revision, note)] = rows
        sealed = sealed_payload(key, task_id, payload.encode())
        if opened_payload(key, sealed) != (task_id, payload.encode()):
            raise SealError(f"the seal of record {id} does not give back its text, so it is left as it was")
        [(outcome,)] = await session.fetch("seal_record", id, revision, sealed)
        if note is not None:
            await session.fetch("seal_note", id, key.seal(note, NOTE))
        for (plain,) in await session.fetch("plain_content_hash", id) if session.catalog.embeddings else ():
            await session.fetch("key_content_hash", id, key.keyed_hash(plain))
        return bool(outcome == "Sealed")
