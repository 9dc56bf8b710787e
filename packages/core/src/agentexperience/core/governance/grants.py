"""Who may share a record, with whom, and for how long."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal
from unicodedata import category
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.callbacks import MaybeAwaitable
from agentexperience.core.errors import UsageError, require_choice
from agentexperience.core.governance.lifecycle import empty_ids
from agentexperience.core.identity import Scope
from agentexperience.core.record.grant_results import GrantFacts, GrantOutcome, GrantResult
from agentexperience.core.record.grants import Disclosure, Grant, GrantAccess, GrantEvent
from agentexperience.core.record.ledger import Problem
from agentexperience.core.record.time import Duration, Instant, as_instant
from agentexperience.core.record.tools import LONGEST_ARGUMENT, is_showable_argument
from agentexperience.core.text import is_blank, is_storable

type AccessLog = Literal["off", "best_effort", "required"]

FIRST = Instant.parse("0001-01-02T00:00:00Z")
_LAST = Instant.parse("9999-12-31T00:00:00Z")
_LONGEST_LIFETIME = timedelta(days=3650)
_LOG_KEPT = timedelta(days=30)
_MOST_TOOLS = 32
_MOST_KEYS = 16


class GrantPolicy(msgspec.Struct, frozen=True, kw_only=True):
    max_lifetime: timedelta = timedelta(days=90)
    """It binds a grant when that is issued, and never afterwards."""
    access_log: AccessLog = "off"
    """Under `required`, a borrowed record that cannot be logged is not delivered."""
    on_lost: Callable[[tuple[GrantAccess, ...]], MaybeAwaitable[object]] | None = None
    """Gets the rows of a read that may not have reached the access log. A log cannot be on without it."""

    def __post_init__(self) -> None:
        lifetime = self.max_lifetime
        if not isinstance(lifetime, timedelta) or not timedelta(0) < lifetime <= _LONGEST_LIFETIME:
            raise UsageError(
                f"max_lifetime must be a positive timedelta, at most {_LONGEST_LIFETIME.days} days"
            )
        require_choice("access_log", self.access_log, AccessLog)
        if self.access_log != "off" and not callable(self.on_lost):
            raise UsageError("an access log needs on_lost, a function for the rows that could not be written")


class Administration(msgspec.Struct, frozen=True):
    """The host's word that an administrator allowed this change, and when. No role or scope implies it."""

    principal: str
    authorized_at: datetime | Instant | None = None


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    """A grant as it is asked for."""

    id: UUID
    experience_id: UUID
    owner: Scope
    recipient: Scope
    expires: Instant | timedelta
    """A span counts from the grant's issue, by the database's clock."""
    disclosure: str
    arguments: Mapping[str, Collection[str]] | None
    excerpts: Collection[str]


def screen(
    problems: Collection[Problem], admin: Administration | None, permitted: bool
) -> tuple[GrantOutcome, tuple[Problem, ...]] | None:
    """Refuse an administrator's request where that takes no store."""
    named = admin is not None and not is_blank(admin.principal)
    if errors := (*problems, *(_admin_problems(admin) if admin and named else ())):
        return GrantOutcome.INVALID, errors
    return None if named and permitted else (GrantOutcome.DENIED, ())


def _admin_problems(admin: Administration) -> Iterator[Problem]:
    if not is_storable(admin.principal):
        yield Problem("AdministratorPrincipalId", "must not hold NUL or a lone surrogate")
    if admin.authorized_at is None or not FIRST <= as_instant(admin.authorized_at) <= _LAST:
        yield Problem("AuthorizedAt", "must say when the administrator was authorized")


def cutoff_problems(cutoff: Instant, now: Instant) -> Iterator[Problem]:
    if not FIRST <= cutoff <= now - Duration.of(_LOG_KEPT):
        yield Problem("Cutoff", f"must lie at least {_LOG_KEPT.days} days back")


