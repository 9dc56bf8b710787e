"""`agentexperience lessons`."""

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.session import scope_name, with_memory
from agentexperience.cli.terminal import echo, echo_json, moment, notice, table
from agentexperience.core.block.listing import MAX_LIMIT, LessonPage
from agentexperience.core.record.values import Status


def _listing(page: LessonPage) -> str:
    rows = [
        (
            lesson.id,
            lesson.status,
            f"{lesson.confidence:.2f}",
            "yes" if lesson.eligible else "no",
            lesson.injection_count if page.injections_tracked else "?",
            moment(lesson.created_at),
            lesson.task_id,
        )
        for lesson in page.items
    ]
    return table([("ID", "STATUS", "CONFIDENCE", "ELIGIBLE", "INJECTED", "CREATED", "TASK"), *rows])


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
@json_option
@shared_options
def command(limit: int, statuses: tuple[str, ...], eligible: bool, as_json: bool) -> None:
    """List the scope's lessons, newest first."""
    wanted = [Status(name) for name in statuses] or None
    page = with_memory(
        lambda mine: mine.lessons(limit=limit, statuses=wanted, include_ineligible=not eligible)
    )
    if as_json:
        echo_json(page)
    elif page.items:
        echo(_listing(page))
    if not page.items:
        notice(f"No {'such ' if statuses or eligible else ''}lessons in {scope_name()}.")
    elif page.has_more:
        notice(f"Only the newest {len(page.items)} are listed. Use --limit (up to {MAX_LIMIT}) or --status.")
