"""The scripts that this version knows, and which of them a database holds."""

import msgspec

from agentexperience.core.errors import StoreError
from agentexperience.postgres.database import Connection
from agentexperience.postgres.statements import scripts, sql

NEWER = "the database was migrated by a newer version of this library: upgrade agentexperience-postgres"
VECTORS_SCRIPT = "own/0004_vectors.sql"


def known_scripts() -> dict[str, str]:
    """Return every script by its name in the journal, in the order of applying."""
    return {
        f"{folder}/{name}": text
        for folder in ("contract", "own")
        for name, text in scripts(f"migrations/{folder}").items()
    }


class Installed(msgspec.Struct, frozen=True, kw_only=True):
    """What a database holds, as far as the connected role can see."""

    has_records: bool
    has_embeddings: bool
    has_dotnet_journal: bool
    has_journal: bool
    reads_journal: bool
    acts_as_owner: bool
    pgvector: str | None
    applied: frozenset[str]

    @property
    def foreign(self) -> bool:
        """Whether another library keeps the contract's schema."""
        ours = any(name.startswith("contract/") for name in self.applied)
        return self.has_dotnet_journal or (self.has_records and not ours and not self.journal_hidden)

    @property
    def journal_hidden(self) -> bool:
        return self.has_journal and not self.reads_journal

    @property
    def newer(self) -> bool:
        return not self.applied <= known_scripts().keys()

    def pending(self, *, vectors: bool = False) -> list[str]:
        """Name the scripts that are due; with `vectors`, as if pgvector were installed."""
        embeds = bool(vectors or self.pgvector) and (self.has_embeddings or not self.foreign)
        return [
            name
            for name in known_scripts()
            if name not in self.applied
            and not (self.foreign and name.startswith("contract/"))
            and (embeds or not name.endswith("_vectors.sql"))
        ]


async def installed(connection: Connection) -> Installed:
    parts = await connection.fetchrow(sql.installed_parts)
    applied = await connection.fetchval(sql.journaled_scripts) if parts["reads_journal"] else ()
    return Installed(**parts, applied=frozenset(applied))


def check_versions(applied: set[str]) -> None:
    """Raise unless the journal holds the scripts that this version needs, and no others."""
    known = known_scripts().keys()
    if applied - known:
        raise StoreError(NEWER)
    ours = {name.partition("/")[0] for name in applied} | {"own"}
    if any(name.partition("/")[0] in ours and not name.endswith("_vectors.sql") for name in known - applied):
        raise StoreError(
            "the database's schema is older than this AgentExperience: run `agentexperience migrate`"
        )
