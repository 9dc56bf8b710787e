"""The PostgreSQL store for AgentExperience."""

from agentexperience.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
