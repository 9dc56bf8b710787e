"""A web console and JSON API for AgentExperience."""

from agentexperience.web.app import console
from agentexperience.web.visit import Permission

__all__ = ["Permission", "console"]
