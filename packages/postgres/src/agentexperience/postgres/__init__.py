"""The PostgreSQL store for AgentExperience."""

from agentexperience.core.errors import MissingPackageError

try:
    from agentexperience.postgres.store import PostgresStore
except ModuleNotFoundError as error:
    raise MissingPackageError("The PostgreSQL store", "postgres") from error

__all__ = ["PostgresStore"]
