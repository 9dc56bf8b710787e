"""Sharing a scope's records with other scopes, and seeing what came of it."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Literal
from uuid import UUID

from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.governance import grants
from agentexperience.core.governance.grants import Administration, Terms
from agentexperience.core.governance.lifecycle import (
    MOST_ROWS,
    described,
    empty_ids,
    limit_problems,
    reason_problems,
)
from agentexperience.core.identity import Scope
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.record.erasure import scope_match
from agentexperience.core.record.grant_results import (
    DecideGrant,
    GrantFacts,
    GrantOutcome,
    GrantPage,
    GrantPurge,
    GrantQuery,
    GrantResult,
)
from agentexperience.core.record.grants import Disclosure, Grant, GrantAccess, GrantEvent
from agentexperience.core.record.ids import as_id, new_id
from agentexperience.core.record.ledger import ERASED, Problem
from agentexperience.core.record.time import Instant, as_instant

type _Decide = Callable[[GrantEvent, GrantFacts], tuple[GrantResult, GrantEvent | None]]


class Grants:
    """The grants on this scope's records. A refusal is an outcome; an outage or a wrong type raises."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access
        self._store = runtime.store.grants

    async def issue(
        self,
        id: UUID | str,
        *,
        to: Scope,
        reason: str,
        expires: timedelta | datetime | Instant,
        admin: Administration | None,
        disclosure: str = Disclosure.LESSON_ONLY,
        arguments: Mapping[str, Collection[str]] | None = None,
        excerpts: Collection[str] = (),
        grant_id: UUID | str | None = None,
    ) -> GrantResult:
        """Let exactly the scope `to` read the record `id`.

        `arguments` names, by tool, those whose values the highest level shows. `excerpts` names the tools
        whose recipe excerpts may be shown.
        """
        if not isinstance(to, Scope):
            raise UsageError("to must be a Scope(tenant, application, project, ...)")
        terms = Terms(
            id=new_id() if grant_id is None else as_id(grant_id),
            experience_id=as_id(id),
            owner=self._access.scope,
            recipient=to,
            expires=expires if isinstance(expires, timedelta) else as_instant(expires),
            disclosure=disclosure,
            arguments=arguments,
            excerpts=excerpts,
        )
        policy = self._runtime.settings.grants
        problems = tuple(grants.problems(terms, policy, self._runtime.now()))
        decide = partial(grants.issue, terms, policy)
        return await self._change("Issued", terms.id, terms.experience_id, reason, admin, problems, decide)

    async def revoke(self, grant_id: UUID | str, *, reason: str, admin: Administration | None) -> GrantResult:
        """End a grant for good. An expired one must be revoked too before it can be issued again."""
        key = as_id(grant_id)
        return await self._change("Revoked", key, None, reason, admin, empty_ids(GrantId=key), grants.revoke)

    async def history(self, grant_id: UUID | str) -> GrantResult:
        """Read a grant with its events."""
        key = as_id(grant_id)
        if errors := empty_ids(GrantId=key):
            return GrantResult(GrantOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return GrantResult(GrantOutcome.DENIED)
        grant, events = await self._store.read(self._access, key)
        return (
            GrantResult(GrantOutcome.FOUND, grant, events) if grant else GrantResult(GrantOutcome.NOT_FOUND)
        )

    async def list(
        self, id: UUID | str | None = None, *, limit: int = 100, after: str | None = None
    ) -> GrantPage[Grant]:
        """List the grants on the record `id`, or on any, oldest first: revoked and expired ones too."""
        page = await self._page(self._store.grants, lambda grant: grant.issued_at, id, limit, after)
        if id is not None and page.outcome is GrantOutcome.FOUND and not page.items:
            record = (await self._runtime.store.ledger.facts(self._access, as_id(id), None)).record
            if record is None or record.status == ERASED:
                return GrantPage(GrantOutcome.NOT_FOUND)
        return page

    async def access_log(
        self, id: UUID | str | None = None, *, limit: int = 100, after: str | None = None
    ) -> GrantPage[GrantAccess]:
        """List each logged delivery of the record `id`, or of any, oldest first. Erasure leaves these."""
        return await self._page(self._store.accesses, lambda row: row.occurred_at, id, limit, after)

    async def purge(
        self, *, admin: Administration | None, limit: int = MOST_ROWS, dry_run: bool = False
    ) -> GrantPurge:
        """Remove a batch of expired grants, with their events. One that is only revoked stays."""
        now = self._runtime.now().truncated()
        with observe("grant.purge", skip=dry_run) as operation:
            if refusal := self._screen(tuple(limit_problems(limit)), admin):
                result = GrantPurge(refusal[0], errors=refusal[1])
            elif dry_run:
                return GrantPurge(GrantOutcome.FOUND, await self._store.expired(self._access, now))
            else:
                result = GrantPurge(GrantOutcome.DELETED, *await self._store.purge(self._access, now, limit))
            self._report("grant.purge", result)
            operation.note(erased_count=result.count)
        return result

    async def purge_access_log(
        self,
        *,
        before: datetime | Instant,
        admin: Administration | None,
        subtree: bool = False,
        limit: int = MOST_ROWS,
        dry_run: bool = False,
    ) -> GrantPurge:
        """Remove a batch of the rows recorded before a moment that lies at least 30 days back."""
        store, access, cutoff = self._store, self._access, as_instant(before).truncated()
        with observe("grant.access.purge", skip=dry_run, scope_match=scope_match(subtree)) as operation:
            if refusal := self._screen(tuple(limit_problems(limit)), admin):
                result = GrantPurge(refusal[0], errors=refusal[1])
            elif errors := tuple(grants.cutoff_problems(cutoff, await store.now(access))):
                result = GrantPurge(GrantOutcome.INVALID, errors=errors)
            elif dry_run:
                return GrantPurge(GrantOutcome.FOUND, await store.old_accesses(access, cutoff, subtree))
            else:
                result = GrantPurge(
                    GrantOutcome.DELETED, *await store.purge_accesses(access, cutoff, subtree, limit)
                )
            self._report("grant.access.purge", result)
            operation.note(erased_count=result.count)
        return result

    def _screen(
        self, problems: tuple[Problem, ...], admin: Administration | None
    ) -> tuple[GrantOutcome, tuple[Problem, ...]] | None:
        if admin is not None and not isinstance(admin, Administration):
            raise UsageError("admin must be an Administration(principal, authorized_at)")
        return grants.screen(problems, admin, self._access.permitted)

    async def _change(
        self,
        action: Literal["Issued", "Revoked"],
        grant_id: UUID,
        record_id: UUID | None,
        reason: str,
        admin: Administration | None,
        problems: tuple[Problem, ...],
        decide: _Decide,
    ) -> GrantResult:
        if refusal := self._screen((*problems, *reason_problems(reason)), admin):
            result = GrantResult(refusal[0], errors=refusal[1])
        else:
            assert admin is not None and admin.authorized_at is not None  # `_screen` refused a missing one.
            event = GrantEvent(
                id=new_id(),
                action=action,
                reason=reason,
                administrator=admin.principal,
                authorized_at=as_instant(admin.authorized_at).truncated(),
                occurred_at=self._runtime.now(),
            )
            decided: DecideGrant = partial(decide, event)
            result = await self._store.change(self._access, grant_id, record_id, decided)
        ids = (result.grant.experience_id,) if result.grant else ()
        self._report("grant.issue" if action == "Issued" else "grant.revoke", result, ids)
        return result

    async def _page[Row: (Grant, GrantAccess)](
        self,
        read: Callable[[Access, GrantQuery], Awaitable[Sequence[Row]]],
        when: Callable[[Row], Instant],
        id: UUID | str | None,
        limit: int,
        after: str | None,
    ) -> GrantPage[Row]:
        key: UUID | None = None if id is None else as_id(id)
        start = _position(after)
        if errors := (*limit_problems(limit), *(empty_ids(ExperienceId=key) if key else ())):
            return GrantPage(GrantOutcome.INVALID, errors=errors)
        if not self._access.permitted:
            return GrantPage(GrantOutcome.DENIED)
        rows = await read(self._access, GrantQuery(key, start, limit + 1))
        last = rows[limit - 1] if len(rows) > limit else None
        return GrantPage(GrantOutcome.FOUND, tuple(rows[:limit]), f"{when(last)}/{last.id}" if last else None)

    def _report(self, operation: str, result: GrantResult | GrantPurge, ids: tuple[UUID, ...] = ()) -> None:
        reason = described(result.errors)
        self._runtime.report(
            Event(operation=operation, outcome=result.outcome, reason=reason, experience_ids=ids)
        )


def _position(after: str | None) -> tuple[Instant, UUID]:
    if after is None:
        return grants.FIRST, UUID(int=0)
    moment, _, id = str(after).partition("/")
    try:
        return Instant.parse(moment), UUID(id)
    except ValueError:
        raise UsageError("after must be the `next` of an earlier page") from None
