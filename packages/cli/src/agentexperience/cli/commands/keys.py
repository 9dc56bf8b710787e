"""`agentexperience keys`: looking after the keys of sealed records."""

import asyncio

import click

from agentexperience.cli.keys import key_store
from agentexperience.cli.options import shared_options


@click.group("keys")
@shared_options
def command() -> None:
    """Look after the keys of sealed records.

    AGENTEXPERIENCE_KEYS is the key file's path or the key database's URL. AGENTEXPERIENCE_KEK is
    ID:BASE64[,ID:BASE64...], the current key-encryption key first; or AGENTEXPERIENCE_KEK_FROM names
    your own as module:attribute.
    """


@command.command()
@shared_options
def init() -> None:
    """Create the key repository, unless it exists. No other command does."""

    async def run() -> None:
        async with key_store(create=True) as keys:
            await keys.check()

    asyncio.run(run())
    click.echo("The key repository is ready.")


@command.command()
@click.option("--batch", type=int, default=100, show_default=True, help="Keys a transaction, up to 500.")
@shared_options
def rewrap(batch: int) -> None:
    """Move every key, of every scope, to the current key-encryption key."""

    async def run() -> None:
        async with key_store() as keys:
            done = await keys.rewrap(batch=batch)
        click.echo(f"Keys moved: {done.moved}")
        if done.unreadable:
            raise click.ClickException(
                f"keys that no given KEK opens: {len(done.unreadable)}, such as that of record "
                f"{done.unreadable[0].id}; add the older KEK and run this again"
            )

    asyncio.run(run())
