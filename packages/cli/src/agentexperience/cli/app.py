"""The root command: it finds subcommands, and turns every failure into one line."""

import os
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from agentexperience.cli.options import shared_options
from agentexperience.cli.terminal import one_line

COMMANDS = {
    "benefit": ("benefit:benefit", "Say whether memory helps, as the holdout measures it."),
    "contest": ("lifecycle:contest", "Withdraw a lesson as disputed."),
    "copy": ("copy:command", "Copy a SQLite file's records to PostgreSQL."),
    "doctor": ("doctor:command", "Check the database, and say how to fix each problem."),
    "erase": ("erase:command", "Erase a record, or all of a subject's data, for good."),
    "export": ("benefit:export", "Write the lessons that are measured as helping to a file."),
    "failures": ("failures:command", "List recurring failures, those with no known fix first."),
    "grant": ("grant:command", "Share records with other scopes, and see who read them."),
    "history": ("history:command", "List every change to a record, oldest first."),
    "import": ("import_runs:command", "Learn from logged runs."),
    "keys": ("keys:command", "Create the repository for sealed records' keys, or re-wrap them."),
    "lessons": ("lessons:command", "List the stored lessons, newest first."),
    "mark-stale": ("lifecycle:mark_stale", "Withdraw a lesson as out of date."),
    "migrate": ("migrate:command", "Create the schema, or bring it up to date."),
    "recall": ("recall:command", "Print the block that an agent would get for a request."),
    "reinforce": ("lifecycle:reinforce", "Vouch for a lesson, which then ranks higher."),
    "reindex": ("reindex:command", "Embed the records that have no current vector."),
    "revoke": ("lifecycle:revoke", "Withdraw a lesson and its copies for good."),
    "runs": ("keyed:runs", "List the keyed runs that wait for a verdict."),
    "seal": ("seal:command", "Seal the records that were stored without keys."),
    "serve": ("serve:command", "Open the web console for one scope, on this machine only."),
    "settle": ("keyed:settle", "Give a keyed run its verdict."),
    "supersede": ("lifecycle:supersede", "Withdraw a lesson in favour of another."),
    "sweep": ("sweep:command", "Finalize overdue keyed runs, or erase records by age."),
    "show": ("show:command", "Print one record with its lesson, evidence and history."),
}
"""Each subcommand's `module:attribute` under `commands`, and its line in the help."""


def _describe(error: Exception) -> str:
    from agentexperience.core.errors import ExperienceError

    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, ExperienceError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    # Any other error's text could quote stored content.
    return f"unexpected {type(error).__name__}; set AGENTEXPERIENCE_DEBUG=1 for the traceback"


@contextmanager
def _one_line_failures() -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, click.Abort, BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("AGENTEXPERIENCE_DEBUG") == "1":
            raise
        failure = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
        raise failure(one_line(_describe(error))) from error


class _LazyCommands(UserDict[str, Any]):
    """`COMMANDS` as click looks them up. Each is imported when it is asked for."""

    def __getitem__(self, name: str) -> Any:
        module, _, attribute = self.data[name][0].partition(":")
        return getattr(import_module(f"agentexperience.cli.commands.{module}"), attribute)


class _Root(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name][1]) for name in self.list_commands(ctx)])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_failures():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_failures():
            return super().invoke(ctx)


@click.group(
    "agentexperience",
    cls=_Root,
    commands=_LazyCommands(COMMANDS),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@shared_options
def main() -> None:
    """Evidence-backed experience memory for AI agents.

    The options below may come before or after the command.
    """
