"""The verdicts that a process holds, and when they are due for a refresh."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field

from agentexperience.core.benefit.policy import BenefitPolicy
from agentexperience.core.benefit.results import Recent
from agentexperience.core.benefit.view import View
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.record.time import Duration, Instant

type Key = tuple[Scope, Authorization]

_MOST_KEYS = 10_000
_FEWEST_NEW_RUNS = 10
_GROWTH = 0.1


@dataclass(slots=True)
class Cached:
    view: View = field(default_factory=View)
    refreshed_at: Instant | None = None
    new_runs: int = 0
    """Those that took part in this process since the last refresh began."""
    loaded: bool = False
    """Whether the view that the store keeps has been read, or is no longer needed."""
    loading: asyncio.Task[None] | None = None
    refreshing: asyncio.Task[None] | None = None
    recent: Recent | None = None
    summing: asyncio.Task[Recent | Exception] | None = None

    @property
    def idle(self) -> bool:
        return all(task is None or task.done() for task in (self.loading, self.refreshing))

    def due(self, now: Instant, policy: BenefitPolicy) -> bool:
        """Each refresh by count waits for a tenth more runs, so that all of them cost about eleven."""
        return self.idle and (
            self.refreshed_at is None
            or now - self.refreshed_at >= Duration.of(policy.refresh_interval)
            or self.new_runs >= max(_FEWEST_NEW_RUNS, self.view.runs * _GROWTH)
        )


class ViewCache:
    """Entries in the order of their last refresh."""

    def __init__(self, capacity: int = _MOST_KEYS) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[Key, Cached] = OrderedDict()

    def entry(self, key: Key) -> Cached:
        if (entry := self._entries.get(key)) is None:
            if len(self._entries) >= self._capacity:
                oldest = next((name for name, each in self._entries.items() if each.idle), None)
                del self._entries[oldest or next(iter(self._entries))]
            entry = self._entries[key] = Cached()
        return entry

    def refreshed(self, key: Key, at: Instant) -> None:
        self.entry(key).refreshed_at = at
        self._entries.move_to_end(key)

    def expire(self, scopes: Collection[Scope]) -> None:
        """Make these scopes' verdicts due for a refresh."""
        for (scope, _), entry in self._entries.items():
            if scope in scopes:
                entry.refreshed_at = entry.recent = entry.summing = None

    def refreshes(self) -> list[asyncio.Task[None]]:
        """Return those that are under way."""
        return [task for each in self._entries.values() if (task := each.refreshing) and not task.done()]
