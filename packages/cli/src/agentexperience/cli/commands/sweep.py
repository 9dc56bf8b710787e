"""`agentexperience sweep`."""

from datetime import timedelta

import click

from agentexperience.cli.commands.erase import erase_asking
from agentexperience.cli.confirm import confirm_options
from agentexperience.cli.options import json_option, shared_options, subtree_option
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import echo, echo_json


@click.command("sweep")
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(1, timedelta.max.days),
    metavar="DAYS",
    help="Erase the records that were created more than this many days ago, and finalize nothing.",
)
@subtree_option
@confirm_options
@json_option
@shared_options
def command(days: int | None, subtree: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Finalize the keyed runs that are past their deadline, as they stand; or erase old records."""
    if days is not None:
        erase_asking(
            lambda mine, count: mine.retention.sweep(timedelta(days), subtree=subtree, dry_run=count),
            subtree=subtree,
            dry_run=dry_run,
            yes=yes,
            as_json=as_json,
        )
        return
    if subtree or dry_run:
        raise click.UsageError("--subtree and --dry-run go with --older-than")
    counts = with_memory(lambda mine: mine.sweep())
    if as_json:
        echo_json(counts)
    else:
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        echo(f"Overdue runs in {scope_name()}: {outcomes or 'none'}.")
    if "Failed" in counts or "OutcomeUnknown" in counts:
        raise click.ClickException("some runs could not be finalized, and stay open")
