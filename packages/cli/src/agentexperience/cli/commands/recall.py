"""`agentexperience recall`."""

from collections import Counter

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.session import open_memory, scope_name, warn, with_memory
from agentexperience.cli.terminal import echo, echo_json, notice, one_line, table
from agentexperience.core.events import Event
from agentexperience.core.flows.retrieve import Recalled, RecallOutcome
from agentexperience.core.recall.explain import why_chosen, why_omitted, why_text_alone

_OMISSIONS_SHOWN = 10


def _explanation(found: Recalled, min_relevance: float) -> str:
    sections = []
    for number, lesson in enumerate(found.lessons, 1):
        terms = table(
            (f"  {term.kind}", f"{term.value:.3f} × {term.weight:.2f} = {term.value * term.weight:.3f}")
            for term in lesson.components
        )
        title = f"Record {number}: {lesson.id}, task {one_line(lesson.task_id)}, score {lesson.score:.3f}"
        why = why_chosen(lesson.components[0].value, found.bar, lesson.shared_terms, lesson.cosine)
        sections.append(f"{title}\n  Chosen because {one_line(why)}.\n{terms}")
    if found.omitted:
        reasons = Counter(omission.reason for omission in found.omitted)
        closest = sorted(found.omitted, key=lambda omission: -(omission.relevance or 0))[:_OMISSIONS_SHOWN]
        rows = table(
            (
                f"  {omission.id}",
                omission.reason,
                "" if omission.relevance is None else f"relevance {omission.relevance:.3f}",
                why_omitted(omission, found.bar, min_relevance),
            )
            for omission in closest
        )
        counts = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        more = f". The closest {len(closest)}:" if len(closest) < len(found.omitted) else ""
        sections.append(f"Left out: {counts}{more}\n{rows}")
    if not sections:
        meaning = "" if found.fallback else ", or is near it in meaning"
        sections.append(f"No eligible record shares a search term with this request{meaning}.")
    if found.fallback:
        sections.append(f"Matched by words alone, because {why_text_alone(found.fallback)}.")
    return "\n\n".join(sections)


@click.command("recall")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option(
    "--explain", is_flag=True, help="Also say why each lesson was chosen, and why each near miss was not."
)
@json_option
@shared_options
def command(words: tuple[str, ...], explain: bool, as_json: bool) -> None:
    """Print the block that an agent would get for the request TEXT."""
    text = " ".join(words)
    if not text.strip():
        raise click.UsageError("TEXT is blank: give the request to find lessons for")
    events: list[Event] = []
    memory = open_memory(embed=True, on_event=events.append)
    found = with_memory(lambda mine: mine.recall(text), memory)
    if found.outcome is not RecallOutcome.COMPLETED:
        raise click.ClickException(f"recall ended as {found.outcome}: {found.reason}")
    for event in events:  # Only now, since an outage would otherwise be told several times.
        warn(event)
    if as_json:
        echo_json(found)
    else:
        floor = memory.settings.selection.min_relevance
        parts = [found.block.rstrip("\n"), _explanation(found, floor) if explain else ""]
        if any(parts):
            echo("\n\n".join(filter(None, parts)))
    if not found.lessons:
        notice(f"No lesson fits this request in {scope_name()}.")
