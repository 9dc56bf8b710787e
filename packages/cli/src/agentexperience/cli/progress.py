"""A progress bar on standard error, when a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentexperience.cli.terminal import one_line
from agentexperience.core.errors import MissingPackageError


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes how much of `total` is done, and a caption."""
    if not sys.stderr.isatty():
        yield lambda done, caption: None
        return
    try:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
    except ModuleNotFoundError as error:
        raise MissingPackageError("The progress bar", "cli") from error

    # Notices pass through this console while the bar is up, and must not be read as markup.
    console = Console(file=sys.stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    caption_column = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), caption_column)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, caption: bar.update(task, completed=done, description=one_line(caption))
