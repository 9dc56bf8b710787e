"""`agentexperience benefit` and `agentexperience export`."""

from collections.abc import Sequence
from pathlib import Path

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.scope import scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import counted, echo, echo_json, notice, one_line, table
from agentexperience.core.benefit import words
from agentexperience.core.benefit.results import Effect, LessonEffect


def _show(effect: Effect, lessons: Sequence[LessonEffect], provider: str | None, limit: int) -> None:
    echo("\n".join(words.summary(effect, provider)))
    if words.took_part(effect):
        echo("\n" + table(words.arms(effect)))
    if lessons:
        echo("\n" + table(words.lessons(lessons)[: limit + 1]))
    if len(lessons) > limit:
        notice(f"{counted(len(lessons) - limit, 'more lesson')}: raise --limit, or use --json.")


@click.command("benefit")
@click.option("--provider", metavar="KEY", help="Measure the context provider that was wrapped under KEY.")
@click.option("--by-model", is_flag=True, help="Also give the figures for the runs of each model.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=20, show_default=True, help="The most lessons in a table."
)
@json_option
@shared_options
def benefit(provider: str | None, by_model: bool, limit: int, as_json: bool) -> None:
    """Say whether memory helps, by comparing runs given their lessons with runs held out."""
    estimate = with_memory(lambda mine: mine.benefit.estimate(provider=provider, by_model=by_model))
    if as_json:
        echo_json(estimate)
        return
    if not estimate.tracked:
        raise click.ClickException(f"{words.UNTRACKED} Run agentexperience migrate.")
    _show(estimate, estimate.lessons, provider, limit)
    for model in estimate.models:
        echo(f"\nModel {one_line(model.model)}:")
        _show(model, model.lessons, provider, limit)
    if not words.took_part(estimate):
        notice(f"That is for {scope_name()}.")
        return
    echo("\n" + words.INTERVALS)
    if estimate.lessons:
        echo(words.LESSONS)


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="measured-lessons.md")
@json_option
@shared_options
def export(file: Path, as_json: bool) -> None:
    """Write the lessons that are measured as helping to FILE, as Markdown, replacing it whole.

    FILE is measured-lessons.md unless it is given. If it exists, it must be an earlier export.
    """
    done = with_memory(lambda mine: mine.benefit.export(file))
    if as_json:
        echo_json(done)
    elif sync := done.sync:
        echo(
            f"Wrote {counted(len(done.lessons), 'lesson')} to {one_line(file)}: "
            f"{sync.added:,} added, {sync.updated:,} updated, {sync.removed:,} removed."
        )
    if not done.tracked:
        notice(words.UNTRACKED)
    elif not done.lessons:
        notice(f"No lesson is measured as helping in {scope_name()}.")
