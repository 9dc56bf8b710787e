"""The agentexperience command."""

try:
    from agentexperience.cli.app import main
except ModuleNotFoundError as error:  # The bundle installs the script even without this extra.
    from agentexperience.core.errors import MissingPackageError

    raise SystemExit(f"Error: {MissingPackageError('The command', 'cli')}") from error

__all__ = ["main"]
