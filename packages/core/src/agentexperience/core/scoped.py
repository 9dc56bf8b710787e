"""Memory as one identity sees it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING
from uuid import UUID

from agentexperience.core.block import listing
from agentexperience.core.block.frame import without_blocks
from agentexperience.core.block.listing import LessonPage, ListOutcome
from agentexperience.core.block.note import note_of
from agentexperience.core.block.recurring import FailurePage
from agentexperience.core.block.timeline import timeline
from agentexperience.core.capture.environment import attributes
from agentexperience.core.capture.prepare import Recorder, prepare_request
from agentexperience.core.errors import UsageError
from agentexperience.core.events import Event
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.governing import recurring
from agentexperience.core.flows.governing.confidence import Confidence
from agentexperience.core.flows.governing.description import MOST_SHOWN, Description
from agentexperience.core.flows.governing.lifecycle import Lifecycle
from agentexperience.core.flows.recalling.access_log import log_access
from agentexperience.core.flows.recalling.explanation import Explanation, explained
from agentexperience.core.flows.recalling.request import Recalled, RecallOutcome, Request
from agentexperience.core.flows.recalling.retrieve import retrieve
from agentexperience.core.flows.running.conclusion import Conclusion
from agentexperience.core.flows.running.journal import Journal
from agentexperience.core.flows.running.keyed import Keyed, OpenRun, require_key
from agentexperience.core.flows.running.reuse import credit_soon
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.signing import vetted
from agentexperience.core.flows.storing.finalize import Finalization, finalize_stored, observed
from agentexperience.core.flows.storing.index import Index
from agentexperience.core.identity import Identity, require_name
from agentexperience.core.ports import Access
from agentexperience.core.recall import finding
from agentexperience.core.record.ids import as_id, new_id
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.record.values import MODEL_KEY, Record, Status
from agentexperience.core.run import Run
from agentexperience.core.settings import Settings
from agentexperience.core.text import storable
from agentexperience.core.verify.verifiers import AnyVerifier, splitting, strict_tools

if TYPE_CHECKING:  # Imported on first use: an agent's own calls need none of these.
    from agentexperience.core.flows.governing.feedback import Feedback
    from agentexperience.core.flows.governing.grants import Grants
    from agentexperience.core.flows.governing.retention import Retention
    from agentexperience.core.flows.measuring.benefit import Benefit

_MOST_LESSONS = 50


class ScopedMemory:
    """Everything that one identity can do, all of it within that identity's scope."""

    def __init__(self, runtime: Runtime, identity: Identity) -> None:
        self.identity = identity
        self._runtime = runtime
        self._access = Access(identity.authority, identity.scope)

    @property
    def settings(self) -> Settings:
        return self._runtime.settings

    @property
    def benefit(self) -> Benefit:
        from agentexperience.core.flows.measuring.benefit import Benefit

        return Benefit(self._runtime, self._access)

    @property
    def feedback(self) -> Feedback:
        from agentexperience.core.flows.governing.feedback import Feedback

        return Feedback(self._runtime, self._access)

    @property
    def grants(self) -> Grants:
        from agentexperience.core.flows.governing.grants import Grants

        return Grants(self._runtime, self._access)

    @property
    def index(self) -> Index:
        return Index(self._runtime, self._access)

    @property
    def retention(self) -> Retention:
        from agentexperience.core.flows.governing.retention import Retention

        return Retention(self._runtime, self._access)

    @property
    def lifecycle(self) -> Lifecycle:
        return Lifecycle(self._runtime, self._access)

    @property
    def confidence(self) -> Confidence:
        return Confidence(self._runtime, self._access)

    def run(
        self,
        task_id: str,
        *,
        task: str | None = None,
        key: str | None = None,
        verify: AnyVerifier | None = None,
        recall: bool = True,
        tools: Iterable[ToolSpec] = (),
        tools_complete: bool = False,
        metadata: Mapping[str, str] | None = None,
        require: Mapping[str, str] | None = None,
        prefer: Mapping[str, str] | None = None,
        run_id: UUID | None = None,
        correlation_id: str | None = None,
        source: str = "agentexperience.core",
    ) -> Run:
        """Make a run of the kind of task `task_id`, for the request `task`.

        Invocations with one `key` are one run, which a passing verdict or `settle` ends.
        `metadata` is stored as the run's environment attributes. A lesson must have the attributes
        in `require`, and ranks higher for those in `prefer`. With `tools_complete`, `tools` are all that
        the agent has, and a lesson that needs another one is left out.
        """
        require_name("the task ID", task_id)
        if key is not None:
            require_key(key)
        runtime = self._runtime
        if verify is not None:
            verify = splitting(verify, frozenset(each.tool for each in runtime.catch_all))
        journal = Journal(
            key=key,
            id=as_id(run_id) if run_id else new_id(),
            task_id=task_id,
            task=None if task is None else without_blocks(_text(task)),
            identity=self.identity,
            recorder=Recorder(
                runtime.settings.prepare,
                classifiers=runtime.classifiers,
                strict_tools=strict_tools(verify),
                catch_all=runtime.catch_all,
            ),
            started_at=runtime.now(),
            source=source,
            correlation_id=correlation_id and storable(correlation_id),
            metadata=runtime.metadata | attributes(metadata),
            tools={tool.name: tool for tool in tools},
            holdout=runtime.settings.holdout.rate,
        )
        request = self._request("", None, require, prefer, correlation_id) if recall else None
        run = Run(runtime, self._access, journal, verify, request)
        if tools_complete:
            run.declare(*journal.tools.values(), complete=True)
        return run

    async def recall(
        self,
        task: str,
        *,
        limit: int | None = None,
        require: Mapping[str, str] | None = None,
        prefer: Mapping[str, str] | None = None,
        correlation_id: str | None = None,
    ) -> Recalled:
        """Find the lessons for a request. Nothing is written, and a fault is an outcome."""
        runtime = self._runtime
        text = prepare_request(without_blocks(_text(task)), runtime.settings.prepare)
        found = await retrieve(
            runtime, self._access, self._request(text, limit, require, prefer, correlation_id)
        )
        runtime.report(
            Event(
                operation="retrieve",
                outcome=found.outcome,
                failed=found.outcome is not RecallOutcome.COMPLETED,
                reason=found.reason,
                experience_ids=tuple(lesson.id for lesson in found.lessons),
                correlation_id=correlation_id,
            )
        )
        return found

    async def explain(self, task: str) -> Explanation:
        """Recall, and say why each lesson was chosen and why each near miss was not."""
        return explained(await self.recall(task), self.settings.selection.min_relevance)

    async def finalize(self, run: Run | UUID | str, *, transaction: object = None) -> Finalization:
        """Retry a run that could not be stored, or learn by its ID whether it was.

        Given an asyncpg connection as `transaction`, end the run and write it in the transaction open there.
        """
        if isinstance(run, Run):
            if transaction is not None:
                access = Access(self._access.authorization, self._access.scope, transaction)
                return (await Conclusion.together(self._runtime, access, [run._conclusion]))[0]
            return await run._conclusion.again()
        id = as_id(run)
        return await observed(self._finalize_stored(id), id)

    async def _finalize_stored(self, run_id: UUID) -> Finalization:
        known = await finalize_stored(self._runtime, self._access, run_id)
        if known.id:
            await credit_soon(self._runtime, self._access, known.id)
        return known

    async def finalize_all(self, runs: Iterable[Run]) -> list[Finalization]:
        """End many runs and store them in one transaction, with no time limit."""
        return await Conclusion.together(self._runtime, self._access, [run._conclusion for run in runs])

    async def settle(self, key: str, *, passed: bool, check: str = "host") -> Finalization:
        """Give a keyed run its verdict, from any process. Failing one that had passed revokes its record."""
        settled = await observed(Keyed(self._runtime, self._access).settle(key, passed, check))
        ids = (settled.id,) if settled.id else ()
        self._runtime.report(
            Event(
                operation="settle",
                outcome=settled.outcome,
                failed=settled.failed,
                reason=settled.reason,
                experience_ids=ids,
            )
        )
        return settled

    async def open_runs(self, *, limit: int = 50, after: str = "", overdue: bool = False) -> list[OpenRun]:
        """List the keyed runs that wait for a verdict, in the order of their keys."""
        return await Keyed(self._runtime, self._access).listed(after, limit, overdue)

    async def sweep(self) -> dict[str, int]:
        """Finalize the keyed runs that are past their deadline, as they stand, and count the outcomes."""
        return dict(await Keyed(self._runtime, self._access).sweep())

    async def get(self, id: UUID | str) -> Record | None:
        """Return a record, or None if it is missing or out of reach."""
        key = as_id(id)
        if not self._access.permitted:
            return None
        noted = (await borrowing.read(self._runtime, self._access, [key])).get(key)
        if noted is None or not await log_access(self._runtime, self._access, [noted]):
            return None
        return vetted(self._runtime, noted).record

    async def lessons(
        self,
        *,
        limit: int = 50,
        statuses: Iterable[str] | None = None,
        task_id: str | None = None,
        include_ineligible: bool = True,
        after: str | None = None,
        search: str | None = None,
    ) -> LessonPage:
        """List the scope's records, newest first, each with the text that an agent would get.

        For the next page, pass this one's `next` as `after`, until it is None. With `search`, a record's
        task ID, request and lesson must between them hold every word.
        """
        runtime = self._runtime
        wanted, start = listing.wanted_statuses(statuses), listing.position(after)
        probe, words = listing.probe(limit, include_ineligible), finding.asked(search)
        if task_id is not None:
            require_name("the task ID", task_id)
        if not self._access.permitted:
            return LessonPage(outcome=ListOutcome.DENIED, generated_at=runtime.now())
        rows, tracked = await runtime.store.page(
            self._access, statuses=wanted, limit=probe, task_id=task_id, after=start, search=words
        )
        return listing.page(
            [vetted(runtime, row) for row in rows],
            scope=self._access.scope,
            limit=limit,
            include_ineligible=include_ineligible,
            tracked=tracked,
            now=runtime.now(),
            block=runtime.settings.block,
            eligibility=runtime.settings.eligibility,
        )

    async def failures(self, *, limit: int = 50, after: str | None = None) -> FailurePage:
        """Count the stored runs' failures by tool and error class, those with no known fix first."""
        return await recurring.failures(self._runtime, self._access, limit, after)

    async def describe(self, id: UUID | str) -> Description | None:
        """Return a record with its lesson, evidence and history, or None if it is missing or out of reach."""
        key, runtime, settings = as_id(id), self._runtime, self.settings
        if not self._access.permitted:
            return None
        rows, tracked = await runtime.store.page(self._access, statuses=tuple(Status), limit=1, only=key)
        if not rows:
            return None
        row = vetted(runtime, rows[0])
        revision = row.record.revision
        history = await self.lifecycle.history(key, limit=MOST_SHOWN, after=max(revision - MOST_SHOWN, 0))
        evidence = (await self.confidence.evidence(key, limit=MOST_SHOWN + 1)).items
        return Description(
            record=row.record,
            lesson=listing.view(
                row, now=runtime.now(), block=settings.block, eligibility=settings.eligibility
            ),
            timeline=timeline(row.record, row.note or note_of(row.record, settings.block)),
            verified_runs=row.verified_runs,
            failed_runs=row.failed_runs,
            injections_tracked=tracked,
            history=tuple(event for event in history.events if event.applied_revision <= revision),
            confidence=(await self.confidence.report(key)).report,
            evidence=evidence[:MOST_SHOWN],
            more_evidence=len(evidence) > MOST_SHOWN,
        )

    def _request(
        self,
        text: str,
        limit: int | None,
        require: Mapping[str, str] | None,
        prefer: Mapping[str, str] | None,
        correlation_id: str | None,
    ) -> Request:
        settings = self._runtime.settings
        if limit is not None and not 1 <= limit <= _MOST_LESSONS:
            raise UsageError(f"limit must be from 1 to {_MOST_LESSONS}")
        return Request(
            text=text,
            limit=limit or settings.block.max_records,
            window=limit,
            model=self._runtime.metadata.get(MODEL_KEY),
            required=attributes(require),
            preferred=attributes(prefer),
            correlation_id=correlation_id,
        )


def _text(task: object) -> str:
    if not isinstance(task, str):
        raise UsageError(f"the request must be text, not {type(task).__name__}")
    return task
