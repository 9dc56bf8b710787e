"""`agentexperience failures`."""

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import echo, echo_json, notice, table
from agentexperience.core.block.lines import UNNAMED
from agentexperience.core.block.listing import MAX_LIMIT

_HEADER = ("TOOL", "ERROR", "RUNS", "CALLS", "FIXED RUNS", "KNOWN FIX", "EXAMPLE")


@click.command("failures")
@click.option(
    "--limit", type=click.IntRange(1, MAX_LIMIT), default=50, show_default=True, help="The most to list."
)
@click.option("--after", metavar="CURSOR", help="Go on where an earlier listing stopped.")
@json_option
@shared_options
def command(limit: int, after: str | None, as_json: bool) -> None:
    """Count the stored runs' failures by tool and error class, those with no known fix first."""
    page = with_memory(lambda mine: mine.failures(limit=limit, after=after))
    if not page.tracked:
        raise click.ClickException("this database counts no failures: run `agentexperience migrate`")
    if as_json:
        echo_json(page)
    elif page.items:
        rows = [
            (
                each.tool or UNNAMED,
                each.error_class or "error",
                each.runs,
                each.calls,
                each.fixed_runs,
                each.fix or "none",
                each.example,
            )
            for each in page.items
        ]
        echo(table([_HEADER, *rows]))
    if page.next:
        notice(f"For more, use --after {page.next}")
    elif not page.items:
        notice(f"No {'more ' if after else ''}failed calls in {scope_name()}.")
