"""Putting a case's records straight into a store."""

from collections.abc import Iterable
from typing import Any

from agentexperience.core import Authorization, Memory, Record, Scope
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for


def scope_of(fields: dict[str, Any]) -> Scope:
    return Scope(*(fields.get(f"{name}Id") for name in Scope.__struct_fields__))  # type: ignore[arg-type]


def access_to(scope: Scope) -> Access:
    return Access(Authorization.of("conformance", scope), scope)


async def seed(memory: Memory, records: Iterable[Record]) -> None:
    """Store each record as it is, with no note and no history."""
    for record in records:
        await memory.store.insert(
            access_to(record.scope), [entry_for(record, None, (), memory.settings.block)]
        )
