"""`agentexperience erase`, and the count, question and report that `sweep` shares with it."""

from collections.abc import Awaitable, Callable
from uuid import UUID

import click

from agentexperience.cli.confirm import confirm, confirm_options
from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import no_record, scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import counted, echo, echo_json
from agentexperience.core import EraseOutcome, Erasure, ScopedMemory


def erase_asking(
    work: Callable[[ScopedMemory, bool], Awaitable[Erasure]],
    *,
    subtree: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> Erasure:
    """Count with `work`, whose second argument is `dry_run`, then ask, erase and report."""

    def described(result: Erasure) -> str:
        runs = f" and {counted(result.runs, 'keyed or holdout run')}" if result.runs else ""
        return f"{counted(result.records, 'record')}{runs} in {scope_name(subtree=subtree)}"

    result = with_memory(lambda mine: work(mine, dry_run or not yes))
    if result.outcome is EraseOutcome.WOULD_DELETE and not dry_run:
        confirm(f"Erase {described(result)}", yes=yes)
        result = with_memory(lambda mine: work(mine, False))
    if as_json:
        echo_json(result)
    elif result.outcome in (EraseOutcome.DELETED, EraseOutcome.WOULD_DELETE):
        echo(f"{'Would erase' if dry_run else 'Erased'} {described(result)}.")
    if not result.scrubbed:
        raise click.ClickException(
            "the file may still hold erased bytes: repeat this once its reader is done"
        )
    return result


@click.command("erase")
@click.argument("id", type=click.UUID, required=False)
@click.option("--subject", help="Erase everything of this subject, in place of one record.")
@click.option(
    "--subtree/--no-subtree",
    default=None,
    help="Whether to reach narrower scopes too. For a subject, the default is to.",
)
@confirm_options
@json_option
@shared_options
def command(
    id: UUID | None, subject: str | None, subtree: bool | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Erase the record ID, or all of a subject's data, for good."""
    result = erase_asking(
        lambda mine, count: mine.retention.erase(id, subject=subject, subtree=subtree, dry_run=count),
        subtree=subject is not None and subtree is not False,
        dry_run=dry_run,
        yes=yes,
        as_json=as_json,
    )
    if result.more:
        click.echo("Narrower scopes still hold data of this subject.", err=True)
    if id is not None and result.outcome is EraseOutcome.NOT_FOUND:
        raise no_record(id)
