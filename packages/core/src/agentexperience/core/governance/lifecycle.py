"""Which changes of status are allowed, and what each request is answered."""

from collections.abc import Iterator
from enum import StrEnum
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.record.ledger import (
    ERASED,
    LAST_REVISION,
    Commit,
    CommitOutcome,
    Decision,
    Facts,
    Logged,
    Problem,
    Standing,
    Transition,
)
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import ELIGIBLE, Status
from agentexperience.core.text import is_blank, is_storable

SEALED_PREFIX = "aexp-sealed:v1:"
MOST_ROWS = 500

UNSET = Instant.parse("0001-01-01T00:00:00Z")
_LAST_INSTANT = Instant.parse("9999-12-31T23:59:59.9999999Z")
_STATUSES = tuple(Status)  # Not a set: what a host passes may not be hashable.
_MOVES = frozenset(
    [
        (None, Status.CANDIDATE),
        (Status.CANDIDATE, Status.VALIDATED),
        (Status.CANDIDATE, Status.QUARANTINED),
        (Status.VALIDATED, Status.REINFORCED),
        *((live, to) for live in ELIGIBLE for to in (Status.CONTESTED, Status.STALE, Status.SUPERSEDED)),
        *((status, Status.REVOKED) for status in _STATUSES if status is not Status.REVOKED),
    ]
)


class HistoryOutcome(StrEnum):
    FOUND = "Found"
    INVALID = "Invalid"
    DENIED = "Denied"
    NOT_FOUND = "NotFound"
    DELETED = "Deleted"


class HistoryPage(msgspec.Struct, frozen=True):
    """Some of a record's events, oldest first, and its revision when they were read."""

    outcome: HistoryOutcome
    revision: int = 0
    events: tuple[Logged, ...] = ()
    errors: tuple[Problem, ...] = ()
    next_after: int | None = None
    """Where the next page starts. None only on an empty page."""


class SupersessionOutcome(StrEnum):
    ALLOWED = "Allowed"
    INVALID = "Invalid"
    DENIED = "Denied"
    RECORD_NOT_FOUND = "RecordNotFound"
    DELETED = "Deleted"
    REPLACEMENT_NOT_FOUND = "ReplacementNotFound"
    CYCLE = "Cycle"


class Supersession(msgspec.Struct, frozen=True):
    outcome: SupersessionOutcome
    replacement_status: str | None = None
    errors: tuple[Problem, ...] = ()


def screen(event: Transition, permitted: bool) -> Commit | None:
    """Refuse what can be refused without a store."""
    prior, current = event.prior_status, event.current_status
    if prior in (None, *_STATUSES) and current in _STATUSES and (prior, current) not in _MOVES:
        reason = f"a {prior or 'new'} record cannot become {current}"
        return Commit(CommitOutcome.TRANSITION_NOT_ALLOWED, reason=reason)
    if misuse := _misused_replacement(event):
        return Commit(CommitOutcome.REPLACEMENT_NOT_ALLOWED, reason=misuse)
    if errors := tuple(problems(event)):
        return Commit(CommitOutcome.INVALID, event, errors=errors)
    return None if permitted else Commit(CommitOutcome.DENIED, event)


def decide(event: Transition, facts: Facts) -> Decision:
    """Judge a screened event against what the store holds under its locks."""
    if facts.stored is not None and _repeats(event, facts.stored):
        return Decision(Commit(CommitOutcome.COMMITTED, event, facts.stored.applied_revision))
    if refused := refusal(event, facts):
        return Decision(replace(refused, event=event))
    return Decision(Commit(CommitOutcome.COMMITTED, event, event.expected_revision + 1), write=True)


def empty_ids(**ids: UUID) -> tuple[Problem, ...]:
    return tuple(Problem(path, "must not be the nil UUID") for path, id in ids.items() if not id.int)


def described(errors: tuple[Problem, ...]) -> str | None:
    return "; ".join(f"{each.path} {each.message}" for each in errors) or None


def limit_problems(limit: object) -> Iterator[Problem]:
    if not _whole(limit, 1, MOST_ROWS):
        yield Problem("Limit", f"must be a whole number from 1 to {MOST_ROWS}")


def paging_problems(limit: int, after: int | None) -> Iterator[Problem]:
    yield from limit_problems(limit)
    if after is not None and not _whole(after, 0, LAST_REVISION):
        yield Problem("StartAfterRevision", "must be None, or a revision from 0 on")


