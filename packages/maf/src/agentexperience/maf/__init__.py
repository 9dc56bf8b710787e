"""Experience memory for Microsoft Agent Framework agents."""

from agentexperience.maf.embedder import MafEmbedder
from agentexperience.maf.reflector import ChatReflector
from agentexperience.maf.wiring import use_experience

__all__ = ["ChatReflector", "MafEmbedder", "use_experience"]
