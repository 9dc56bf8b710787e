"""Changing a record's status, and reading how it came by it."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import cast
from uuid import UUID

from msgspec.structs import asdict, replace

from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.governance import lifecycle
from agentexperience.core.governance.lifecycle import (
    HistoryOutcome,
    HistoryPage,
    Supersession,
    SupersessionOutcome,
)
from agentexperience.core.observer import current, observe, observe_each
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.recall.terms import reading
from agentexperience.core.record.ids import as_id, new_id
from agentexperience.core.record.index import Entry, Noted
from agentexperience.core.record.ledger import (
    ERASED,
    Commit,
    CommitOutcome,
    Kin,
    Rules,
    Standing,
    Transition,
)
from agentexperience.core.record.time import Instant, as_instant
from agentexperience.core.record.values import Status, Verification

PRODUCER = "agentexperience.lifecycle"
_COMMIT = "lifecycle.commit"
_BATCH = 200
_OVERTAKEN = (CommitOutcome.STALE_REVISION, CommitOutcome.STATUS_MISMATCH)


class Revocation(Commit, frozen=True):
    copies: int = 0
    """How many other records were revoked with this one."""
    same_steps: int = 0
    """How many eligible records with the same task ID and steps are left. Not counted if none was sought."""


class Lifecycle:
    """A refusal is returned as an outcome. Only an outage, or an argument of the wrong kind, raises."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._ledger = runtime.store.ledger

    async def revoke(
        self, id: UUID | str, *, reason: str, copies: bool = True, same_steps: bool = False
    ) -> Revocation:
        """Withdraw a record for good, with the eligible ones that repeat its steps for the same request.

        `same_steps` also takes those for any other request. Calling again on a revoked record takes
        whatever is left, and is `Committed` if there was any.
        """
        if same_steps and not copies:
            raise UsageError("same_steps=True takes the copies too, so it cannot go with copies=False")
        key = as_id(id)
        with observe(_COMMIT, experience_id=key):
            result = await self._move(key, Status.REVOKED, reason)
            taken = left = 0
            revoked = result.outcome in (CommitOutcome.COMMITTED, CommitOutcome.TRANSITION_NOT_ALLOWED)
            if revoked and copies:
                taken, left = await self._revoke_kin(key, reason, same_steps)
            if taken and result.outcome is not CommitOutcome.COMMITTED:
                result = Commit(CommitOutcome.COMMITTED, revision=result.revision)
            return Revocation(**asdict(self._reported(key, result)), copies=taken, same_steps=left)

    async def reinforce(self, id: UUID | str, *, reason: str) -> Commit:
        """Vouch for a validated lesson, which then ranks higher."""
        return await self._change(id, Status.REINFORCED, reason)

    async def contest(self, id: UUID | str, *, reason: str) -> Commit:
        """Withdraw one record as disputed. There is no way back."""
        return await self._change(id, Status.CONTESTED, reason)

    async def mark_stale(self, id: UUID | str, *, reason: str) -> Commit:
        """Withdraw one record as out of date. There is no way back."""
        return await self._change(id, Status.STALE, reason)

    async def supersede(self, id: UUID | str, replacement: UUID | str, *, reason: str) -> Commit:
        """Withdraw one record in favour of an eligible one in the same scope."""
        return await self._change(id, Status.SUPERSEDED, reason, as_id(replacement))

    async def commit(
        self,
        id: UUID | str,
        *,
        event_id: UUID | str,
        prior_status: str | None,
        current_status: str,
        expected_revision: int,
        reason: str,
        producer: str,
        occurred_at: datetime | Instant,
        replacement: UUID | str | None = None,
    ) -> Commit:
        """Apply one event at one revision. A retry with the same arguments gets the first answer."""
        event = Transition(
            event_id=as_id(event_id),
            experience_id=as_id(id),
            # The request is validated later, and any other text is refused there.
            prior_status=cast(Status | None, prior_status),
            current_status=cast(Status, current_status),
            reason=reason,
            producer=producer,
            occurred_at=as_instant(occurred_at),
            expected_revision=expected_revision,
            replacement_id=None if replacement is None else as_id(replacement),
        )
        with observe(_COMMIT, experience_id=event.experience_id, event_id=event.event_id):
            return self._reported(event.experience_id, await self._commit(event))

    async def history(self, id: UUID | str, *, limit: int = 100, after: int | None = None) -> HistoryPage:
        """Read the events that took a record past the revision `after`."""
        key = as_id(id)
        if errors := (*lifecycle.empty_ids(ExperienceId=key), *lifecycle.paging_problems(limit, after)):
            return HistoryPage(HistoryOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return HistoryPage(HistoryOutcome.DENIED)
        return lifecycle.history_page(*await self._ledger.history(self._access, key, after or 0, limit))

    async def check_supersession(self, id: UUID | str, replacement: UUID | str) -> Supersession:
        """Look for a missing record or a cycle, and write nothing. `supersede` checks again."""
        key, other = as_id(id), as_id(replacement)
        if errors := lifecycle.empty_ids(ExperienceId=key, ReplacementExperienceId=other):
            return Supersession(SupersessionOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return Supersession(SupersessionOutcome.DENIED)
        return lifecycle.supersession(await self._ledger.facts(self._access, key, other))

    async def _change(self, id: UUID | str, to: Status, reason: str, other: UUID | None = None) -> Commit:
        key = as_id(id)
        with observe(_COMMIT, experience_id=key):
            return self._reported(key, await self._move(key, to, reason, other))

    async def _move(self, id: UUID, to: Status, reason: str, replacement: UUID | None = None) -> Commit:
        # Each move asked for here is open to a validated record, so only the request itself is screened.
        event = self._event(id, Standing(Status.VALIDATED, 0), to, reason, replacement)
        if refusal := lifecycle.screen(event, self._access.permitted):
            return refusal
        while True:  # Read and try again whenever another writer has changed the record first.
            record = (await self._ledger.facts(self._access, id, None)).record
            if record is None or record.status == ERASED:
                return Commit(CommitOutcome.DELETED if record else CommitOutcome.NOT_FOUND)
            result = await self._commit(self._event(id, record, to, reason, replacement))
            if result.outcome is CommitOutcome.TRANSITION_NOT_ALLOWED:
                return replace(result, revision=record.revision, current_status=record.status)
            if result.outcome not in _OVERTAKEN:
                return result

    async def _revoke_kin(self, id: UUID, reason: str, all_requests: bool) -> tuple[int, int]:
        noted = (await self._runtime.store.get(self._access, [id])).get(id)
        if noted is None:
            return 0, 0
        payload = noted.record.payload
        # A run that did not verify taught nothing, so the lessons that share its steps are not its copies.
        asked = _terms(payload.task_summary) if payload.outcome.status is Verification.VERIFIED else None
        taken = left = 0
        async for batch in self._kin(noted):
            chosen = [kin for kin in batch if all_requests or _terms(kin.request) == asked]
            left += len(batch) - len(chosen)
            events = [self._event(kin.id, kin.standing, Status.REVOKED, reason) for kin in chosen]
            facts = ({"experience_id": each.experience_id, "event_id": each.event_id} for each in events)
            with observe_each(_COMMIT, facts) as operations:
                for kin, result, operation in zip(chosen, await self._write(events), operations, strict=True):
                    with operation.resumed():
                        if result.outcome in _OVERTAKEN:
                            result = await self._move(kin.id, Status.REVOKED, reason)
                        taken += self._reported(kin.id, result).outcome is CommitOutcome.COMMITTED
        return taken, left

    async def _kin(self, noted: Noted) -> AsyncIterator[list[Kin]]:
        after = UUID(int=0)
        while batch := await self._ledger.kin(self._access, noted.record.id, after, _BATCH):
            after = batch[-1].id
            if not batch[0].certain:
                whole = await self._runtime.store.get(self._access, [kin.id for kin in batch])
                lesson = _entry(self._runtime, noted).lesson
                same = {id for id, each in whole.items() if _entry(self._runtime, each).lesson == lesson}
                batch = [kin for kin in batch if kin.id in same]
            yield batch

    async def _commit(self, event: Transition) -> Commit:
        current(_COMMIT).note(event_id=event.event_id)
        return lifecycle.screen(event, self._access.permitted) or (await self._write([event]))[0]

    async def _write(self, events: Sequence[Transition]) -> list[Commit]:
        return await self._ledger.commit(self._access, events, rules_of(self._runtime)) if events else []

    def _event(
        self, id: UUID, record: Standing, to: Status, reason: str, replacement: UUID | None = None
    ) -> Transition:
        return Transition(
            event_id=new_id(),
            experience_id=id,
            prior_status=cast(Status, record.status),
            current_status=to,
            reason=reason,
            producer=PRODUCER,
            occurred_at=self._runtime.now().truncated(),
            expected_revision=record.revision,
            replacement_id=replacement,
        )

    def _reported(self, id: UUID, result: Commit) -> Commit:
        reason = result.reason or lifecycle.described(result.errors)
        self._runtime.report(
            Event(operation=_COMMIT, outcome=result.outcome, reason=reason, experience_ids=(id,))
        )
        return result


def rules_of(runtime: Runtime) -> Rules:
    return Rules(
        decide=lifecycle.decide, entry=lambda noted: _entry(runtime, noted), now=runtime.now().truncated()
    )


def _entry(runtime: Runtime, noted: Noted) -> Entry:
    settings = runtime.settings
    return entry_for(noted.record, noted.note, (), settings.block, settings.selection.fold)


def _terms(request: str | None) -> frozenset[str]:
    return frozenset(reading(request or "").terms)
