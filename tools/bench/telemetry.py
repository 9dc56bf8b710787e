"""What telemetry adds to a recall. The variants take short turns, so that noise hits all alike."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from opentelemetry import context, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from agentexperience.core import Memory, ScopedMemory, observer, scoped
from agentexperience.core.flows import runtime
from agentexperience.core.flows.recalling import retrieve
from agentexperience.core.flows.recalling.request import Recalled, Request
from agentexperience.core.ports import Access
from agentexperience.telemetry.emitter import _NO_EXEMPLAR, _OK, Emitter, _Meter
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, Bench, header, recall, row, timed

type Retrieve = Callable[[runtime.Runtime, Access, Request], Awaitable[Recalled]]

_TURN = 10
"""Requests in a row for one variant. A process has telemetry on or off, and does not switch at each call."""


class Counting(SpanExporter):
    spans = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


def unobserved(runtime: runtime.Runtime, access: Access, request: Request) -> Awaitable[Recalled]:
    return retrieve._in_time(runtime, access, request, None, 0.0)


def sdk_alone(tracers: TracerProvider) -> Retrieve:
    """Make only the SDK calls that a recall's span and two measurements need, which is their floor."""
    tracer, meter = tracers.get_tracer("floor"), _Meter("floor", MeterProvider([InMemoryMetricReader()]))
    dimensions: dict[str, str | bool] = {"operation": "retrieve", "nested": False, "outcome": "Completed"}

    async def observed(runtime: runtime.Runtime, access: Access, request: Request) -> Recalled:
        began, outer = time.perf_counter(), context.get_current()
        span = tracer.start_span("retrieve", outer, attributes={"operation": "retrieve"})
        inner = trace.set_span_in_context(span, outer)
        token = context.attach(inner)
        found = await unobserved(runtime, access, request)
        context.detach(token)
        span.set_attribute("outcome", "Completed")
        span.set_status(_OK)
        span.end()
        meter.count.add(1, dimensions, _NO_EXEMPLAR)
        meter.duration.record(time.perf_counter() - began, dimensions, inner)
        return found

    return observed


def without_hook(instead: Retrieve = unobserved) -> ExitStack:
    """Go round the observed step, and leave of `hear` only an empty call."""
    stack = ExitStack()
    stack.enter_context(patch.object(scoped, "retrieve", instead))
    stack.enter_context(patch.object(runtime, "hear", id))
    return stack


async def compare(mine: ScopedMemory, rounds: int) -> dict[str, list[float]]:
    exporter, tracers = Counting(), TracerProvider()
    tracers.add_span_processor(BatchSpanProcessor(exporter))
    emitter = Emitter(tracers, MeterProvider([InMemoryMetricReader()]))
    variants: dict[str, tuple[Emitter | None, Callable[[], ExitStack]]] = {
        "no hook": (None, without_hook),
        "off": (None, ExitStack),
        "on": (emitter, ExitStack),
        "the SDK's calls alone": (None, partial(without_hook, sdk_alone(tracers))),
    }
    times: dict[str, list[float]] = {name: [] for name in variants}
    texts, order = corpus.shuffled(corpus.queries()), random.Random(0)
    ask = timed(partial(recall, mine))
    for turn in range(rounds):
        asked = [texts[(turn * _TURN + place) % len(texts)] for place in range(_TURN)]
        await ask(asked)  # Whichever came first would otherwise fill the caches for the rest.
        for name in order.sample(list(variants), len(variants)):
            listener, arranged = variants[name]
            observer.install(listener)
            with arranged():
                times[name] += await ask(asked)
        observer.install(None)
    tracers.shutdown()
    if exporter.spans != (observed := 2 * len(times["on"])):
        raise RuntimeError(f"{observed} observed recalls exported {exporter.spans} spans")
    return times


async def run(bench: Bench) -> None:
    header("telemetry", "store", "records", "median ms", "median of each request's ratio to no hook")
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=PATIENT) as memory:
            times = await compare(memory.acting_as(IDENTITY), bench.repeat)
        for name, own in times.items():
            ratio = statistics.median(a / b for a, b in zip(own, times["no hook"], strict=True))
            row(name, where.store, f"{where.size:,}", f"{statistics.median(own):.3f}", f"{ratio:.3f}")
