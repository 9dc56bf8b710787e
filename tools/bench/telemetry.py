"""What telemetry adds to a recall. The variants take short turns, so that noise hits all alike."""

import random
import statistics
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from agentexperience.core import Memory, ScopedMemory, observer, scoped
from agentexperience.core.flows import runtime
from agentexperience.core.flows.recalling import retrieve
from agentexperience.core.flows.recalling.request import Recalled, Request
from agentexperience.core.ports import Access
from agentexperience.telemetry.emitter import Emitter
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, Bench, header, recall, row, timed

_TURN = 10
"""Requests in a row for one variant. A process has telemetry on or off, and does not switch at each call."""


class Counting(SpanExporter):
    spans = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


def without_hook() -> ExitStack:
    """Go round the observed step, and leave of `hear` only an empty call."""

    def unobserved(runtime: runtime.Runtime, access: Access, request: Request) -> Awaitable[Recalled]:
        return retrieve._in_time(runtime, access, request, None, 0.0)

    stack = ExitStack()
    stack.enter_context(patch.object(scoped, "retrieve", unobserved))
    stack.enter_context(patch.object(runtime, "hear", id))
    return stack


async def compare(mine: ScopedMemory, rounds: int) -> dict[str, list[float]]:
    exporter, tracers = Counting(), TracerProvider()
    tracers.add_span_processor(BatchSpanProcessor(exporter))
    emitter = Emitter(tracers, MeterProvider([InMemoryMetricReader()]))
    variants = {"no hook": (None, without_hook), "off": (None, ExitStack), "on": (emitter, ExitStack)}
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
    if exporter.spans != len(times["on"]):
        raise RuntimeError(f"{len(times['on'])} observed recalls exported {exporter.spans} spans")
    return times


async def run(bench: Bench) -> None:
    header("telemetry", "store", "records", "median ms", "median of each request's ratio to no hook")
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=PATIENT) as memory:
            times = await compare(memory.acting_as(IDENTITY), bench.repeat)
        for name, own in times.items():
            ratio = statistics.median(a / b for a, b in zip(own, times["no hook"], strict=True))
            row(name, where.store, f"{where.size:,}", f"{statistics.median(own):.3f}", f"{ratio:.3f}")
