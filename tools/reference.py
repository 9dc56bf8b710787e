"""Write docs/command-reference.md from the command's own help: `hatch run python -m tools.reference`."""

from collections.abc import Iterator
from pathlib import Path

import click

from agentexperience.cli import main

PAGE = Path(__file__).parents[1] / "docs/command-reference.md"
_WIDTH = 100
_OPENING = """# Command reference

This page is generated from `--help` by `hatch run python -m tools.reference`. The shared options are \
listed once, at the top. [The command](command.md) is the guide.
"""


def _sections(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    context = click.Context(command, parent, name, terminal_width=_WIDTH, **command.context_settings)
    formatter = context.make_formatter()
    command.format_usage(context, formatter)
    command.format_help_text(context, formatter)
    shared = [each.get_help_record(context) for each in main.params] if parent else []
    records = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
    if options := [each for each in records if each and each not in shared]:
        with formatter.section("Options"):
            formatter.write_dl(options)
    if isinstance(command, click.Group):
        command.format_commands(context, formatter)
    command.format_epilog(context, formatter)
    title = context.command_path.removeprefix("agentexperience ")
    yield f"## {title}\n\n```text\n{formatter.getvalue().rstrip()}\n```\n"
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            child = command.get_command(context, each)
            assert child
            yield from _sections(child, each, context)


def command_reference() -> str:
    return "\n".join([_OPENING, *_sections(main, "agentexperience", None)])


if __name__ == "__main__":
    PAGE.write_text(command_reference(), "utf-8")
