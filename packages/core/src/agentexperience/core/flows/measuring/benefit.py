"""What the holdout shows, as a host asks for it."""

import os
from datetime import timedelta

from agentexperience.core.benefit.contract import ContractEstimate
from agentexperience.core.benefit.export import Export, MeasuredPage, Sink
from agentexperience.core.benefit.results import Estimate, Recent
from agentexperience.core.block.listing import LessonPage
from agentexperience.core.flows.measuring.estimates import read_contract_estimate, read_estimate
from agentexperience.core.flows.measuring.export import export, measured
from agentexperience.core.flows.measuring.recent import recent
from agentexperience.core.flows.measuring.steering import defer_refresh, learn_from
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access


class Benefit:
    """Whether a scope's lessons help. An outage is raised."""

    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime, self._access = runtime, access

    async def estimate(self, *, provider: str | None = None, by_model: bool = False) -> Estimate:
        """Compare the arms of the scope and of each lesson, or of the context provider with that key.

        The verdicts hold however often they are read. On a database without our own schema `tracked`
        is False, and only `contract_estimate` has figures.
        """
        estimate = await read_estimate(self._runtime, self._access, provider=provider, by_model=by_model)
        if provider is None:
            await learn_from(self._runtime, self._access, estimate, by_model)
        return estimate

    def defer_refresh(self) -> None:
        """Count the verdicts as fresh, so that a process which recalls once starts no sum of the holdout.

        Recalls still go by the verdicts that the database keeps.
        """
        defer_refresh(self._runtime, self._access)

    async def recent(self, *, max_age: timedelta = timedelta(minutes=1), lessons: int = 50) -> Recent:
        """Return an estimate with its age, for a page. A large holdout is summed once in `max_age`.

        If a new sum takes over a second, the last one is returned while it goes on.
        """
        return await recent(self._runtime, self._access, max_age, lessons)

    async def contract_estimate(
        self,
        *,
        provider: str | None = None,
        by_model: bool = False,
        minimum_runs_per_arm: int | None = None,
        window: timedelta | None = None,
    ) -> ContractEstimate:
        """Return the figures that the other libraries give, which hold for one look at one comparison."""
        return await read_contract_estimate(
            self._runtime,
            self._access,
            provider=provider,
            by_model=by_model,
            minimum_runs_per_arm=minimum_runs_per_arm,
            window=window,
        )

    async def measured(self, page: LessonPage) -> MeasuredPage:
        """Give each lesson of a listing its `measured_benefit`, or None if no run has measured it."""
        return await measured(self._runtime, self._access, page)

    async def export(self, to: str | os.PathLike[str] | Sink) -> Export:
        """Replace a Markdown file with the lessons measured as helping, or hand them to a function."""
        return await export(self._runtime, self._access, to)
