"""What a database holds and this role may use, and the statements that fit it."""

import functools
import re

import msgspec

from agentexperience.core.errors import StoreError
from agentexperience.core.identity import Scope
from agentexperience.postgres.database import Connection
from agentexperience.postgres.schema import check_versions
from agentexperience.postgres.statements import sql

_RECORDS = "agent_experience.experience_records"
_GRANTS = "agent_experience.experience_grants"
_JOURNAL = "agent_experience_python.migrations"
_NOTES = "agent_experience_python.notes"
_FRAGMENT = re.compile(r"@(\w+)@")


class Catalog(msgspec.Struct, frozen=True, cache_hash=True):
    tables: frozenset[str]
    """Those that this role may read, by qualified name."""
    search_function: bool
    nearest_function: bool
    vector_schema: str
    """Quoted, and empty without pgvector."""
    borrows: bool = False
    """Whether reads honour grants."""

    @property
    def own(self) -> bool:
        """Whether our schema is here. Without it, the contract's tables serve alone."""
        return _NOTES in self.tables

    @property
    def tracked(self) -> bool:
        return "agent_experience.experience_injections" in self.tables

    @property
    def embeddings(self) -> bool:
        return "agent_experience.experience_embeddings" in self.tables

    def statement(self, name: str, scope: Scope) -> str:
        return _expanded(name, self, scope.team is None, scope.agent is None, scope.user is None)


async def read_catalog(connection: Connection, *, borrows: bool = True) -> Catalog:
    """Raise if the database cannot be used as it stands."""
    present, usable, search, nearest, vector_schema = await connection.fetchrow(sql.catalog)
    if _RECORDS not in present:
        raise StoreError(
            "the PostgreSQL database has no AgentExperience schema: run `agentexperience migrate`"
        )
    if _RECORDS not in usable:
        raise StoreError(
            "this role may not read the records: run `agentexperience migrate --role ROLE` as the owner"
        )
    if _JOURNAL in usable:
        applied = {name for (name,) in await connection.fetch(sql.applied_scripts)}
        check_versions(applied)
    search = search and _GRANTS in present  # The contract's function names that table.
    return Catalog(frozenset(usable), search, nearest, vector_schema, borrows and _GRANTS in usable)


@functools.lru_cache(maxsize=4096)
def _expanded(name: str, catalog: Catalog, *unset: bool) -> str:
    if name == "vector_schema":
        return catalog.vector_schema
    if name == "in_scope":  # `IS NOT DISTINCT FROM` is never an index condition.
        columns = zip(Scope.__struct_fields__, (False, False, False, *unset), strict=True)
        return " AND ".join(
            f"r.{field}_id " + ("IS NULL" if null else f"= ($1::text[])[{place}]")
            for place, (field, null) in enumerate(columns, 1)
        )
    if hasattr(sql, f"{name}_absent") and not getattr(catalog, name.partition("_")[0]):
        name += "_absent"
    return _FRAGMENT.sub(lambda match: _expanded(match[1], catalog, *unset), getattr(sql, name))
