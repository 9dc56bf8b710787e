"""`agentexperience recall`."""

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import open_memory, warn, with_memory
from agentexperience.cli.terminal import echo, echo_json, notice, one_line, table
from agentexperience.core.events import Event
from agentexperience.core.flows.recalling.explanation import Explanation
from agentexperience.core.flows.recalling.request import Recalled
from agentexperience.core.scoped import ScopedMemory


def _explanation(found: Explanation) -> str:
    sections = []
    for number, lesson in enumerate(found.lessons, 1):
        terms = table(
            (f"  {term.kind}", f"{term.value:.3f} × {term.weight:.2f} = {term.value * term.weight:.3f}")
            for term in lesson.components
        )
        title = f"Record {number}: {lesson.id}, task {one_line(lesson.task_id)}, score {lesson.score:.3f}"
        sections.append(f"{title}\n  Chosen because {one_line(lesson.why)}.\n{terms}")
    if misses := found.near_misses:
        rows = table(
            (
                f"  {miss.id}",
                miss.reason,
                "" if miss.relevance is None else f"relevance {miss.relevance:.3f}",
                miss.why,
            )
            for miss in misses
        )
        counts = ", ".join(f"{count} {reason}" for reason, count in found.left_out.items())
        more = f". The closest {len(misses)}:" if len(misses) < sum(found.left_out.values()) else ""
        sections.append(f"Left out: {counts}{more}\n{rows}")
    return "\n\n".join([*sections, *found.remarks])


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

    async def ask(mine: ScopedMemory) -> Recalled | Explanation:
        mine.benefit.defer_refresh()  # Its result would come after this process's only recall.
        found = await mine.explain(text) if explain else await mine.recall(text)
        found.outcome.require_completed(found.reason)
        return found

    found = with_memory(ask, memory)
    for event in events:  # Only now, since an outage would otherwise be told several times.
        warn(event)
    if as_json:
        echo_json(found)
    else:
        parts = [found.block.rstrip("\n"), _explanation(found) if isinstance(found, Explanation) else ""]
        if any(parts):
            echo("\n\n".join(filter(None, parts)))
    if not found.lessons:
        notice(f"No lesson fits this request in {scope_name()}.")
