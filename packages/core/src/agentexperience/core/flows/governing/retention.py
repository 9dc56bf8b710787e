"""Erasing one record, one subject's data, or all that is older than an age."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from uuid import UUID

import msgspec
from msgspec.structs import replace

from agentexperience.core.errors import StoreError, UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.identity import Scope, require_name
from agentexperience.core.observer import current, observe
from agentexperience.core.ports import Access
from agentexperience.core.recall.cache import BitmapCache
from agentexperience.core.record.erasure import Purge, Selection, purge_of, scope_match
from agentexperience.core.record.ids import as_id
from agentexperience.core.record.time import Duration, Instant

_BATCH = 500
_EARLIEST = Instant.parse("0001-01-01T00:00:00+00:00")


class EraseOutcome(StrEnum):
    DELETED = "Deleted"
    """Also when there was nothing left to erase."""
    WOULD_DELETE = "WouldDelete"
    NOT_FOUND = "NotFound"
    STALE_REVISION = "StaleRevision"
    DENIED = "Denied"


class Erasure(msgspec.Struct, frozen=True):
    """What one call erased, or in a dry run would erase."""

    outcome: EraseOutcome
    records: int = 0
    runs: int = 0
    """The keyed and holdout runs of the subject or of that age, whether or not they had a record."""
    revision: int | None = None
    """For one record: the tombstone's, or the current one if it was stale."""
    more: bool = False
    """Whether a sweep's limit left records that are due, or `subtree=False` left data of the subject."""
    scrubbed: bool = True
    """False while a SQLite file may still hold erased bytes. Repeating the call finishes the work."""


class ErasureError(StoreError):
    """The store failed part of the way. `erased` records are gone, and repeating the call takes the rest."""

    def __init__(self, fault: StoreError, erased: int) -> None:
        super().__init__(f"{fault} (records erased before that: {erased})")
        self.erased = erased


@dataclass(slots=True)
class _Progress:
    records: int = 0
    runs: int = 0
    scopes: set[Scope] = field(default_factory=set)


