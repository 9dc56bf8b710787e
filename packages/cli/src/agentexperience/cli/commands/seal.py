"""`agentexperience seal`."""

from typing import Any

import click

from agentexperience.cli.confirm import confirm, confirm_options
from agentexperience.cli.options import json_option, shared_options, subtree_option
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import open_memory, with_memory
from agentexperience.cli.terminal import counted, echo, echo_json


def _seal(subtree: bool, dry_run: bool) -> Any:
    memory = open_memory()
    store: Any = memory.store
    if not hasattr(store, "seal"):
        raise click.UsageError("only PostgreSQL seals: pass its URL as --db")
    if not store.sessions.vault.seals:
        raise click.UsageError("sealing needs keys: set AGENTEXPERIENCE_KEYS and AGENTEXPERIENCE_KEK")
    return with_memory(lambda mine: store.seal(mine.identity, subtree=subtree, dry_run=dry_run), memory)


@click.command("seal")
@subtree_option
@confirm_options
@json_option
@shared_options
def command(subtree: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Seal the records that were stored without keys. From then on, only a reader with the keys opens them.

    It can be stopped and repeated.
    """

    def described(result: Any) -> str:
        runs = f" and {counted(result.runs, 'keyed run')}" if result.runs else ""
        return f"{counted(result.records, 'record')}{runs} in {scope_name(subtree=subtree)}"

    result = _seal(subtree, dry_run or not yes)
    if not dry_run and not yes and (result.records or result.runs):
        confirm(f"Seal {described(result)}", yes=yes)
        result = _seal(subtree, False)
    if as_json:
        echo_json(result)
    else:
        echo(f"{'Would seal' if dry_run else 'Sealed'} {described(result)}.")
