"""Spans and metrics as the real SDK sees them, against the tables that the libraries share."""

import asyncio
import contextvars
import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

import pytest
from agent_framework import Agent, observability
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agentexperience import telemetry
from agentexperience.core import (
    Administration,
    Identity,
    Memory,
    ReusePolicy,
    Scope,
    Settings,
    StoreError,
    Timeouts,
    check,
    observer,
    tool_succeeded,
)
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.core.version import VERSION
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, call
from agentexperience.postgres import PostgresStore

C, M, P = (f"AgentExperience.{name}" for name in ("Core", "MicrosoftAgentFramework", "Storage.Postgres"))
REFUSALS = "StaleRevision StatusMismatch Conflict NotFound Denied Invalid Deleted"
WRITTEN = M, "Recorded NotTracked NotRecorded OutcomeUnknown", None
TABLE = {  # The source, the outcomes and the attributes, which are None where there is no span.
    "capture.start_run": (C, "Started Continued Conflict CapacityExceeded", "run_id"),
    "capture.append_attempt": (
        C,
        "Recorded DuplicateNoOp Conflict SanitizationRejected RunNotFound CapacityExceeded",
        "run_id attempt_id",
    ),
    "capture.complete_run": (C, "Recorded DuplicateNoOp Conflict RunNotFound", "run_id event_id"),
    "verify": (C, "Unknown Verified Failed", ""),
    "reflect": (C, "Unknown Verified Failed", "run_id reflection_id"),
    "finalize": (
        C,
        "Validated Quarantined AlreadyFinalized StorageDenied NotAuthorized RunNotFound RunNotFinished"
        " Failed",
        "run_id stage experience_id reflection.screening_refusal reuse_evidence.submitted",
    ),
    "lifecycle.commit": (
        C,
        f"Committed TransitionNotAllowed ReplacementNotAllowed {REFUSALS}",
        "experience_id event_id",
    ),
    "confidence.apply": (
        C,
        f"Applied Ineligible Unverified {REFUSALS}",
        "experience_id event_id confidence.admission independence.refusal",
    ),
    "reuse_feedback": (C, "Recorded AlreadyRecorded Conflict Denied Invalid", "feedback_id run_id"),
    "retrieve": (C, "Completed TimedOut Denied Failed", "correlation_id"),
    "retrieve.signature": (
        C,
        "Completed Denied Invalid Failed",
        "correlation_id retrieval.channel signature.match",
    ),
    "index": (
        C,
        "Indexed Skipped Stale Missing Denied Ineligible ProviderFailed IndexFailed",
        "experience_id",
    ),
    "reindex": (C, "Completed Denied Invalid Failed", ""),
    "inject": (
        M,
        "Injected NothingToInject Skipped RetrievalTimedOut RetrievalDenied RetrievalFailed Failed Retracted"
        " SessionBudgetExhausted Withheld",
        "correlation_id omitted_count retracted_count history_read",
    ),
    "recall": (M, "Hinted Withheld NoMatch TimedOut Failed Bounded", "signature.match record_count"),
    "record_injection": WRITTEN,
    "record_holdout": WRITTEN,
    "record_provider_holdout": WRITTEN,
    "record_holdout_outcome": WRITTEN,
    "benefit_refresh": (M, "Refreshed NotRefreshed OutcomeUnknown", None),
    "delete": (P, "Deleted StaleRevision NotFound Denied Invalid", "experience_id"),
    "retention.sweep": (P, "Deleted Denied Invalid", "erased_count interrupted scope_match"),
    "grant.purge": (P, "Deleted Denied Invalid", "erased_count"),
    "grant.access.purge": (P, "Deleted Denied Invalid", "erased_count scope_match"),
    "record.seal": (P, "Committed Denied Invalid", "sealed_count scope_match"),
}
MARK = "zqmarker"
TASK = f"The refund for {MARK} is stuck behind a database lock"
MARKED = Identity(principal=MARK, scope=Scope(MARK, MARK, MARK, team=MARK), subject=MARK)
ADMIN = Administration(MARK, datetime.now(UTC))


class Seen:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.host = self.tracers.get_tracer("host")

    def spans(self, operation=""):
        all = self.exporter.get_finished_spans()
        if operation:
            return [span for span in all if span.name == f"agentexperience.{operation}"]
        return [span for span in all if span.name.startswith("agentexperience.")]

    def facts(self, operation):
        """Each span's attributes, without their prefix and the operation's name."""
        return [
            {k.removeprefix("agentexperience."): v for k, v in span.attributes.items() if v != operation}
            for span in self.spans(operation)
        ]

    def tree(self):
        """Each span's short name, with its parent's."""
        all = self.exporter.get_finished_spans()
        names = {span.context.span_id: span.name.removeprefix("agentexperience.") for span in all}
        return {(names[s.context.span_id], s.parent and names[s.parent.span_id]) for s in self.spans()}

    def points(self, name):
        data = self.reader.get_metrics_data()
        return [
            (scope.scope, metric, point)
            for scope in (data.resource_metrics[0].scope_metrics if data else ())
            for metric in scope.metrics
            if metric.name == f"agentexperience.operation.{name}"
            for point in metric.data.data_points
        ]

    def counts(self, name="count", by="outcome"):
        return {
            (p.attributes["operation"], p.attributes[by], p.attributes["nested"]): p.value
            for *_, p in self.points(name)
        }

    def text(self):
        spans = [json.loads(span.to_json()) for span in self.spans()]
        return json.dumps(spans) + self.reader.get_metrics_data().to_json()


