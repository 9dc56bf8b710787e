"""The agentexperience command."""

from agentexperience.core.errors import MissingPackageError

try:
    from agentexperience.cli.app import main
except ModuleNotFoundError as error:  # The bundle installs the script even without this extra.
    raise SystemExit(f"Error: {MissingPackageError('The command', 'cli')}") from error

__all__ = ["main"]
