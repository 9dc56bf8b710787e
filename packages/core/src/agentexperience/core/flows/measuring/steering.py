"""Keeping a scope's verdicts at hand, so that no invocation waits for an estimate."""

import asyncio

import msgspec

from agentexperience.core.benefit.cache import Cached
from agentexperience.core.benefit.contract import ContractEstimate
from agentexperience.core.benefit.results import Estimate
from agentexperience.core.benefit.view import View, contract_view_of, view_of
from agentexperience.core.events import Event
from agentexperience.core.flows.measuring.estimates import read_contract_estimate, read_estimate
from agentexperience.core.flows.runtime import Runtime, cause
from agentexperience.core.observer import observe
from agentexperience.core.ports import Access
from agentexperience.core.recall.steering import Steering
from agentexperience.core.record.time import Instant

_CHEAP_RUNS = 10_000
"""An estimate over fewer is made again by each new process, however fresh the stored one is."""
_GRACE = 1.0


class _Kept(msgspec.Struct, frozen=True):
    """A view as the store keeps it, for the next process."""

    basis: str
    ticks: int
    view: View


def acting(runtime: Runtime) -> bool:
    enabled = runtime.settings.benefit.enabled
    return runtime.settings.holdout.rate > 0 if enabled is None else enabled


async def steering(runtime: Runtime, access: Access, model: str | None, seconds: float) -> Steering | None:
    """Return the verdicts in hand, and start a refresh if one is due.

    Only a scope's first look-up waits, for at most `seconds`, to read the verdicts that the store keeps.
    """
    if not acting(runtime):
        return None
    entry = _entry(runtime, access)
    if not entry.loaded:
        if entry.loading is None or entry.loading.done():
            entry.loading = runtime.tasks.spawn(_load(runtime, access, entry))
        if entry.loading.get_loop() is asyncio.get_running_loop():
            await asyncio.wait((entry.loading,), timeout=seconds)
    if entry.due(runtime.now(), runtime.settings.benefit):
        entry.new_runs = 0
        entry.refreshing = runtime.tasks.spawn(_refresh(runtime, access))
    return entry.view.of(model) or None


def defer_refresh(runtime: Runtime, access: Access) -> None:
    runtime.views.refreshed((access.scope, access.authorization), runtime.now())


def count_run(runtime: Runtime, access: Access) -> None:
    """Note that one more run took part, which brings the next refresh nearer."""
    if acting(runtime):
        _entry(runtime, access).new_runs += 1


async def acted_on(runtime: Runtime, access: Access) -> Estimate | ContractEstimate:
    """Read the estimate that the policy goes by."""
    policy = runtime.settings.benefit
    if policy.estimate == "contract":
        return await read_contract_estimate(runtime, access, by_model=policy.per_model, window=policy.window)
    return await read_estimate(runtime, access, by_model=policy.per_model)


async def learn_from(runtime: Runtime, access: Access, estimate: Estimate, by_model: bool) -> None:
    """Refresh the verdicts with an estimate that the host asked for, or another if that one will not do."""
    policy = runtime.settings.benefit
    if acting(runtime) and access.permitted:
        serves = policy.estimate == "sequence" and (by_model or not policy.per_model)
        await _refresh(runtime, access, estimate if serves else None)


async def stop_refreshing(runtime: Runtime) -> None:
    """Give each refresh a moment to end, so that a short script leaves its verdicts, and cancel the rest."""
    loop = asyncio.get_running_loop()
    if running := [task for task in runtime.views.refreshes() if task.get_loop() is loop]:
        for task in (await asyncio.wait(running, timeout=_GRACE))[1]:
            task.cancel()


def _entry(runtime: Runtime, access: Access) -> Cached:
    return runtime.views.entry((access.scope, access.authorization))


def _basis(runtime: Runtime) -> str:
    """Name the settings that decide a view. One that was made under others is not used."""
    policy = runtime.settings.benefit
    return (
        f"{policy.estimate} {policy.when_scope_hurts} {policy.prefer_helpful} {policy.per_model}"
        f" {policy.window} {policy.minimum_runs_per_arm}"
    )


async def _load(runtime: Runtime, access: Access, entry: Cached) -> None:
    try:
        read = runtime.store.trials.read_view(access)
        text = await runtime.tasks.within(runtime.settings.timeouts.background, read)
        kept = None if text is None else msgspec.json.decode(text, type=_Kept)
        if kept is not None and kept.basis == _basis(runtime) and not entry.loaded:
            entry.view = kept.view
            if entry.refreshed_at is None and kept.view.runs >= _CHEAP_RUNS:
                entry.refreshed_at = min(Instant(kept.ticks), runtime.now())
    except Exception as error:
        with observe("benefit_refresh") as operation:
            operation.survived(error)
            _report(runtime, "NotRefreshed", f"the stored verdicts could not be read: {cause(error)}")
    entry.loaded = True


async def _refresh(runtime: Runtime, access: Access, estimate: Estimate | None = None) -> None:
    """Replace the verdicts. A fault keeps the old ones, and is reported."""
    with observe("benefit_refresh") as operation:
        outcome, reason = "Refreshed", None
        try:
            seconds = runtime.settings.benefit.refresh_timeout.total_seconds()
            await runtime.tasks.within(seconds, _replace(runtime, access, estimate))
        except Exception as error:
            operation.survived(error)
            outcome, reason = (
                "OutcomeUnknown" if isinstance(error, TimeoutError) else "NotRefreshed",
                cause(error),
            )
        runtime.views.refreshed((access.scope, access.authorization), runtime.now())
        _report(runtime, outcome, reason)


async def _replace(runtime: Runtime, access: Access, given: Estimate | None) -> None:
    policy, entry = runtime.settings.benefit, _entry(runtime, access)
    before = entry.view
    estimate = given or await acted_on(runtime, access)
    view = view_of(estimate, policy) if isinstance(estimate, Estimate) else contract_view_of(estimate, policy)
    if entry.view is not before and entry.view.runs > view.runs:
        return  # A later estimate has overtaken this one.
    entry.view, entry.loaded = view, True
    # A process with no holdout, such as an operator's command, may not have the workers' settings.
    if runtime.settings.holdout.rate and estimate.tracked and (view.runs or before.runs):
        kept = _Kept(_basis(runtime), int(runtime.now()), view)
        await runtime.store.trials.write_view(access, msgspec.json.encode(kept).decode())


def _report(runtime: Runtime, outcome: str, reason: str | None) -> None:
    runtime.report(
        Event(operation="benefit_refresh", outcome=outcome, failed=reason is not None, reason=reason)
    )
