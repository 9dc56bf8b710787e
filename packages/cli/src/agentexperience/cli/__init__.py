"""The agentexperience command."""
