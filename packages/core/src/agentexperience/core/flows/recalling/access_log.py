"""Logging the records that grants delivered."""

import asyncio
import time
from collections.abc import Iterable

from agentexperience.core.callbacks import call
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime, cause, logger
from agentexperience.core.ports import Access
from agentexperience.core.record.grants import GrantAccess
from agentexperience.core.record.ids import new_id
from agentexperience.core.record.index import Noted
from agentexperience.core.text import is_blank, storable


async def log_access(
    runtime: Runtime,
    access: Access,
    delivered: Iterable[Noted],
    correlation_id: str | None = None,
    deadline: float | None = None,
) -> bool:
    """Log the borrowed records of one read, and say whether they may be handed on.

    Call it after the read and before its result is used. A read that borrowed nothing costs nothing.
    `deadline` is when the read will be given up, by `time.monotonic`.
    """
    settings = runtime.settings
    if settings.grants.access_log == "off":
        return True
    rows = tuple(
        GrantAccess(
            id=new_id(),
            grant_id=noted.permit.grant_id,
            experience_id=noted.record.id,
            revision=noted.record.revision,
            disclosure=noted.permit.disclosure,
            owner=noted.record.scope,
            recipient=access.scope,
            principal=access.authorization.principal,
            correlation_id=storable(correlation_id)
            if correlation_id and not is_blank(correlation_id)
            else None,
            occurred_at=runtime.now().truncated(),
        )
        for noted in delivered
        if noted.permit is not None
    )
    if not rows:
        return True
    try:
        if access.actor is None:
            raise UsageError("the access log needs a principal that is not blank")
        # A log that hangs must leave the read the time to answer.
        left = settings.timeouts.recall if deadline is None else deadline - time.monotonic()
        await runtime.tasks.within(left / 2, runtime.store.grants.log(access, rows))
    except asyncio.CancelledError as error:
        _lost(runtime, rows, error)
        raise
    except Exception as error:
        _lost(runtime, rows, error)
        return settings.grants.access_log != "required"
    return True


def _lost(runtime: Runtime, rows: tuple[GrantAccess, ...], error: BaseException) -> None:
    runtime.report(
        Event(
            operation="grant.access",
            outcome="Failed",
            failed=True,
            reason=cause(error),
            experience_ids=tuple(row.experience_id for row in rows),
            correlation_id=rows[0].correlation_id,
        )
    )
    runtime.tasks.spawn(_hand_over(runtime, rows))


async def _hand_over(runtime: Runtime, rows: tuple[GrantAccess, ...]) -> None:
    on_lost = runtime.settings.grants.on_lost
    assert on_lost is not None  # `GrantPolicy` requires it with an access log.
    try:
        await runtime.tasks.within(runtime.settings.timeouts.background, call(on_lost, rows))
    except Exception as error:
        logger.warning("on_lost raised %s", type(error).__name__)
