"""Reading what the holdout shows."""

import asyncio
from datetime import timedelta

from msgspec.structs import replace

from agentexperience.core.benefit.assign import require_provider_key
from agentexperience.core.benefit.contract import ContractEstimate, Fold
from agentexperience.core.benefit.estimate import estimate
from agentexperience.core.benefit.results import Estimate
from agentexperience.core.errors import UsageError
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.trials import AssignmentRow

_PAGE = 1_000
_SLICE = 100


async def read_estimate(
    runtime: Runtime, access: Access, *, provider: str | None = None, by_model: bool = False
) -> Estimate:
    settings = runtime.settings
    if provider is not None:
        require_provider_key(provider)
    if not access.permitted:
        return Estimate(outcome="Denied", tracked=False)
    now = runtime.now().truncated()
    tallies = await runtime.store.trials.tallies(
        access,
        now=now,
        since=_since(now, settings.benefit.window),
        by_model=by_model,
        provider=provider,
    )
    if tallies is None:
        return Estimate(tracked=False)
    return await asyncio.to_thread(estimate, tallies, settings.holdout.rate)


async def read_contract_estimate(
    runtime: Runtime,
    access: Access,
    *,
    provider: str | None = None,
    by_model: bool = False,
    minimum_runs_per_arm: int | None = None,
    window: timedelta | None = None,
) -> ContractEstimate:
    if provider is not None:
        require_provider_key(provider)
    if window is not None and window <= timedelta(0):
        raise UsageError("window must be positive")
    if minimum_runs_per_arm is None:
        minimum_runs_per_arm = runtime.settings.benefit.minimum_runs_per_arm
    fold = Fold(minimum_runs_per_arm, by_model)
    untracked = ContractEstimate(minimum_runs_per_arm=minimum_runs_per_arm, tracked=False)
    if not access.permitted:
        return replace(untracked, outcome="Denied")
    since = _since(runtime.now().truncated(), window)
    after: AssignmentRow | None = None
    while True:
        rows = await runtime.store.trials.rows(
            access, after=after, limit=_PAGE, since=since, provider=provider
        )
        if rows is None:
            return untracked
        for start in range(0, len(rows), _SLICE):
            fold.add(rows[start : start + _SLICE])
            await asyncio.sleep(0)  # Invocations share this event loop.
        if len(rows) < _PAGE or rows[-1] == after:
            break
        after = rows[-1]
    result = await asyncio.to_thread(fold.result)
    return result if provider is None else replace(result, lessons=())


def _since(now: Instant, window: timedelta | None) -> Instant | None:
    """A window that reaches back past 1970 leaves out no run."""
    return None if window is None or Duration.of(window) > now else Instant(now - Duration.of(window))
