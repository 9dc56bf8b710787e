"""The PostgreSQL store for AgentExperience."""
