"""`agentexperience settle` and `agentexperience runs`."""

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import echo, echo_json, notice, table


@click.command("settle")
@click.argument("key")
@click.option(
    "--passed/--failed", default=None, help="The verdict. Failing a run that had passed revokes it."
)
@click.option("--check", default="host", show_default=True, help="The name of the check that decided.")
@json_option
@shared_options
def settle(key: str, passed: bool | None, check: str, as_json: bool) -> None:
    """Give the run with this KEY its verdict, and store its record. Repeating it changes nothing."""
    if passed is None:
        raise click.UsageError("give the verdict: --passed or --failed")
    settled = with_memory(lambda mine: mine.settle(key, passed=passed, check=check))
    if as_json:
        echo_json(settled)
    if settled.id is None:
        raise click.ClickException(f"nothing was settled in {scope_name()}: {settled.reason}")
    if not as_json:
        already = " already" if settled.outcome == "AlreadyFinalized" else ""
        echo(f"Record {settled.id} is{already} {settled.status}.")


@click.command("runs")
@click.option("--limit", type=click.IntRange(1, 500), default=50, show_default=True)
@click.option("--after", metavar="KEY", default="", help="Start after this key.")
@click.option("--overdue", is_flag=True, help="Only those past their deadline.")
@json_option
@shared_options
def runs(limit: int, after: str, overdue: bool, as_json: bool) -> None:
    """List the keyed runs that wait for a verdict, in the order of their keys."""
    found = with_memory(lambda mine: mine.open_runs(limit=limit, after=after, overdue=overdue))
    if as_json:
        echo_json(found)
    elif found:
        rows = [(r.key, r.task_id, r.invocations, r.calls, str(r.deadline)[:16]) for r in found]
        echo(table([("KEY", "TASK", "INVOCATIONS", "CALLS", "DEADLINE (UTC)"), *rows]))
    else:
        notice(f"No keyed run is {'overdue' if overdue else 'open'} in {scope_name()}.")
