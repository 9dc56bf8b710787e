"""The embedded SQLite store for AgentExperience."""
