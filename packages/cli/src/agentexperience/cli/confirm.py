"""Asking before what cannot be undone."""

import sys
from collections.abc import Callable
from typing import Any

import click

from agentexperience.cli.terminal import one_line


def confirm_options[F: Callable[..., Any]](command: F) -> F:
    """Add `--dry-run` and `--yes`, passed as `dry_run` and `yes`."""
    command = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")(command)
    return click.option("--dry-run", is_flag=True, help="Only count, and change nothing.")(command)


def confirm(action: str, *, yes: bool) -> None:
    """Return only if the person agrees to `action`, which gives its count: "Erase 3 records in scope …"."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{action}? There is no terminal to ask on: pass --yes, or --dry-run to count")
    click.confirm(one_line(f"{action}? This cannot be undone."), abort=True, err=True)
