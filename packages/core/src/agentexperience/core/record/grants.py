"""A grant, its events, and the log of what it delivered."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Literal
from uuid import UUID

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.time import Instant


class Disclosure(StrEnum):
    """How much of a run's calls the recipient's model sees."""

    LESSON_ONLY = "LessonOnly"
    APPROACH = "LessonAndApproach"
    ARGUMENTS = "LessonApproachAndArguments"


_LEVELS: dict[str | None, Disclosure] = {level.value: level for level in Disclosure}


class Permit(msgspec.Struct, frozen=True):
    """The grant through which a record was read."""

    grant_id: UUID
    disclosure: Disclosure = Disclosure.LESSON_ONLY
    arguments: dict[str, tuple[str, ...]] = {}
    """By tool, the arguments whose values the owner lets the recipient see."""
    excerpts: tuple[str, ...] = ()
    """The tools whose recipe excerpts the owner lets the recipient see."""


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    """Lets `recipient` read one record until the grant expires or is revoked."""

    id: UUID
    experience_id: UUID
    owner: Scope
    recipient: Scope
    reason: str
    administrator: str
    issued_at: Instant
    expires_at: Instant
    revoked_at: Instant | None = None
    revocation_reason: str | None = None
    disclosure: Disclosure = Disclosure.LESSON_ONLY
    arguments: dict[str, tuple[str, ...]] = {}
    excerpts: tuple[str, ...] = ()


class GrantEvent(msgspec.Struct, frozen=True, kw_only=True):
    """One change to a grant. The scopes and the level are the grant's, which never change."""

    id: UUID
    action: Literal["Issued", "Revoked"]
    reason: str
    administrator: str
    authorized_at: Instant
    occurred_at: Instant


class GrantAccess(msgspec.Struct, frozen=True, kw_only=True):
    """One record that a grant delivered."""

    id: UUID
    grant_id: UUID
    experience_id: UUID
    revision: int
    disclosure: Disclosure
    owner: Scope
    recipient: Scope
    principal: str
    correlation_id: str | None
    occurred_at: Instant
    recorded_at: Instant | None = None
    """By the database's clock. None for a row that was never written."""


def permit_from(
    grant_id: UUID | str, disclosure: str | None, arguments: str | None = None, excerpts: str | None = None
) -> Permit:
    """Read a grant's columns, the last two as JSON text. Whatever cannot be read shows nothing."""
    level = _LEVELS.get(disclosure, Disclosure.LESSON_ONLY)
    return Permit(
        UUID(grant_id) if isinstance(grant_id, str) else UUID(int=grant_id.int),
        level,
        _decoded(arguments if level is Disclosure.ARGUMENTS else None, dict[str, tuple[str, ...]], {}),
        _decoded(None if level is Disclosure.LESSON_ONLY else excerpts, tuple[str, ...], ()),
    )


def consents(grant: Grant) -> tuple[str | None, str | None]:
    """Write the columns `approach_arguments` and `recipe_excerpts`."""
    return _encoded(grant.arguments), _encoded(grant.excerpts)


def grant_from(row: Sequence[Any], owner: Scope, recipient: Scope) -> Grant:
    """Read a row that opens with the columns of `permit_from`. Instants are ticks."""
    permit = permit_from(*row[:4])
    experience_id, reason, administrator, issued_at, expires_at, revoked_at, revocation_reason = row[4:]
    return Grant(
        id=permit.grant_id,
        experience_id=UUID(experience_id),
        owner=owner,
        recipient=recipient,
        reason=reason,
        administrator=administrator,
        issued_at=Instant(issued_at),
        expires_at=Instant(expires_at),
        revoked_at=None if revoked_at is None else Instant(revoked_at),
        revocation_reason=revocation_reason,
        disclosure=permit.disclosure,
        arguments=permit.arguments,
        excerpts=permit.excerpts,
    )


def grant_event_from(row: Sequence[Any]) -> GrantEvent:
    id, action, reason, administrator, authorized_at, occurred_at = row
    return GrantEvent(
        id=UUID(id),
        action=action,
        reason=reason,
        administrator=administrator,
        authorized_at=Instant(authorized_at),
        occurred_at=Instant(occurred_at),
    )


def access_from(row: Sequence[Any], owner: Scope, recipient: Scope) -> GrantAccess:
    id, grant_id, experience_id, revision, level, principal, correlation_id, occurred_at, recorded_at = row
    return GrantAccess(
        id=UUID(id),
        grant_id=UUID(grant_id),
        experience_id=UUID(experience_id),
        revision=revision,
        disclosure=_LEVELS.get(level, Disclosure.LESSON_ONLY),
        owner=owner,
        recipient=recipient,
        principal=principal,
        correlation_id=correlation_id,
        occurred_at=Instant(occurred_at),
        recorded_at=Instant(recorded_at),
    )


def _encoded(value: object) -> str | None:
    return msgspec.json.encode(value).decode() if value else None


def _decoded[T](text: str | None, kind: type[T], empty: T) -> T:
    try:
        return empty if text is None else msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return empty
