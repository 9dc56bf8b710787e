"""Taking in another store's records, with their history."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.index import Entry, History
from agentexperience.postgres import records
from agentexperience.postgres.keyed_runs import sealed_state
from agentexperience.postgres.sealing.cipher import Column, DataKey
from agentexperience.postgres.session import Session, Sessions
from agentexperience.postgres.statements import sql
from agentexperience.postgres.vault import PLACEHOLDER, Vault, run_key_id, sealed_text

_SEALED_COLUMNS = {
    "lifecycle_events": (
        "event_id",
        {"reason": Column.EVENT_REASON, "confidence_detail": Column.EVENT_DETAIL},
    ),
    "confidence_evidence": ("evidence_id", {"detail": Column.EVIDENCE_DETAIL}),
    "experience_grants": (
        "grant_id",
        {"reason": Column.GRANT_REASON, "revocation_reason": Column.REVOCATION_REASON},
    ),
    "experience_grant_events": ("event_id", {"reason": Column.GRANT_EVENT_REASON}),
}
"""For each table, the column of its row's ID and the labels of its texts."""


async def restore(
    sessions: Sessions, access: Access, entries: Sequence[Entry], history: History
) -> list[bool]:
    keys = await records.keys_for(sessions.vault, access, entries)
    if keys is not None:
        history = _sealed(history, keys)
        if runs := history.get("keyed_runs"):
            history["keyed_runs"] = await _sealed_runs(sessions.vault, access.scope, runs)
    return await sessions.run(access, _restore, entries, history, keys)


def _sealed(history: History, keys: dict[UUID, DataKey]) -> History:
    """A row whose record has no key keeps no text."""
    owners = {str(id): key for id, key in keys.items()}
    sealed = {name: [dict(row) for row in rows] for name, rows in history.items()}
    for name, (id, columns) in _SEALED_COLUMNS.items():
        for row in sealed.get(name, ()):
            key = owners.get(row["belongs_to"])
            for column, label in columns.items():
                row[column] = key and sealed_text(key, row[column], label, UUID(row[id]))
    rationales = {}
    for row in sealed.get("reuse_feedback", ()):
        if row["rationale"] is not None:
            rationales[row["feedback_id"]], row["rationale"] = row["rationale"], PLACEHOLDER
    for row in sealed.get("reuse_feedback_exposures", ()):
        key, id = owners.get(row["belongs_to"]), row["feedback_id"]
        row["rationale_sealed"] = key and sealed_text(key, rationales.get(id), Column.RATIONALE, UUID(id))
    return sealed


async def _sealed_runs(vault: Vault, scope: Scope, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ids = {row["key"]: run_key_id(UUID(row["run_id"]), scope) for row in rows if row["state"] is not None}
    keys = await vault.create(ids.values(), scope)
    for row in rows:
        key = keys.get(ids[row["key"]]) if row["key"] in ids else None
        row |= {"task_id": PLACEHOLDER, "state": key and sealed_state(key, row["task_id"], row["state"])}
    return rows


async def _restore(
    session: Session, entries: Sequence[Entry], history: History, keys: records.Keys
) -> list[bool]:
    """Write the entries and the rows beside them. A record that is here already keeps its own rows."""
    fields = session.access.scope.fields
    scope = {"scope": fields} | {
        f"{name}_id": each for name, each in zip(Scope.__struct_fields__, fields, strict=True)
    }
    async with session.transaction():
        await session.fetch("declare_bounds")
        written = await records.insert(session, entries, keys)
        kept = {str(entry.record.id) for entry, new in zip(entries, written, strict=True) if not new}
        for name, rows in history.items():
            if wanted := [scope | row for row in rows if row.get("belongs_to") not in kept]:
                table, columns = await session.connection.fetchrow(sql.table_columns, name)
                if name == "experience_grant_access":
                    await _require_unrestricted(session, table)
                names = ", ".join(columns)
                await session.connection.execute(
                    f"INSERT INTO {table} ({names}) SELECT {names}"
                    f" FROM json_populate_recordset(NULL::{table}, $1::text::json) ON CONFLICT DO NOTHING",
                    to_json(wanted).decode(),
                )
    return written


async def _require_unrestricted(session: Session, table: str) -> None:
    # The contract's policy takes a row only from its recipient, and only while its grant is live.
    if await session.connection.fetchval(sql.rows_restricted, table):
        raise UsageError("row-level security keeps this role from copying an access log: copy as the owner")
