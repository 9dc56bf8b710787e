"""A web console and JSON API for AgentExperience."""

from agentexperience.core.errors import MissingPackageError

try:
    from agentexperience.web.app import console
    from agentexperience.web.visit import Permission
except ModuleNotFoundError as error:
    raise MissingPackageError("The web console", "web") from error

__all__ = ["Permission", "console"]
