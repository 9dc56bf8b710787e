"""`agentexperience copy`."""

import asyncio

import click

from agentexperience.cli.keys import with_keys
from agentexperience.cli.options import json_option, shared, shared_options
from agentexperience.cli.scope import identity, scope_name
from agentexperience.cli.session import open_memory
from agentexperience.cli.terminal import counted, echo, echo_json, notice
from agentexperience.core.copier import CopyReport, copy_records
from agentexperience.core.memory import Memory


async def _copy(url: str) -> CopyReport:
    scope = identity().scope if shared("scope") else None
    async with (
        open_memory(keys=False) as source,
        Memory(with_keys(url), settings=source.settings, create=False) as target,
    ):
        return await copy_records(source, target, scope=scope)


@click.command("copy")
@click.option(
    "--to", "url", metavar="URL", required=True, envvar="AGENTEXPERIENCE_TO", help="The PostgreSQL database."
)
@json_option
@shared_options
def command(url: str, as_json: bool) -> None:
    """Copy the records of the SQLite file --db, with their history: every scope's, or those of --scope."""
    report = asyncio.run(_copy(url))
    if as_json:
        echo_json(report)
    else:
        where = scope_name() if shared("scope") else counted(report.scopes, "scope")
        echo(f"Records of {where}: {report.copied} copied, {report.already_there} there already.")
    if report.differing:
        notice(f"{report.differing} have changed since they were copied; the target keeps its own.")