def _whole(number: object, least: int, most: int) -> bool:
    return type(number) is int and least <= number <= most


def history_page(record: Standing | None, events: list[Logged]) -> HistoryPage:
    if record is None:
        return HistoryPage(HistoryOutcome.NOT_FOUND)
    if record.status == ERASED:
        return HistoryPage(HistoryOutcome.DELETED)
    after = events[-1].applied_revision if events else None
    return HistoryPage(HistoryOutcome.FOUND, record.revision, tuple(events), next_after=after)


def supersession(facts: Facts) -> Supersession:
    """Say whether the two records exist and would form no cycle. Eligibility is not judged."""
    if facts.record is None:
        return Supersession(SupersessionOutcome.RECORD_NOT_FOUND)
    if facts.record.status == ERASED:
        return Supersession(SupersessionOutcome.DELETED)
    if facts.replacement is None or facts.replacement.status == ERASED:
        return Supersession(SupersessionOutcome.REPLACEMENT_NOT_FOUND)
    outcome = SupersessionOutcome.CYCLE if facts.loops else SupersessionOutcome.ALLOWED
    return Supersession(outcome, facts.replacement.status)


def _misused_replacement(event: Transition) -> str | None:
    replacement = event.replacement_id
    if event.current_status != Status.SUPERSEDED:
        return None if replacement is None else "only a supersession names a replacement"
    if replacement is None or not replacement.int:
        return "a supersession must name its replacement"
    return "a record cannot replace itself" if replacement == event.experience_id else None


def problems(event: Transition) -> Iterator[Problem]:
    yield from empty_ids(EventId=event.event_id, ExperienceRecordId=event.experience_id)
    if event.prior_status is not None and event.prior_status not in _STATUSES:
        yield Problem("PriorStatus", f"must be None or one of {', '.join(Status)}")
    if event.current_status not in _STATUSES:
        yield Problem("CurrentStatus", f"must be one of {', '.join(Status)}")
    yield from reason_problems(event.reason)
    yield from _text_problems("Producer", event.producer)
    if event.occurred_at <= UNSET:
        yield Problem("OccurredAt", "must be set")
    elif event.occurred_at > _LAST_INSTANT:
        yield Problem("OccurredAt", "must be before the year 10000, in UTC")
    if not _whole(event.expected_revision, 0, LAST_REVISION - 2):
        yield Problem("ExpectedRevision", "must be a whole number from 0 on, with room for the next revision")


def reason_problems(reason: object) -> Iterator[Problem]:
    if errors := tuple(_text_problems("Reason", reason)):
        yield from errors
    elif isinstance(reason, str) and reason.startswith(SEALED_PREFIX):
        yield Problem("Reason", f"must not start with {SEALED_PREFIX}, which marks sealed text")


def _text_problems(path: str, text: object) -> Iterator[Problem]:
    if not isinstance(text, str) or is_blank(text):
        yield Problem(path, "must be text that is not blank")
    elif not is_storable(text):
        yield Problem(path, "must not hold NUL or a lone surrogate")


def _repeats(event: Transition, stored: Logged) -> bool:
    given = replace(event, occurred_at=event.occurred_at.truncated())
    return all(getattr(given, name) == getattr(stored, name) for name in Transition.__struct_fields__)


def refusal(event: Transition, facts: Facts) -> Commit | None:
    record = facts.record
    if facts.taken:
        return Commit(CommitOutcome.CONFLICT)
    if record is None:
        return Commit(CommitOutcome.NOT_FOUND)
    if record.status == ERASED:
        return Commit(CommitOutcome.DELETED)
    if event.replacement_id is not None and (unfit := _unfit_replacement(supersession(facts))):
        return unfit
    if event.expected_revision != record.revision:
        return Commit(CommitOutcome.STALE_REVISION, revision=record.revision)
    if (event.prior_status or event.current_status) != record.status:
        return Commit(CommitOutcome.STATUS_MISMATCH, revision=record.revision, current_status=record.status)
    return None


def _unfit_replacement(check: Supersession) -> Commit | None:
    status = check.replacement_status
    if status is None:
        reason = "the replacement is not in this scope"
    elif check.outcome is SupersessionOutcome.CYCLE:
        reason = "the replacement's own replacements lead back to this record"
    elif status not in ELIGIBLE:
        reason = f"the replacement is {status}, and must be Validated or Reinforced"
    else:
        return None
    return Commit(CommitOutcome.REPLACEMENT_NOT_ALLOWED, current_status=status, reason=reason)
