"""Embedders and vector indexes for AgentExperience."""

import sys

from agentexperience.core.errors import UsageError
from agentexperience.core.ports import Store, VectorIndex
from agentexperience.vectors.local import LocalEmbedder

__all__ = ["LocalEmbedder", "index_for"]


def index_for(store: Store) -> VectorIndex:
    """Return the index that keeps vectors beside this store's records. Your own store supplies its own."""
    if hasattr(store, "vector_index"):
        index: VectorIndex = store.vector_index()
        return index
    # A store's package is loaded if such a store exists, so neither is imported for the other's sake.
    if (sqlite := sys.modules.get("agentexperience.sqlite")) and isinstance(store, sqlite.SqliteStore):
        from agentexperience.vectors.sqlite import SqliteVectors

        return SqliteVectors(store)
    if (pg := sys.modules.get("agentexperience.postgres")) and isinstance(store, pg.PostgresStore):
        from agentexperience.vectors.postgres import PostgresVectors

        return PostgresVectors(store)
    raise UsageError(f"{type(store).__name__} has no vector index: give it a vector_index() method")
