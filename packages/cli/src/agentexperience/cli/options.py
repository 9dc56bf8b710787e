"""The options that every subcommand takes, before its name or after it."""

from collections.abc import Callable
from typing import Any

import click
from click.core import ParameterSource

_KEY = "agentexperience.options"


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    # A subcommand's default or environment variable must not replace what was typed before its name.
    values = ctx.meta.setdefault(_KEY, {})
    name = parameter.name or ""
    if name not in values or ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
        values[name] = value


def _shared[F: Callable[..., Any]](name: str, **settings: Any) -> Callable[[F], F]:
    return click.option(f"--{name}", expose_value=False, callback=_remember, **settings)


def _from_environment[F: Callable[..., Any]](
    name: str, metavar: str, text: str, **settings: Any
) -> Callable[[F], F]:
    variable = f"AGENTEXPERIENCE_{name.upper()}"
    return _shared(name, metavar=metavar, help=text, envvar=variable, show_envvar=True, **settings)


def shared_options[F: Callable[..., Any]](command: F) -> F:
    """Add the options that choose a database, a scope and what lessons show. Read them with `shared`."""
    options: list[Callable[[F], F]] = [
        _from_environment("db", "PATH|URL", "The database.", default="agentexperience.db", show_default=True),
        _from_environment("replica", "URL", "A PostgreSQL read replica, for searches."),
        _from_environment("scope", "TENANT/APP/PROJECT", "Whose lessons. Needed outside development."),
        _from_environment("team", "NAME", "Narrow the scope to a team."),
        _from_environment("agent", "NAME", "Narrow the scope to an agent."),
        _from_environment("user", "NAME", "Narrow the scope to a user."),
        _from_environment(
            "embedder",
            "local",
            "Also match by meaning, with a model that runs here. For import, recall, reindex and migrate.",
            type=click.Choice(["local"], case_sensitive=False),
        ),
        _shared(
            "detail",
            type=click.Choice(["safe", "full"], case_sensitive=False),
            default="safe",
            show_default=True,
            help="What a lesson shows: only words that the host wrote, or also requests, values and errors.",
        ),
        _shared(
            "ignore-tool",
            metavar="NAME",
            multiple=True,
            help="Leave a tool, such as think, out of lessons; may be repeated.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def json_option[F: Callable[..., Any]](command: F) -> F:
    """Add `--json`, passed as `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)


def subtree_option[F: Callable[..., Any]](command: F) -> F:
    """Add `--subtree`, passed as `subtree`."""
    text = "Also in every scope that narrows this one by team, agent or user."
    return click.option("--subtree", is_flag=True, help=text)(command)


def id_argument[F: Callable[..., Any]](command: F) -> F:
    """Add a record's ID, passed as `id`."""
    return click.argument("id", type=click.UUID)(command)


def shared(name: str) -> Any:
    """Return a shared option's value in the running command."""
    return click.get_current_context().meta[_KEY][name]
