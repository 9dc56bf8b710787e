"""Who the command acts as, and how its messages name a scope."""

import getpass
from uuid import UUID

import click
from msgspec.structs import asdict, replace

from agentexperience.cli.options import shared
from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Identity, Scope

_NARROWING = ("team", "agent", "user")


def _principal() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except OSError:  # A container's user may have no name.
        return "cli"


def identity() -> Identity:
    """Return who the command acts as. Without `--scope`, that is the development identity."""
    narrowing = {name: shared(name) for name in _NARROWING}
    if shared("scope") is None:
        try:
            developer = Identity.for_development("default")
        except UsageError:
            raise click.UsageError(
                "outside development there is no default scope: pass --scope TENANT/APP/PROJECT"
            ) from None
        return replace(developer, scope=Scope(**asdict(developer.scope) | narrowing))
    parts = [part.strip() for part in shared("scope").split("/")]
    if len(parts) != 3 or not all(parts):
        raise click.UsageError("--scope must be TENANT/APP/PROJECT, such as acme/support/refunds")
    return Identity(principal=_principal(), scope=Scope(*parts, **narrowing))


def narrowing_of(scope: Scope) -> str:
    """Return words such as "team night, user ann", or none for a bare project."""
    return ", ".join(f"{name} {value}" for name in _NARROWING if (value := getattr(scope, name)) is not None)


def scope_name(*, subtree: bool = False) -> str:
    """Describe the command's scope, for a result that may be empty only because the scope is another."""
    scope = identity().scope
    name = f"scope {scope.tenant}/{scope.application}/{scope.project}"
    if narrowed := narrowing_of(scope):
        name += f" ({narrowed})"
    if subtree:
        name += " and below"
    return name if shared("scope") else f"{name} (the default; choose another with --scope)"


def no_record(id: UUID) -> click.ClickException:
    return click.ClickException(f"no record {id} in {scope_name()}")