class Retention:
    """Erasure, which cannot be undone. With `dry_run`, a call only counts."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access, self._store = runtime, access, runtime.store.retention

    async def erase(
        self,
        id: UUID | str | None = None,
        *,
        subject: str | None = None,
        subtree: bool | None = None,
        expected_revision: int | None = None,
        dry_run: bool = False,
    ) -> Erasure:
        """Erase the record `id`, or everything of `subject` in this scope and all that narrow it.

        `subtree=False` spares the narrower scopes, and `more` then says whether the subject is in any.
        """
        if (id is None) == (subject is None):
            raise UsageError("name either a record's ID or a subject")
        if id is None:
            require_name("the subject", subject)
            if expected_revision is not None:
                raise UsageError("expected_revision goes with a record's ID, not with a subject")
            with observe("delete", skip=dry_run):
                return await self._subject(subject, subtree is None or subtree, dry_run)
        if subtree:
            raise UsageError("a record is erased in its own scope: subtree goes with a subject")
        if expected_revision is not None and not (
            isinstance(expected_revision, int) and 0 <= expected_revision < 2**63
        ):
            raise UsageError("expected_revision must be a whole number that is not negative")
        key = as_id(id)
        with observe("delete", skip=dry_run, experience_id=key):
            result = await self._one(key, expected_revision, dry_run)
            return result if dry_run else self._reported("delete", result, key)

    async def sweep(
        self, older_than: timedelta, *, subtree: bool = False, limit: int | None = None, dry_run: bool = False
    ) -> Erasure:
        """Erase what was created more than `older_than` ago, oldest first: all of it, or `limit` records."""
        if not isinstance(older_than, timedelta) or older_than <= timedelta(0):
            raise UsageError("older_than must be a positive timedelta")
        if limit is not None and not (isinstance(limit, int) and 1 <= limit <= _BATCH):
            raise UsageError(f"limit must be from 1 to {_BATCH}")
        before = Instant(max(self._runtime.now() - Duration.of(older_than), _EARLIEST)).truncated()
        with observe(
            "retention.sweep",
            skip=dry_run,
            scope_match=scope_match(subtree),
            erased_count=0,
            interrupted=False,
        ):
            return await self._many(
                "retention.sweep", Selection(before=before, subtree=subtree), limit, dry_run
            )

    async def _subject(self, subject: str | None, subtree: bool, dry_run: bool) -> Erasure:
        here, everywhere = Selection(subject=subject), Selection(subject=subject, subtree=True)
        if subtree or not self._access.permitted:
            return await self._many("delete", everywhere, None, dry_run)
        # Counted first, so that a fault here cannot hide how much was erased.
        spared = sum(await self._store.count(self._access, everywhere))
        spared -= sum(await self._store.count(self._access, here))
        return replace(await self._many("delete", here, None, dry_run), more=spared > 0)

    async def _one(self, id: UUID, expected: int | None, dry_run: bool) -> Erasure:
        access = self._access
        if not access.permitted:
            return Erasure(EraseOutcome.DENIED)
        if dry_run:
            purge, revision = purge_of(
                (await self._runtime.store.ledger.facts(access, id, None)).record, expected
            )
        else:
            purge, revision = await self._store.erase(access, id, expected, self._runtime.now().truncated())
        if purge is Purge.NOT_FOUND:
            return Erasure(EraseOutcome.NOT_FOUND)
        if purge is Purge.STALE_REVISION:
            return Erasure(EraseOutcome.STALE_REVISION, revision=revision)
        records = int(purge is Purge.DELETED)
        if dry_run:
            return Erasure(EraseOutcome.WOULD_DELETE, records, revision=revision)
        self._forget({access.scope})
        return Erasure(EraseOutcome.DELETED, records, revision=revision, scrubbed=await self._store.scrub())

    async def _many(self, operation: str, selection: Selection, limit: int | None, dry_run: bool) -> Erasure:
        if not self._access.permitted:
            denied = Erasure(EraseOutcome.DENIED)
            return denied if dry_run else self._reported(operation, denied)
        if dry_run:
            due, runs = await self._store.count(self._access, selection)
            taken = min(due, limit or due)
            return Erasure(EraseOutcome.WOULD_DELETE, taken, runs, more=due > taken)
        done = _Progress()
        try:
            more = await self._erase_all(selection, limit, done)
            scrubbed = await self._store.scrub(now=not more)
        except BaseException as error:
            current(operation).note(interrupted=True)
            reason = f"{cause(error)} (records erased before that: {done.records})"
            self._runtime.report(Event(operation=operation, outcome="Faulted", failed=True, reason=reason))
            if isinstance(error, StoreError):
                raise ErasureError(error, done.records) from error
            raise
        finally:
            current(operation).note(erased_count=done.records)
            if done.records or done.runs:
                self._forget(done.scopes)
        result = Erasure(EraseOutcome.DELETED, done.records, done.runs, more=more, scrubbed=scrubbed)
        return self._reported(operation, result)

    async def _erase_all(self, selection: Selection, limit: int | None, done: _Progress) -> bool:
        """Return whether records remain. Runs go first, so that none becomes a record behind our back."""
        store, now = self._store, self._runtime.now
        at = now().truncated() if selection.subject is None else self._runtime.divide_time()
        done.runs = await store.erase_runs(self._access, selection, at)
        batch = limit or _BATCH
        while True:
            due = await store.due(self._access, selection, batch + 1)
            for scope, id in due[:batch]:
                done.scopes.add(scope)
                purge, _ = await store.erase(
                    Access(self._access.authorization, scope), id, None, now().truncated()
                )
                done.records += purge is Purge.DELETED
            if limit is not None or len(due) <= batch:
                return len(due) > batch

    def _forget(self, scopes: set[Scope]) -> None:
        """Drop what this process derived from the erased. Others notice at their next look-up."""
        runtime = self._runtime
        runtime.bitmaps = BitmapCache()  # It holds the words of requests, whichever scope was asked.
        runtime.views.expire(scopes)
        if runtime.vectors is not None:
            runtime.vectors.index.forget(scopes)

    def _reported(self, operation: str, result: Erasure, *ids: UUID) -> Erasure:
        blocked = not result.scrubbed and not result.more
        reason = (
            "another connection kept erased bytes in the SQLite file: repeat the call" if blocked else None
        )
        self._runtime.report(
            Event(
                operation=operation, outcome=result.outcome, failed=blocked, reason=reason, experience_ids=ids
            )
        )
        return result
