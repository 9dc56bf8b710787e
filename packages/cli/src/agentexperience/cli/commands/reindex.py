"""`agentexperience reindex`."""

from uuid import UUID

import click

from agentexperience.cli.options import json_option, shared, shared_options
from agentexperience.cli.progress import progress_bar
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import open_memory, with_memory
from agentexperience.cli.terminal import counted, echo, echo_json, notice
from agentexperience.core.flows.storing.index import Rebuilt

_IDS = 2**128  # Records come in ID order and their IDs are evenly spread, so the ID says how far it is.


@click.command("reindex")
@click.option("--after", metavar="ID", type=click.UUID, help="Resume after this record.")
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="Stop after examining N records.")
@json_option
@shared_options
def command(after: UUID | None, limit: int | None, as_json: bool) -> None:
    """Embed the scope's records that have no current vector.

    Each batch is committed, and a current vector is skipped, so it is safe to interrupt and to repeat.
    """
    if shared("embedder") is None:
        raise click.UsageError("reindex needs an embedder: pass --embedder local")
    report = Rebuilt()
    try:
        with progress_bar(1000) as advance:

            def progress(so_far: Rebuilt) -> None:
                nonlocal report
                report = so_far
                done = so_far.resume_after.int if so_far.resume_after else _IDS
                advance(1000 * done // _IDS, counted(so_far.examined, "record"))

            report = with_memory(
                lambda mine: mine.index.rebuild(after=after, limit=limit, progress=progress),
                open_memory(embed=True),
            )
    finally:
        if report.resume_after and not report.failed:
            notice(f"To go on, add --after {report.resume_after}")
    if as_json:
        echo_json(report)
    else:
        counts = f"{report.indexed:,} indexed, {report.skipped:,} skipped, {report.failed:,} failed"
        echo(f"Examined {counted(report.examined, 'record')}: {counts}.")
    if report.reason:
        raise click.ClickException(f"{report.reason}. Repeat the command to embed what is left.")
    if not report.examined:
        notice(f"There is no eligible record{' after that ID' if after else ''} in {scope_name()}.")