@pytest.fixture
def seen(caplog):
    seen = Seen()
    with telemetry.enable(seen.tracers, seen.meters):
        yield seen
    assert not [each for each in caplog.get_records("call") if each.name.startswith("opentelemetry")]


async def tour(open_memory):
    """Do a little of everything, with the marker in all content, and return what was reported."""
    events = []
    settings = Settings(reuse=ReusePolicy(same_task=True))
    memory = open_memory(settings, on_event=events.append, embedder=ScriptedEmbedder())
    mine = memory.acting_as(MARKED)

    async def attempt(mine, task, **options):
        async with mine.run(MARK, task=task, metadata={MARK: MARK}, **options) as run:
            run.provider_arm(MARK)
            run.record_call(MARK, {MARK: True}, error=f"exit 3 {MARK}")
            await run.hint()
            run.record_call(MARK, {MARK: False}, result=MARK)
        return run

    def broken(run):
        raise RuntimeError(MARK)

    passes = tool_succeeded(MARK)
    first = await attempt(mine, TASK, verify=passes)
    second = await attempt(mine, TASK, verify=passes, correlation_id="request-7")
    await attempt(mine, "Paint the fence")
    await attempt(mine, TASK, verify=check(MARK, broken))
    await attempt(mine, TASK, key=MARK)
    await attempt(mine, TASK, key=MARK)
    await mine.settle(MARK, passed=True, check=MARK)
    await mine.settle(MARK, passed=False, check=MARK)
    await mine.feedback.rate(second.id, helpful=True)
    await mine.feedback.rate(uuid4(), helpful=True)
    await memory.close()
    measured = open_memory(holdout=0.5, embedder=ScriptedEmbedder())
    await attempt(measured.acting_as(MARKED), TASK)
    await measured.close()
    mine = open_memory(on_event=events.append, embedder=ScriptedEmbedder()).acting_as(MARKED)
    await mine.recall(TASK)
    await mine.index.rebuild()
    await mine.lifecycle.revoke(first.stored.id, reason=MARK)
    await mine.grants.purge(admin=ADMIN)
    await mine.grants.purge_access_log(before=datetime(2020, 1, 1, tzinfo=UTC), admin=ADMIN, subtree=True)
    await mine.retention.erase(first.stored.id)
    await mine.retention.sweep(timedelta(microseconds=1))
    await mine.retention.erase(subject=MARK)
    return Counter((event.operation, event.outcome, event.failed) for event in events)


@pytest.mark.pgvector
async def test_every_operation_keeps_to_the_tables_and_shows_no_content(open_memory, seen):
    await tour(open_memory)

    for span in seen.spans():
        facts = {key.removeprefix("agentexperience."): value for key, value in span.attributes.items()}
        operation, outcome = facts.pop("operation"), facts.pop("outcome")
        source, outcomes, attributes = TABLE[operation]
        scope = span.instrumentation_scope
        assert (span.name, scope.name, scope.version) == (f"agentexperience.{operation}", source, VERSION)
        assert (span.kind, span.status.description, span.events) == (trace.SpanKind.INTERNAL, None, ())
        if outcome == "Faulted":
            assert (facts.pop("error.class"), facts.pop("error.type")) == ("Unexpected", "RuntimeError")
            assert span.status.status_code is trace.StatusCode.ERROR
        else:
            assert outcome in outcomes.split()
            assert span.status.status_code is trace.StatusCode.OK
        assert set(facts) <= set(attributes.split())
        assert operation != "finalize" or {"stage", "run_id"} <= set(facts)
        assert all(str(UUID(v)) == v for k, v in facts.items() if k.endswith("_id") and k != "correlation_id")
    for name, unit in (("count", "{operation}"), ("duration", "s")):
        assert {p.attributes["operation"] for *_, p in seen.points(name)} == set(TABLE) - {"record.seal"}
        for scope, metric, point in seen.points(name):
            source, outcomes, _ = TABLE[point.attributes["operation"]]
            assert (scope.name, scope.version, metric.unit) == (source, VERSION, unit)
            assert set(point.attributes) == {"operation", "outcome", "nested"}
            assert point.attributes["outcome"] in (*outcomes.split(), "Faulted")
            assert source == C or point.attributes["nested"] is False
    counted = Counter()
    for (operation, outcome, _), count in seen.counts().items():
        if TABLE[operation][2] is not None:
            counted[operation, outcome] += count
    keys = "agentexperience.operation", "agentexperience.outcome"
    assert counted == Counter(tuple(span.attributes[key] for key in keys) for span in seen.spans())
    assert MARK not in seen.text()
    assert {"outcome": "Injected", "correlation_id": "request-7", "omitted_count": 0} in seen.facts("inject")
    assert {"outcome": "Hinted", "signature.match": "Exact", "record_count": 1} in seen.facts("recall")
    assert [each["reuse_evidence.submitted"] for each in seen.facts("finalize")[:2]] == [0, 1]
    assert seen.facts("confidence.apply")[0]["confidence.admission"] == "Verified"
    assert [each["outcome"] for each in seen.facts("capture.start_run")[4:6]] == ["Started", "Continued"]
    assert seen.facts("retention.sweep") == [
        {"outcome": "Deleted", "erased_count": 2, "interrupted": False, "scope_match": "Exact"}
    ]
    assert seen.tree() >= {
        ("confidence.apply", "finalize"),
        ("confidence.apply", "reuse_feedback"),
        ("index", "finalize"),
        ("lifecycle.commit", "finalize"),
        ("retrieve.signature", "recall"),
    }


