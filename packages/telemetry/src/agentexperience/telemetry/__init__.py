"""OpenTelemetry spans and metrics for AgentExperience."""
