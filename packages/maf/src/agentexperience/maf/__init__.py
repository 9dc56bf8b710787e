"""Experience memory for Microsoft Agent Framework agents."""

from agentexperience.core.errors import MissingPackageError

try:
    from agentexperience.maf.embedder import MafEmbedder
    from agentexperience.maf.measuring import measured
    from agentexperience.maf.reflector import ChatReflector
    from agentexperience.maf.trial import in_trial
    from agentexperience.maf.wiring import use_experience
except ModuleNotFoundError as error:
    raise MissingPackageError("The Agent Framework adapter", "maf") from error

__all__ = ["ChatReflector", "MafEmbedder", "in_trial", "measured", "use_experience"]
