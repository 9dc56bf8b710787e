"""Taking in another store's records, with their history."""

from collections.abc import Sequence

from agentexperience.core.identity import Scope
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.index import Entry, History
from agentexperience.postgres import records
from agentexperience.postgres.session import Session
from agentexperience.postgres.statements import sql


async def restore(session: Session, entries: Sequence[Entry], history: History) -> list[bool]:
    """Write the entries and the rows beside them. A record that is here already keeps its own rows."""
    fields = session.access.scope.fields
    scope = {"scope": fields} | {
        f"{name}_id": each for name, each in zip(Scope.__struct_fields__, fields, strict=True)
    }
    async with session.transaction():
        await session.fetch("declare_bounds")
        written = await records.insert(session, entries)
        kept = {str(entry.record.id) for entry, new in zip(entries, written, strict=True) if not new}
        for name, rows in history.items():
            if wanted := [scope | row for row in rows if row.get("belongs_to") not in kept]:
                table, columns = await session.connection.fetchrow(sql.table_columns, name)
                names = ", ".join(columns)
                await session.connection.execute(
                    f"INSERT INTO {table} ({names}) SELECT {names}"
                    f" FROM json_populate_recordset(NULL::{table}, $1::text::json) ON CONFLICT DO NOTHING",
                    to_json(wanted).decode(),
                )
    return written
