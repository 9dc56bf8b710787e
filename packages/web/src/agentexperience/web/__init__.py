"""A web console and JSON API for AgentExperience."""
