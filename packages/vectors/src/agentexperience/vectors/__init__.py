"""Embedders and vector indexes for AgentExperience."""