async def test_a_run_hangs_under_the_span_of_its_own_task(mine, seen):
    async def serve(name):
        with seen.host.start_as_current_span(name) as span:
            async with mine.run("triage", task=TASK, verify=tool_succeeded("refund")) as run:
                assert trace.get_current_span() is span
                run.record_call("refund", result="ok")
            assert trace.get_current_span() is span
        return span.context.trace_id, run

    served = dict(await asyncio.gather(serve("request"), serve("request")))

    inner = "verify", "reflect", "capture.append_attempt", "capture.complete_run"
    assert seen.tree() == {
        *((name, "request") for name in ("capture.start_run", "inject", "finalize")),
        *((name, "finalize") for name in inner),
        ("retrieve", "inject"),
    }
    for span, facts in zip(seen.spans("finalize"), seen.facts("finalize"), strict=True):
        run = served.pop(span.context.trace_id)
        ids = {"run_id": str(run.id), "experience_id": str(run.stored.id)}
        assert facts == {"outcome": "Validated", "stage": "CommitInitialEvent", **ids}
    assert not served
    assert {name for name, _, nested in seen.counts() if nested} == set(inner)


async def test_runs_stored_together_each_have_a_span(mine, seen):
    runs = [mine.run("triage", task=TASK) for _ in range(2)]
    for run, passed in zip(runs, (True, False), strict=True):
        run.verdict(passed)

    await mine.finalize_all(runs)

    assert [(each["run_id"], each["outcome"]) for each in seen.facts("finalize")] == [
        (str(runs[0].id), "Validated"),
        (str(runs[1].id), "Quarantined"),
    ]
    assert [s.parent for s in seen.spans("verify")] == [s.context for s in seen.spans("finalize")]


