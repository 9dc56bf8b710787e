"""Help at the moment of failure."""

from agentexperience.core.flows.journal import Journal
from agentexperience.core.flows.retrieve import Request
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access


async def hint(runtime: Runtime, access: Access, journal: Journal, request: Request | None) -> str:
    return ""
