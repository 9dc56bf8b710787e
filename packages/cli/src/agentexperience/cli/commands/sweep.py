"""`agentexperience sweep`."""

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.session import scope_name, with_memory
from agentexperience.cli.terminal import echo, echo_json


@click.command("sweep")
@json_option
@shared_options
def command(as_json: bool) -> None:
    """Finalize the keyed runs that are past their deadline, as they stand."""
    counts = with_memory(lambda mine: mine.sweep())
    if as_json:
        echo_json(counts)
    else:
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        echo(f"Overdue runs in {scope_name()}: {outcomes or 'none'}.")
    if "Failed" in counts or "OutcomeUnknown" in counts:
        raise click.ClickException("some runs could not be finalized, and stay open")
