"""Run the command as `python -m agentexperience.cli`."""

from agentexperience.cli import main

main(prog_name="agentexperience")
