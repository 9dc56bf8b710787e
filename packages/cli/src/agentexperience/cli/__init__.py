"""The agentexperience command."""

from agentexperience.cli.app import main

__all__ = ["main"]
