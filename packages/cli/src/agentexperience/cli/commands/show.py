"""`agentexperience show`."""

from collections.abc import Iterator
from uuid import UUID

import click
from msgspec.structs import asdict

from agentexperience.cli.commands.history import events_table
from agentexperience.cli.options import id_argument, json_option, shared, shared_options
from agentexperience.cli.scope import no_record
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import counted, echo, echo_json, moment, one_line, table
from agentexperience.core import Description
from agentexperience.core.record.codec import record_to_json, to_json
from agentexperience.core.text import clip, collapse

_LINE = 200


def _facts(found: Description) -> str:
    record, lesson = found.record, found.lesson
    last = f", last at {moment(lesson.last_injected_at)}" if lesson.last_injected_at else ""
    runs = f"{found.verified_runs:,} verified, {found.failed_runs:,} failed, with these steps"
    evidence = f"{record.supporting} supporting, {record.contradictions} contradicting"
    return table(
        [
            ("ID", lesson.id),
            ("Task", lesson.task_id),
            ("Status", lesson.status),
            ("Confidence", f"{lesson.confidence:.2f} ({evidence})"),
            ("Checks", ", ".join(f"{check.check_id}: {check.result}" for check in lesson.checks) or "none"),
            ("Eligible", "yes" if lesson.eligible else f"no: {lesson.reason}"),
            *([] if record.trust.content else [("Signature", "none confirms this record's content")]),
            ("Runs", runs if found.verified_runs or found.failed_runs else "none counted"),
            ("Injected", counted(lesson.injection_count, "time") + last if found.injections_tracked else "?"),
            ("Created", moment(lesson.created_at)),
        ]
    )


def _evidence(found: Description) -> str:
    rows = (
        (
            moment(row.recorded_at),
            row.update.kind,
            row.update.source,
            "yes" if row.update.counted else "no",
            row.update.run_id,
            row.actor or "",
        )
        for row in found.evidence
    )
    title = f"Evidence (the first {len(found.evidence)})" if found.more_evidence else "Evidence"
    return f"{title}\n{table([('WHEN', 'KIND', 'SOURCE', 'COUNTED', 'RUN', 'WHO'), *rows])}"


def _run(found: Description) -> Iterator[str]:
    yield f"Request: {found.record.payload.task_summary or '(none)'}"
    for call in found.timeline:
        mark = "  [part of a fix]" if call.part_of_fix else ""
        if call.fixes:
            mark = f"  [fixes {', '.join(map(str, call.fixes))}]"
        elif call.failed:
            mark = f"  [fixed by {call.fixed_by}]" if call.fixed_by else "  [not fixed]"
        yield f"{call.number:>3}. {call.tool} {clip(to_json(call.arguments).decode(), _LINE)}{mark}"
        outcome = f"returned: {call.result or ''}" if call.error is None else f"failed: {call.error}"
        yield f"     {clip(collapse(outcome), _LINE)}"


@click.command("show")
@id_argument
@json_option
@shared_options
def command(id: UUID, as_json: bool) -> None:
    """Print the record ID, its lesson, its evidence and its latest history.

    With --detail full, also print its request and calls. --json includes the whole stored record.
    """
    found = with_memory(lambda mine: mine.describe(id))
    if found is None:
        raise no_record(id)
    if as_json:
        echo_json(asdict(found) | {"record": record_to_json(found.record)})
        return
    sections = [_facts(found), found.lesson.block.rstrip("\n")]
    if shared("detail") == "full":
        sections.append("\n".join(map(one_line, _run(found))))
    if found.evidence:
        sections.append(_evidence(found))
    if found.history:
        sections.append(f"History\n{events_table(found.history)}")
    echo("\n\n".join(filter(None, sections)))
