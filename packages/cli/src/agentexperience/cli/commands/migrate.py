"""`agentexperience migrate`."""

import asyncio
from typing import Any

import click

from agentexperience.cli.options import shared_options
from agentexperience.cli.session import embedder, open_memory
from agentexperience.cli.terminal import counted, echo, notice


async def _apply(options: dict[str, Any]) -> list[str]:
    async with open_memory(create=True) as memory:
        return await memory.migrate(**options)


async def _statements(options: dict[str, Any]) -> str:
    async with open_memory() as memory:
        if not hasattr(memory.store, "migration_sql"):
            raise click.UsageError("--print-sql is for PostgreSQL: a SQLite file migrates itself")
        text: str = await memory.store.migration_sql(**options)
        return text


@click.command("migrate")
@click.option("--role", metavar="NAME", help="Grant an existing role what the application needs.")
@click.option("--row-level-security", is_flag=True, help="Switch row-level security on. It then stays on.")
@click.option("--vectors", is_flag=True, help="Install pgvector if it is missing, and add its tables.")
@click.option("--dimension", type=int, metavar="N", help="As --vectors, and index the vectors of this width.")
@click.option("--allow-erasure", is_flag=True, help="Let the role erase records and purge grants.")
@click.option("--allow-access-log-purge", is_flag=True, help="Let the role purge old access-log rows.")
@click.option("--allow-sealing", is_flag=True, help="Let the role seal existing records.")
@click.option("--print-sql", is_flag=True, help="Change nothing; print the SQL for an administrator.")
@shared_options
def command(print_sql: bool, **options: Any) -> None:
    """Create the schema, or bring it up to date. On PostgreSQL, connect as the database's owner.

    A role named with --role gets exactly the --allow options given with it. Other roles keep theirs.
    """
    # An embedder states its dimension without loading its model.
    if options["dimension"] is None and (model := embedder()):
        options["dimension"] = model.dimension
    if print_sql:
        echo(asyncio.run(_statements(options)))
        return
    applied = asyncio.run(_apply(options))
    for name in applied:
        echo(name)
    notice(f"Applied {counted(len(applied), 'script')}." if applied else "The schema is up to date.")
    if options["role"]:
        notice(f"Granted access to {options['role']}.")
