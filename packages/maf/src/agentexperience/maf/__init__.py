"""Experience memory for Microsoft Agent Framework agents."""

from agentexperience.maf.wiring import use_experience

__all__ = ["use_experience"]
