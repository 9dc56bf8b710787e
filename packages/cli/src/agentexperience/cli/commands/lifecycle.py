"""The commands that change a record's status."""

from collections.abc import Callable
from uuid import UUID

import click

from agentexperience.cli.options import id_argument, json_option, shared_options
from agentexperience.cli.scope import no_record
from agentexperience.cli.session import with_memory
from agentexperience.cli.terminal import counted, echo, echo_json
from agentexperience.core import Commit, CommitOutcome, Status


def _transition(name: str) -> Callable[[Callable[..., None]], click.Command]:
    reason = click.option("--reason", required=True, help="Why. It stays in the record's history.")
    return lambda work: click.command(name)(id_argument(reason(json_option(shared_options(work)))))


def _refusal(id: UUID, result: Commit) -> click.ClickException:
    match result.outcome:
        case CommitOutcome.NOT_FOUND:
            return no_record(id)
        case CommitOutcome.TRANSITION_NOT_ALLOWED if result.current_status == Status.REVOKED:
            return click.ClickException(f"record {id} is unchanged: it is revoked already")
        case CommitOutcome.DELETED:
            return click.ClickException(f"record {id} was erased")
        case CommitOutcome.INVALID:
            names = {"Reason": "--reason", "ExperienceRecordId": "ID"}
            return click.UsageError(
                "; ".join(f"{names.get(e.path, e.path)} {e.message}" for e in result.errors)
            )
        case _:
            return click.ClickException(f"record {id} is unchanged: {result.reason or result.outcome}")


def _report(id: UUID, result: Commit, as_json: bool, *more: str) -> None:
    if as_json:
        echo_json(result)
    if result.outcome is not CommitOutcome.COMMITTED:
        raise _refusal(id, result)
    if not as_json:
        state = f"is now {result.event.current_status}" if result.event else "was revoked already"
        echo(" ".join([f"Record {id} {state}.", *more]))


@_transition("revoke")
@click.option("--same-steps", is_flag=True, help="Also take the lessons with these steps for other requests.")
@click.option("--only", is_flag=True, help="Take this record alone, and leave its copies.")
def revoke(id: UUID, reason: str, same_steps: bool, only: bool, as_json: bool) -> None:
    """Withdraw the record ID for good, with its copies: those with its task ID, steps and request."""
    if only and same_steps:
        raise click.UsageError("give --only or --same-steps, not both")
    result = with_memory(
        lambda mine: mine.lifecycle.revoke(id, reason=reason, copies=not only, same_steps=same_steps)
    )
    taken = counted(result.copies, *(("other record",) if same_steps else ("copy", "copies")))
    more = ["Any copies can still be recalled." if only else f"Revoked with it: {taken}."]
    if result.same_steps:
        left = counted(result.same_steps, "other record")
        more.append(f"{left} with the same steps can still be recalled; --same-steps takes those too.")
    _report(id, result, as_json, *more)


@click.argument("replacement", type=click.UUID)
@_transition("supersede")
def supersede(id: UUID, replacement: UUID, reason: str, as_json: bool) -> None:
    """Withdraw the record ID in favour of the record REPLACEMENT."""
    _report(id, with_memory(lambda mine: mine.lifecycle.supersede(id, replacement, reason=reason)), as_json)


@_transition("reinforce")
def reinforce(id: UUID, reason: str, as_json: bool) -> None:
    """Vouch for the validated record ID, which then ranks higher."""
    _report(id, with_memory(lambda mine: mine.lifecycle.reinforce(id, reason=reason)), as_json)


@_transition("contest")
def contest(id: UUID, reason: str, as_json: bool) -> None:
    """Withdraw the record ID, but not its copies, as disputed. There is no way back."""
    _report(id, with_memory(lambda mine: mine.lifecycle.contest(id, reason=reason)), as_json)


@_transition("mark-stale")
def mark_stale(id: UUID, reason: str, as_json: bool) -> None:
    """Withdraw the record ID, but not its copies, as out of date. There is no way back."""
    _report(id, with_memory(lambda mine: mine.lifecycle.mark_stale(id, reason=reason)), as_json)
