"""`agentexperience history`."""

from collections.abc import Iterable
from uuid import UUID

import click
from msgspec.structs import replace

from agentexperience.cli.options import id_argument, json_option, shared_options
from agentexperience.cli.scope import no_record
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import echo, echo_json, moment, table
from agentexperience.core import HistoryOutcome, HistoryPage, ScopedMemory
from agentexperience.core.record.ledger import Logged


def events_table(events: Iterable[Logged]) -> str:
    rows = (
        (
            event.applied_revision,
            moment(event.occurred_at),
            f"{event.prior_status or 'new'} -> {event.current_status}"
            + (f" by {event.replacement_id}" if event.replacement_id else ""),
            event.actor or event.producer,
            event.reason,
        )
        for event in events
    )
    return table([("REVISION", "WHEN", "CHANGE", "WHO", "REASON"), *rows])


@click.command("history")
@id_argument
@json_option
@shared_options
def command(id: UUID, as_json: bool) -> None:
    """List every change to the record ID, oldest first."""

    async def read(mine: ScopedMemory) -> HistoryPage:
        events: list[Logged] = []
        page = await mine.lifecycle.history(id)
        while page.events:
            events += page.events
            page = await mine.lifecycle.history(id, after=page.next_after)
        return replace(page, events=tuple(events))

    history = with_memory(read)
    if as_json:
        echo_json(history)
    if history.outcome is HistoryOutcome.DELETED:
        raise click.ClickException(f"record {id} was erased, with its history")
    if history.outcome is not HistoryOutcome.FOUND:
        raise no_record(id)
    if not as_json:
        echo(events_table(history.events))
