"""`agentexperience lessons`."""

import click
from msgspec.structs import replace

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import echo, echo_json, moment, notice, table
from agentexperience.core.block.listing import MAX_LIMIT, LessonPage
from agentexperience.core.record.values import Status
from agentexperience.core.scoped import ScopedMemory

_HEADER = ("ID", "STATUS", "CONFIDENCE", "ELIGIBLE", "INJECTED", "CREATED", "TASK")


def _listing(page: LessonPage, *, header: bool = True) -> str:
    rows = [
        (
            lesson.id,
            lesson.status.ljust(max(map(len, Status))),  # Every page has the same columns.
            f"{lesson.confidence:.2f}",
            "yes" if lesson.eligible else "no",
            lesson.injection_count if page.injections_tracked else "?",
            moment(lesson.created_at),
            lesson.task_id,
        )
        for lesson in page.items
    ]
    text = table([_HEADER, *rows])
    return text if header else text.partition("\n")[2]


@click.command("lessons")
@click.option(
    "--limit", type=click.IntRange(1, MAX_LIMIT), default=50, show_default=True, help="The most to list."
)
@click.option(
    "--status",
    "statuses",
    type=click.Choice([status.value for status in Status], case_sensitive=False),
    metavar="STATUS",
    multiple=True,
    help=f"List only this status; may be repeated. One of {', '.join(Status)}.",
)
@click.option("--eligible", is_flag=True, help="List only lessons that an agent can be given.")
@click.option("--task", metavar="TASK_ID", help="List only this kind of task.")
@click.option("--search", metavar="WORDS", help="List only records that hold all these words.")
@click.option("--after", metavar="CURSOR", help="Go on where an earlier listing stopped.")
@click.option(
    "--all", "everything", is_flag=True, help="List them all, whatever --limit. With --json, one a line."
)
@json_option
@shared_options
def command(
    limit: int,
    statuses: tuple[str, ...],
    eligible: bool,
    task: str | None,
    search: str | None,
    after: str | None,
    everything: bool,
    as_json: bool,
) -> None:
    """List the scope's lessons, newest first."""

    async def read(mine: ScopedMemory, most: int, cursor: str | None) -> LessonPage:
        return await mine.lessons(
            limit=most,
            statuses=statuses or None,
            task_id=task,
            include_ineligible=not eligible,
            after=cursor,
            search=search,
        )

    async def stream(mine: ScopedMemory) -> bool:
        cursor, found = after, False
        while True:
            page = await read(mine, MAX_LIMIT, cursor)
            if as_json:
                for lesson in page.items:
                    echo_json(lesson)
            elif page.items:
                echo(_listing(page, header=not found))
            cursor, found = page.next, found or bool(page.items)
            if cursor is None:
                return found

    async def one_page(mine: ScopedMemory) -> bool:
        page = await read(mine, limit, after)
        while page.next and len(page.items) < limit:
            more = await read(mine, limit - len(page.items), page.next)
            page = replace(more, items=page.items + more.items)
        if as_json:
            echo_json(page)
        elif page.items:
            echo(_listing(page))
        if page.next:
            notice(f"For more, use --all or --after {page.next}")
        return bool(page.items)

    if not with_memory(stream if everything else one_page):
        which = "more " if after else "such " if statuses or eligible or task or search else ""
        notice(f"No {which}lessons in {scope_name()}.")