@pytest.mark.parametrize("stream", [False, True])
async def test_spans_hang_under_the_frameworks_own(memory, identity, seen, stream, monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", seen.tracers)
    monkeypatch.setattr(observability.OBSERVABILITY_SETTINGS, "enable_instrumentation", True)

    def refund(force: bool) -> str:
        return "exit=3" if force else "done"

    turns = [call("refund", force=True), call("refund", force=False), "Done."]
    agent = Agent(ScriptedClient(turns), name="triage", tools=[refund])
    use_experience(agent, memory, identity=identity, verify=tool_succeeded("refund"))

    with seen.host.start_as_current_span("request") as span:
        if stream:
            async for _ in agent.run(TASK, stream=True):
                assert not trace.get_current_span().name.startswith("agentexperience")
        else:
            await agent.run(TASK)
        assert trace.get_current_span() is span

    outermost = {(name, parent) for name, parent in seen.tree() if parent not in TABLE}
    expected = "capture.start_run", "inject", "recall", "finalize"
    assert outermost == {(name, "invoke_agent triage") for name in expected}
    assert {each.context.trace_id for each in seen.spans()} == {span.context.trace_id}


@pytest.mark.parametrize(
    ("error", "kind", "name"),
    [
        (StoreError(MARK), "Infrastructure", "agentexperience.core.errors.StoreError"),
        (TimeoutError(MARK), "Timeout", "TimeoutError"),
        (asyncio.CancelledError(MARK), "Infrastructure", "asyncio.exceptions.CancelledError"),
        (KeyError(MARK), "Unexpected", "KeyError"),
    ],
)
@pytest.mark.pgvector
async def test_what_an_operation_raises_is_classed(open_memory, identity, learn, seen, error, kind, name):
    def progress(_):
        raise error

    with pytest.raises(type(error)):
        await open_memory(embedder=ScriptedEmbedder()).acting_as(identity).index.rebuild(progress=progress)

    assert seen.facts("reindex") == [{"outcome": "Faulted", "error.class": kind, "error.type": name}]
    assert seen.counts("failures", "error.class") == {("reindex", kind, False): 1}
    assert seen.points("failures")[0][1].unit == "{failure}"
    assert MARK not in seen.text()


async def test_our_deadline_is_a_timeout_and_the_hosts_cancellation_is_not(
    open_memory, identity, learn, seen
):
    asked = asyncio.Event()

    async def hang(_):
        asked.set()
        await asyncio.Event().wait()

    await learn(open_memory().acting_as(identity), TASK)
    recalling = asyncio.create_task(open_memory(may_show=hang).acting_as(identity).recall(TASK))
    await asked.wait()
    recalling.cancel()
    await asyncio.wait([recalling])
    async with open_memory(Settings(timeouts=Timeouts(finalize=0.05))) as hasty:
        await hasty.acting_as(identity).run("triage", verify=check("slow", hang)).finish()

    assert seen.counts("failures", "error.class") == {
        ("retrieve", "Cancelled", False): 1,
        ("verify", "Timeout", True): 1,
    }
    assert [(each["outcome"], each["stage"]) for each in seen.facts("finalize")[1:]] == [
        ("Failed", "Evaluate")
    ]


async def test_a_lost_background_write_is_a_failure_with_no_span(memory, mine, learn, seen, monkeypatch):
    async def down(*_):
        raise StoreError(MARK)

    await learn(mine, TASK)
    monkeypatch.setattr(type(memory.store), "record_injection", down)

    async with mine.run("triage", task=TASK):
        pass

    assert seen.counts()["record_injection", "NotRecorded", False] == 1
    assert seen.counts("failures", "error.class") == {("record_injection", "Infrastructure", False): 1}
    assert not seen.spans("record_injection")


async def test_sealing_is_counted_and_a_dry_run_is_not(database, keys, identity, learn, seen):
    async with Memory(database.app_url) as memory:
        await learn(memory.acting_as(identity), TASK)
    async with Memory(PostgresStore(database.superuser_url, keys=keys)) as memory:
        await memory.store.seal(identity, dry_run=True)
        await memory.store.seal(identity, subtree=True)

    assert seen.facts("record.seal") == [
        {"outcome": "Committed", "sealed_count": 1, "scope_match": "Subtree"}
    ]
    assert seen.spans("record.seal")[0].instrumentation_scope.name == P


def explode(*_, **__):
    raise RuntimeError(MARK)


@pytest.mark.parametrize("part", ["export", "on_start", "on_end", "get_tracer", "get_meter"])
@pytest.mark.pgvector
async def test_telemetry_that_raises_changes_nothing(open_memory, part, caplog):
    expected = await tour(open_memory)
    seen, exporter, processor = Seen(), SpanExporter(), SpanProcessor()
    exporter.export = lambda _: None
    seen.tracers.add_span_processor(SimpleSpanProcessor(exporter))
    seen.tracers.add_span_processor(processor)
    owner = {"export": exporter, "get_tracer": seen.tracers, "get_meter": seen.meters}.get(part, processor)
    setattr(owner, part, explode)

    with telemetry.enable(seen.tracers, seen.meters):
        assert await tour(open_memory) == expected

    assert trace.get_current_span() is trace.INVALID_SPAN
    assert seen.spans() if part == "get_meter" else seen.counts()
    ours = [each.getMessage() for each in caplog.records if each.name == "agentexperience"]
    if part.startswith("get_"):  # The SDK logs the other faults itself.
        assert sum("telemetry raised RuntimeError" in each for each in ours) == 1
    assert MARK not in "".join(ours)


async def test_enabling_twice_emits_once_and_can_be_undone(mine):
    seen = Seen()
    first = telemetry.enable(seen.tracers, seen.meters)
    with telemetry.enable(seen.tracers, seen.meters):
        await mine.recall(TASK)
        first.disable()
        await mine.recall(TASK)
    await mine.recall(TASK)

    assert len(seen.spans()) == 2
    assert seen.counts() == {("retrieve", "Completed", False): 2}


def test_a_coroutine_closed_in_another_context_ends_its_span_quietly(seen):
    async def work():
        with observer.observe("retrieve"):
            await asyncio.sleep(0)

    with closing(work()) as suspended:
        contextvars.copy_context().run(suspended.send, None)

    assert seen.counts("failures", "error.class") == {("retrieve", "Cancelled", False): 1}
    assert len(seen.spans()) == 1