def problems(terms: Terms, policy: GrantPolicy, now: Instant) -> Iterator[Problem]:
    yield from empty_ids(GrantId=terms.id, ExperienceId=terms.experience_id)
    if terms.recipient.fields[:3] != terms.owner.fields[:3]:
        yield Problem("RecipientScope", "must have the owner's tenant, application and project")
    elif terms.recipient == terms.owner:
        yield Problem("RecipientScope", "must differ from the owner's in team, agent or user")
    yield from _expiry_problems(terms, policy, now)
    if terms.disclosure not in tuple(Disclosure):
        yield Problem("Disclosure", f"must be one of {', '.join(Disclosure)}")
    elif terms.disclosure != Disclosure.ARGUMENTS:
        if terms.arguments is not None:
            yield Problem("ApproachArguments", f"can only go with the level {Disclosure.ARGUMENTS}")
    elif fault := _arguments_fault(terms.arguments):
        yield Problem("ApproachArguments", fault)
    if terms.excerpts and terms.disclosure == Disclosure.LESSON_ONLY:
        yield Problem("RecipeExcerpts", f"cannot go with the level {Disclosure.LESSON_ONLY}")
    elif terms.excerpts and not _names(terms.excerpts, _MOST_TOOLS, _is_tool):
        yield Problem("RecipeExcerpts", f"must list at most {_MOST_TOOLS} different tools' names")


def _expiry(terms: Terms, now: Instant) -> Instant:
    expires = terms.expires
    return Instant(now + Duration.of(expires) if isinstance(expires, timedelta) else expires).truncated()


def _expiry_problems(terms: Terms, policy: GrantPolicy, now: Instant) -> Iterator[Problem]:
    lifetime = _expiry(terms, now) - now.truncated()
    if lifetime <= 0:
        yield Problem("ExpiresAt", "must lie in the future")
    elif lifetime > Duration.of(policy.max_lifetime):
        yield Problem("ExpiresAt", f"must be at most {policy.max_lifetime / timedelta(days=1):g} days away")


def _arguments_fault(arguments: object) -> str | None:
    if not isinstance(arguments, Mapping) or not _names(arguments, _MOST_TOOLS, _is_tool):
        return f"must map 1 to {_MOST_TOOLS} tools' names to the arguments that may be shown"
    if not all(_names(keys, _MOST_KEYS, is_showable_argument) for keys in arguments.values()):
        return (
            f"must list 1 to {_MOST_KEYS} different names for each tool, of at most {LONGEST_ARGUMENT} "
            'characters, with no space, invisible character or any of =(),"\\'
        )
    return None


def _names(names: object, most: int, fits: Callable[[str], bool]) -> bool:
    return (
        isinstance(names, Collection)
        and not isinstance(names, str)  # A string is a collection of its letters.
        and all(isinstance(name, str) and fits(name) for name in names)
        and 1 <= len(names) == len(set(names)) <= most
    )


def _is_tool(name: str) -> bool:
    return not is_blank(name) and not any(category(c) in ("Cc", "Cs") for c in name)


def issue(
    terms: Terms, policy: GrantPolicy, event: GrantEvent, facts: GrantFacts
) -> tuple[GrantResult, GrantEvent | None]:
    """Decide on screened terms. Whether the ID or the recipient is taken, only the store's write can tell."""
    if _landed(event, facts):
        return GrantResult(GrantOutcome.CREATED, facts.grant, facts.events), None
    if not facts.record_is_live:
        return GrantResult(GrantOutcome.NOT_FOUND), None
    if errors := tuple(_expiry_problems(terms, policy, facts.now)):
        return GrantResult(GrantOutcome.INVALID, errors=errors), None
    grant = Grant(
        id=terms.id,
        experience_id=terms.experience_id,
        owner=terms.owner,
        recipient=terms.recipient,
        reason=event.reason,
        administrator=event.administrator,
        issued_at=facts.now,
        expires_at=_expiry(terms, facts.now),
        disclosure=Disclosure(terms.disclosure),
        arguments={tool: tuple(keys) for tool, keys in (terms.arguments or {}).items()},
        excerpts=tuple(terms.excerpts or ()),
    )
    event = replace(event, occurred_at=facts.now)
    return GrantResult(GrantOutcome.CREATED, grant, (event,)), event


def revoke(event: GrantEvent, facts: GrantFacts) -> tuple[GrantResult, GrantEvent | None]:
    if facts.grant is None:
        return GrantResult(GrantOutcome.NOT_FOUND), None
    if facts.grant.revoked_at is not None:
        outcome = GrantOutcome.REVOKED if _landed(event, facts) else GrantOutcome.ALREADY_REVOKED
        return GrantResult(outcome, facts.grant, facts.events), None
    grant = replace(facts.grant, revoked_at=facts.now, revocation_reason=event.reason)
    event = replace(event, occurred_at=facts.now)
    return GrantResult(GrantOutcome.REVOKED, grant, (*facts.events, event)), event


def _landed(event: GrantEvent, facts: GrantFacts) -> bool:
    """Say whether this is a store's second try at a change whose first commit went unanswered."""
    return any(each.id == event.id for each in facts.events)
