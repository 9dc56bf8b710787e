"""`agentexperience show`."""

from collections.abc import Iterator
from uuid import UUID

import click

from agentexperience.cli.options import json_option, shared, shared_options
from agentexperience.cli.session import scope_name, with_memory
from agentexperience.cli.terminal import echo, echo_json, moment, one_line, table
from agentexperience.core.block.listing import LessonView
from agentexperience.core.record.codec import record_to_json, to_json
from agentexperience.core.record.values import Record
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.text import clip, collapse

_LINE = 200


def _facts(record: Record, lesson: LessonView) -> str:
    evidence = f"{record.supporting} supporting, {record.contradictions} contradicting"
    return table(
        [
            ("ID", lesson.id),
            ("Task", lesson.task_id),
            ("Status", lesson.status),
            ("Confidence", f"{lesson.confidence:.2f} ({evidence})"),
            ("Checks", ", ".join(f"{check.check_id}: {check.result}" for check in lesson.checks) or "none"),
            ("Eligible", "yes" if lesson.eligible else f"no: {lesson.reason}"),
            ("Created", moment(lesson.created_at)),
        ]
    )


def _run(record: Record) -> Iterator[str]:
    yield f"Request: {record.payload.task_summary or '(none)'}"
    calls = (call for attempt in record.payload.attempts for call in attempt.tool_calls)
    for number, call in enumerate(calls, 1):
        yield f"{number:>3}. {call.tool_name} {clip(to_json(call.arguments).decode(), _LINE)}"
        outcome = f"returned: {call.result or ''}" if call.error is None else f"failed: {call.error}"
        yield f"     {clip(collapse(outcome), _LINE)}"


@click.command("show")
@click.argument("experience_id", metavar="ID", type=click.UUID)
@json_option
@shared_options
def command(experience_id: UUID, as_json: bool) -> None:
    """Print the record ID and its lesson.

    With --detail full, also print its request and calls. --json prints the whole stored record.
    """

    async def read(mine: ScopedMemory) -> tuple[Record | None, LessonView | None]:
        return await mine.get(experience_id), await mine.lesson(experience_id)

    record, lesson = with_memory(read)
    if record is None or lesson is None:
        raise click.ClickException(f"no record {experience_id} in {scope_name()}")
    if as_json:
        echo_json(record_to_json(record))
        return
    sections = [_facts(record, lesson), lesson.block.rstrip("\n")]
    if shared("detail") == "full":
        sections.append("\n".join(map(one_line, _run(record))))
    echo("\n\n".join(filter(None, sections)))
