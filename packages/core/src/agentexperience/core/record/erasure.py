"""What an erasure selects, and how a subject is named once its data is gone."""

from enum import StrEnum
from hashlib import sha256

import msgspec

from agentexperience.core.errors import StoreError
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.ids import scope_bytes
from agentexperience.core.record.ledger import Standing
from agentexperience.core.record.time import Instant


class Purge(StrEnum):
    """What became of one record, in the words of the contract's function."""

    DELETED = "Deleted"
    ALREADY_DELETED = "AlreadyDeleted"
    NOT_FOUND = "NotFound"
    STALE_REVISION = "StaleRevision"


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """One subject's data, or else all that is older than `before`."""

    subject: str | None = None
    before: Instant | None = None
    subtree: bool = False


class SubjectErasedError(StoreError):
    def __init__(self) -> None:
        super().__init__("this run's subject was erased after the run began, so nothing of it is kept")


def subject_digest(scope: Scope, subject: str | None) -> str | None:
    """Name a subject without spelling it out. It is the same throughout a project, and in no other."""
    if subject is None:
        return None
    return sha256(scope_bytes((*scope.fields[:3], subject))).hexdigest()


def covers(root: Scope, scope: Scope, *, subtree: bool) -> bool:
    """Say whether `scope` is `root`, or with `subtree` agrees with every field that `root` sets."""
    return Authorization.of("", root).permits(scope) if subtree else scope == root


def scope_match(subtree: bool) -> str:
    """Name how `covers` matches, in the contract's word."""
    return "Subtree" if subtree else "Exact"


def purge_of(standing: Standing | None, expected_revision: int | None) -> tuple[Purge, int]:
    """Say what erasing a record would do, and at which revision that leaves it."""
    if standing is None:
        return Purge.NOT_FOUND, 0
    if standing.status == "Deleted":
        return Purge.ALREADY_DELETED, standing.revision
    if expected_revision not in (None, standing.revision):
        return Purge.STALE_REVISION, standing.revision
    return Purge.DELETED, standing.revision + 1
