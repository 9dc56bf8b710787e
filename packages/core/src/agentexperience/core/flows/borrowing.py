"""Reading through grants. Everything else reads with `store.get`, which no grant widens."""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from uuid import UUID

from agentexperience.core.callbacks import signature_of
from agentexperience.core.events import Event
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.identity import Scope
from agentexperience.core.ports import Access
from agentexperience.core.record.grants import Permit
from agentexperience.core.record.index import Noted


async def read(
    runtime: Runtime, access: Access, ids: Sequence[UUID], *, borrowed: bool = True
) -> dict[UUID, Noted]:
    """Read the scope's records whole, and those lent to it unless none of `ids` is `borrowed`."""
    if not ids:
        return {}
    store = runtime.store
    found = await (store.reach if borrowed else store.get)(access, ids)
    report_lost_grants(runtime)
    return {id: noted for id, noted in found.items() if _admitted(noted, access.scope)}


def report_lost_grants(runtime: Runtime) -> None:
    if runtime.store.exact_scope_only and not runtime.told_of_lost_grants:
        runtime.told_of_lost_grants = True
        reason = "the grants table is missing or this role may not read it, so nothing is borrowed"
        runtime.report(Event(operation="grant.read", outcome="ExactScopeOnly", failed=True, reason=reason))


def with_permit(policy: Callable[..., Any], permit: Permit | None) -> Callable[..., Any]:
    """Give a risk policy the permit, if it has a parameter of that name."""
    try:
        asks = "permit" in signature_of(policy).parameters
    except ValueError:  # A built-in has no signature.
        asks = False
    return functools.partial(policy, permit=permit) if asks else policy


def _admitted(noted: Noted, scope: Scope) -> bool:
    """Refuse another scope's record that a store returned without a permit, or from another project."""
    owner = noted.record.scope
    return owner == scope or (noted.permit is not None and owner.fields[:3] == scope.fields[:3])
