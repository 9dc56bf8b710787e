"""Experience memory for Microsoft Agent Framework agents."""

from agentexperience.maf.embedder import MafEmbedder
from agentexperience.maf.wiring import use_experience

__all__ = ["MafEmbedder", "use_experience"]
