"""`agentexperience import`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import groupby
from pathlib import Path
from typing import IO
from uuid import UUID

import click

from agentexperience.cli.options import json_option, shared_options
from agentexperience.cli.progress import progress_bar
from agentexperience.cli.session import open_memory, warn, with_memory
from agentexperience.cli.terminal import counted, echo, echo_json, notice
from agentexperience.core.capture.classifiers import Classifier, error_labels
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.events import Event
from agentexperience.core.importer import BadEntry, ImportReport, import_runs
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.transcripts.tools import read_tools


def _open(file: str | None) -> AbstractContextManager[IO[bytes]]:
    if file not in (None, "-"):
        return Path(file).open("rb")
    # Interrupted while a thread waits on the buffered reader, Python would crash as it exits.
    stdin: IO[bytes] = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    if file is None and stdin.isatty():
        raise click.UsageError("name a file of runs, or pipe one in")
    return nullcontext(stdin)


def _tools(path: Path | None) -> tuple[ToolSpec, ...]:
    if path is None:
        return ()
    try:
        with path.open("rb") as stream:
            return read_tools(stream)
    except FormatError as error:
        raise FormatError(f"--tools {path}: {error}") from None


def _labels(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[Classifier]:
    labels: dict[str, str] = {}
    for each in given:
        label, _, pattern = each.partition("=")
        if not pattern:
            raise click.BadParameter("write LABEL=PATTERN, such as 'NoSeats=^Error: not enough seats'")
        labels.setdefault(pattern, label)
    try:
        return [error_labels(labels)] if labels else []
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def _bad_lines(bad: list[BadEntry]) -> Iterator[str]:
    """Name each bad entry. Neighbours with one cause share a line, since a wrong option spoils them all."""
    for _, group in groupby(enumerate(bad), lambda pair: (pair[1].number - pair[0], pair[1].cause)):
        first, *rest = (entry for _, entry in group)
        if rest:
            yield f"Bad entries {first.number} to {rest[-1].number} (from line {first.line}): {first.cause}"
        else:
            yield f"Bad {first}"


def _summary(report: ImportReport) -> str:
    parts = [f"{report.stored:,} stored ({report.validated:,} validated, {report.quarantined:,} quarantined)"]
    others = {
        "already stored": report.already_stored,
        "without a verdict": report.no_verdict,
        "bad": report.bad,
    }
    parts += [f"{count:,} {what}" for what, count in others.items() if count]
    return f"Read {counted(report.read, 'entry', 'entries')}: {', '.join(parts)}."


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Leave garbage until a batch ends. Python would search a batch many times while all of it is in use."""
    gc.disable()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.enable()


@click.command("import")
@click.argument("file", required=False)
@click.option(
    "--messages",
    metavar="FIELD",
    default="messages",
    show_default=True,
    help="The field of a run's messages.",
)
@click.option(
    "--verified",
    metavar="FIELD",
    default="verified",
    show_default=True,
    help="The field that says whether the run passed your check. A run without it is not stored.",
)
@click.option("--task-id", metavar="FIELD", help="The field that names the kind of task.")
@click.option(
    "--tools",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="OpenAI, Anthropic or MCP tool schemas, so that safe lessons can show their names and enum values.",
)
@click.option(
    "--error-label",
    "classifiers",
    metavar="LABEL=PATTERN",
    multiple=True,
    callback=_labels,
    help="Name a failure in safe lessons, as in 'NoSeats=^Error: not enough seats'; may be repeated. "
    "Any call whose result or error matches the regular expression counts as failed.",
)
@json_option
@shared_options
def command(
    file: str | None,
    messages: str,
    verified: str,
    task_id: str | None,
    tools: Path | None,
    classifiers: list[Classifier],
    as_json: bool,
) -> None:
    """Learn from the logged runs in FILE, or on standard input.

    FILE is a JSON array, JSON Lines or one object, with OpenAI, Anthropic or Agent Framework messages.
    A FIELD may be a dotted path. Bad entries are named, the rest are imported, and the exit status is 1.
    """
    adjusted: Counter[str | None] = Counter()
    unembedded: set[UUID] = set()

    def on_event(event: Event) -> None:
        if (event.operation, event.outcome) == ("capture", "Adjusted"):
            adjusted[event.reason] += 1
        if event.operation == "index" and event.failed:
            unembedded.update(event.experience_ids)
        warn(event)

    declared = _tools(tools)
    size = Path(file).stat().st_size if file and file != "-" and Path(file).is_file() else None
    with _open(file) as stream, progress_bar(size) as advance, _collector_paused():

        def progress(so_far: ImportReport, bad: list[BadEntry]) -> None:
            gc.collect()
            for line in _bad_lines(bad):
                notice(line)
            advance(stream.tell() if size else 0, counted(so_far.read, "entry", "entries"))

        async def work(mine: ScopedMemory) -> ImportReport:
            await mine.lessons(limit=1)  # A wrong database should fail before a pipe is consumed.
            return await import_runs(
                mine,
                stream,
                messages=messages,
                verified=verified,
                task_id=task_id,
                tools=declared,
                progress=progress,
            )

        memory = open_memory(create=True, embed=True, classifiers=classifiers, on_event=on_event)
        report = with_memory(work, memory)
    if not report.read:
        raise click.ClickException("the input holds no entries")
    if as_json:
        echo_json(report)
    else:
        echo(_summary(report))
    if report.stored:
        for change, runs in adjusted.most_common():
            notice(f"In {counted(runs, 'run')} read, {change}.")
    if unembedded:
        notice(f"Stored without a vector: {counted(len(unembedded), 'run')}. The reindex command adds them.")
    if report.already_stored and (tools or classifiers):
        notice("A stored run is never rewritten: --tools and --error-label apply only to new runs.")
    if any("messages field" in entry.cause for entry in report.bad_entries):
        notice("Name the field that holds a run's messages with --messages FIELD.")
    if report.no_verdict:
        notice(
            f"Not stored: {counted(report.no_verdict, 'run')} with no verdict in the field {verified!r}. "
            "Name the field that says whether a run passed with --verified FIELD."
        )
    if report.bad or report.no_verdict == report.read:
        raise click.exceptions.Exit(1)
