"""The embedded SQLite store for AgentExperience."""

from agentexperience.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
