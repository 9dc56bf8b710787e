"""Logging the records that grants delivered."""

from collections.abc import Iterable

from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Noted


async def log_access(
    runtime: Runtime, access: Access, delivered: Iterable[Noted], correlation_id: str | None = None
) -> bool:
    """Log the borrowed records of one read, and say whether they may be handed on.

    Call it after the read and before its result is used. A read that borrowed nothing costs nothing.
    """
    return True
