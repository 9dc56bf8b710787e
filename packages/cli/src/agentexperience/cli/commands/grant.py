"""`agentexperience grant`."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import click
from msgspec.structs import replace

from agentexperience.cli.confirm import confirm, confirm_options
from agentexperience.cli.options import id_argument, json_option, shared_options, subtree_option
from agentexperience.cli.scope import identity, narrowing_of, no_record, scope_name
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import counted, echo, echo_json, moment, notice, table
from agentexperience.core import (
    Administration,
    Disclosure,
    Grant,
    GrantOutcome,
    GrantPage,
    GrantPurge,
    GrantResult,
    Scope,
    ScopedMemory,
)
from agentexperience.core.record.time import Instant

_OPTIONS = {
    "Reason": "--reason",
    "RecipientScope": "the recipient (--to-team, --to-agent, --to-user)",
    "ExpiresAt": "the expiry (--days)",
    "ApproachArguments": "--argument",
    "RecipeExcerpts": "--excerpt",
    "Cutoff": "--older-than",
    "AdministratorPrincipalId": "--admin",
}
_DAYS = click.IntRange(1, 36500)
_reason = click.option("--reason", required=True, help="Why. It stays in the grant's history.")
_admin = click.option("--admin", required=True, metavar="NAME", help="The administrator who allows this.")
_grant_id = click.argument("grant_id", type=click.UUID)
_any_record = click.argument("id", type=click.UUID, required=False)


@click.group("grant")
@shared_options
def command() -> None:
    """Share records with other scopes, and see who read them. The scope options name the owner."""


def _subcommand(name: str) -> Callable[[Callable[..., None]], click.Command]:
    return lambda work: command.command(name)(json_option(shared_options(work)))


def _by(admin: str) -> Administration:
    return Administration(admin, datetime.now(UTC))


def _checked(
    result: GrantResult | GrantPage[Any] | GrantPurge, as_json: bool, missing: Exception | None = None
) -> bool:
    """Raise on a refusal, and say whether the result is still to be put into words."""
    if as_json:
        echo_json(result)
    match result.outcome:
        case GrantOutcome.INVALID:
            raise click.UsageError(
                "; ".join(f"{_OPTIONS.get(e.path, e.path)} {e.message}" for e in result.errors)
            )
        case GrantOutcome.DENIED:
            raise click.UsageError("--admin must name the administrator")
        case GrantOutcome.CONFLICT:
            raise click.ClickException(
                "this recipient has a grant on the record, perhaps expired: revoke it first"
            )
        case GrantOutcome.NOT_FOUND if missing:
            raise missing
    return not as_json


def _no_grant(id: UUID) -> click.ClickException:
    return click.ClickException(f"no grant {id} in {scope_name()}")


def _recipient(scope: Scope) -> str:
    return narrowing_of(scope) or "(the bare project)"


def _state(grant: Grant) -> str:
    if grant.revoked_at is not None:
        return "revoked"
    return "live" if grant.expires_at > Instant.now() else "expired"


def _grants_table(*grants: Grant) -> str:
    rows = (
        (g.id, g.experience_id, _recipient(g.recipient), g.disclosure, _state(g), moment(g.expires_at))
        for g in grants
    )
    return table([("GRANT", "RECORD", "RECIPIENT", "LEVEL", "STATE", "EXPIRES"), *rows])


async def _whole[T](read: Callable[..., Awaitable[GrantPage[T]]], id: UUID | None) -> GrantPage[T]:
    page = await read(id)
    items = list(page.items)
    while page.next:
        page = await read(id, after=page.next)
        items += page.items
    return replace(page, items=tuple(items))


@_subcommand("issue")
@id_argument
@click.option("--to-team", metavar="NAME", help="The recipient's team. A field that is left out is unset.")
@click.option("--to-agent", metavar="NAME", help="The recipient's agent.")
@click.option("--to-user", metavar="NAME", help="The recipient's user.")
@click.option("--days", type=_DAYS, default=30, show_default=True, metavar="N", help="How long it lasts.")
@click.option(
    "--level",
    type=click.Choice([level.value for level in Disclosure]),
    default=Disclosure.LESSON_ONLY.value,
    show_default=True,
    help="How much of the run's calls the recipient's model sees.",
)
@click.option(
    "--argument",
    type=(str, str),
    multiple=True,
    metavar="TOOL NAME",
    help="A value to show; may be repeated.",
)
@click.option("--excerpt", multiple=True, metavar="TOOL", help="A recipe excerpt to show; may be repeated.")
@_reason
@_admin
def issue(
    id: UUID,
    to_team: str | None,
    to_agent: str | None,
    to_user: str | None,
    days: int,
    level: str,
    argument: tuple[tuple[str, str], ...],
    excerpt: tuple[str, ...],
    reason: str,
    admin: str,
    as_json: bool,
) -> None:
    """Let exactly one other scope of this project read the record ID."""
    owner = identity().scope
    to = Scope(owner.tenant, owner.application, owner.project, to_team, to_agent, to_user)
    arguments = {tool: [key for each, key in argument if each == tool] for tool, _ in argument}
    result = with_memory(
        lambda mine: mine.grants.issue(
            id,
            to=to,
            reason=reason,
            expires=timedelta(days=days),
            admin=_by(admin),
            disclosure=level,
            arguments=arguments or None,
            excerpts=excerpt,
        )
    )
    if _checked(result, as_json, no_record(id)) and result.grant:
        echo(_grants_table(result.grant))


@_subcommand("revoke")
@_grant_id
@_reason
@_admin
def revoke(grant_id: UUID, reason: str, admin: str, as_json: bool) -> None:
    """End the grant GRANT_ID."""
    result = with_memory(lambda mine: mine.grants.revoke(grant_id, reason=reason, admin=_by(admin)))
    if _checked(result, as_json, _no_grant(grant_id)):
        state = "is now revoked" if result.outcome is GrantOutcome.REVOKED else "was revoked already"
        echo(f"Grant {grant_id} {state}.")


@_subcommand("list")
@_any_record
def list_grants(id: UUID | None, as_json: bool) -> None:
    """List the grants on the record ID, or on any, oldest first."""
    page = with_memory(lambda mine: _whole(mine.grants.list, id))
    if _checked(page, as_json, no_record(id) if id else None):
        if page.items:
            echo(_grants_table(*page.items))
        else:
            notice(f"No grants in {scope_name()}.")


@_subcommand("history")
@_grant_id
def history(grant_id: UUID, as_json: bool) -> None:
    """List who issued and who revoked the grant GRANT_ID."""
    result = with_memory(lambda mine: mine.grants.history(grant_id))
    if _checked(result, as_json, _no_grant(grant_id)):
        rows = ((moment(e.occurred_at), e.action, e.administrator, e.reason) for e in result.events)
        echo(table([("WHEN", "CHANGE", "WHO", "REASON"), *rows]))


@_subcommand("access-log")
@_any_record
def access_log(id: UUID | None, as_json: bool) -> None:
    """List each logged read of the record ID, or of any, through a grant."""
    page = with_memory(lambda mine: _whole(mine.grants.access_log, id))
    if not _checked(page, as_json):
        return
    rows = [
        (
            moment(a.occurred_at),
            a.experience_id,
            a.grant_id,
            _recipient(a.recipient),
            a.principal,
            a.disclosure,
        )
        for a in page.items
    ]
    if rows:
        echo(table([("WHEN", "RECORD", "GRANT", "RECIPIENT", "WHO", "LEVEL"), *rows]))
    else:
        notice(f"No logged reads in {scope_name()}. Only a reader that has the access log on writes to it.")


def _purge(
    batch: Callable[[ScopedMemory, bool], Awaitable[GrantPurge]],
    noun: str,
    where: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    async def all_batches(mine: ScopedMemory) -> GrantPurge:
        result = await batch(mine, False)
        while result.more:
            later = await batch(mine, False)
            result = replace(later, count=result.count + later.count)
        return result

    result = with_memory(lambda mine: batch(mine, True))
    if result.count and not dry_run:
        confirm(f"Purge {counted(result.count, noun)} in {where}", yes=yes)
        result = with_memory(all_batches)
    if _checked(result, as_json):
        echo(f"{'Would purge' if dry_run else 'Purged'} {counted(result.count, noun)} in {where}.")


@_subcommand("purge")
@_admin
@confirm_options
def purge(admin: str, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remove the expired grants, with their history."""

    def batch(mine: ScopedMemory, dry: bool) -> Awaitable[GrantPurge]:
        return mine.grants.purge(admin=_by(admin), dry_run=dry)

    _purge(batch, "expired grant", scope_name(), dry_run, yes, as_json)


@_subcommand("purge-access-log")
@click.option("--older-than", type=_DAYS, required=True, metavar="DAYS", help="At least 30.")
@subtree_option
@_admin
@confirm_options
def purge_access_log(
    older_than: int, subtree: bool, admin: str, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Remove the access log's old rows."""
    before = datetime.now(UTC) - timedelta(days=older_than)

    def batch(mine: ScopedMemory, dry: bool) -> Awaitable[GrantPurge]:
        return mine.grants.purge_access_log(before=before, subtree=subtree, admin=_by(admin), dry_run=dry)

    _purge(batch, "logged read", scope_name(subtree=subtree), dry_run, yes, as_json)
