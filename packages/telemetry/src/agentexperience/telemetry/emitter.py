"""Core's observer, as OpenTelemetry spans and metrics."""

import time
from collections.abc import Mapping
from contextvars import Token
from functools import cache
from typing import NamedTuple

from opentelemetry import context, metrics, trace
from opentelemetry.context import Context

from agentexperience.core.observer import FaultClass, Operation
from agentexperience.core.text import storable
from agentexperience.core.version import VERSION
from agentexperience.telemetry.names import ATTRIBUTES, CORE, OPERATIONS, PREFIX, Row

# The SDK's default buckets suit milliseconds, and would put every operation in the first.
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
_OK, _ERROR = trace.Status(trace.StatusCode.OK), trace.Status(trace.StatusCode.ERROR)
_NO_EXEMPLAR = trace.set_span_in_context(trace.INVALID_SPAN, Context())
"""Sampling one takes time, and the duration's leads to the same span."""


class _Meter:
    def __init__(self, source: str, provider: metrics.MeterProvider | None) -> None:
        meter = metrics.get_meter(source, VERSION, provider)
        self.count = meter.create_counter(f"{PREFIX}operation.count", "{operation}", "Operations that ended")
        self.failures = meter.create_counter(
            f"{PREFIX}operation.failures", "{failure}", "Operations that met a fault"
        )
        self.duration = meter.create_histogram(
            f"{PREFIX}operation.duration",
            "s",
            "How long operations took",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )


class _Place(NamedTuple):
    context: Context
    span: trace.Span | None = None


class Emitter:
    def __init__(self, tracers: trace.TracerProvider | None, meters: metrics.MeterProvider | None) -> None:
        # Providers are first asked within an operation, where core contains whatever they raise.
        self._tracer = cache(lambda source: trace.get_tracer(source, VERSION, tracers))
        self._meter = cache(lambda source: _Meter(source, meters))

    def begin(self, operation: Operation) -> _Place | None:
        row = OPERATIONS[operation.name]
        if not row.span:
            return None
        attributes = _attributes(row, operation.facts)
        attributes[PREFIX + "operation"] = operation.name
        outer = context.get_current()
        span = self._tracer(row.source).start_span(
            PREFIX + operation.name,
            outer,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        )
        return _Place(trace.set_span_in_context(span, outer), span)

    def end(self, operation: Operation, place: _Place | None) -> None:
        seconds, row = time.perf_counter() - operation.began, OPERATIONS[operation.name]
        fault = operation.fault[1] if operation.fault else None
        if operation.raised or operation.outcome is None:
            outcome, fault = "Faulted" if row.span else "OutcomeUnknown", fault or FaultClass.UNEXPECTED
        else:
            outcome = row.outcomes.get(operation.outcome) or str(operation.outcome)
        try:
            if place is not None and place.span is not None:
                _finish(place.span, row, operation, outcome, fault)
        finally:  # A processor that raises must not cost the metrics.
            meter, inner = self._meter(row.source), place.context if place else None
            common: dict[str, str | bool] = {
                "operation": operation.name,
                "nested": row.source == CORE and _nested(operation),
            }
            dimensions = {**common, "outcome": outcome}
            meter.count.add(1, dimensions, _NO_EXEMPLAR)
            meter.duration.record(seconds, dimensions, inner)
            if fault is not None:
                meter.failures.add(1, {**common, "error.class": str(fault)}, inner)

    def here(self) -> _Place:
        return _Place(context.get_current())

    def enter(self, place: _Place) -> Token[Context]:
        return context.attach(place.context)

    def leave(self, token: Token[Context]) -> None:
        context.detach(token)


def _finish(span: trace.Span, row: Row, operation: Operation, outcome: str, fault: FaultClass | None) -> None:
    if span.is_recording():
        attributes = _attributes(row, _told(operation))
        attributes[PREFIX + "outcome"] = outcome
        if fault is not None:
            attributes[PREFIX + "error.class"] = str(fault)
        if operation.fault is not None:
            kind = operation.fault[0]
            attributes["error.type"] = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        span.set_attributes(attributes)
        span.set_status(_OK if fault is None else _ERROR)
    span.end()


def _told(operation: Operation) -> Mapping[str, object]:
    """Return an operation's facts, with those that its event states."""
    if (event := operation.event) is None:
        return operation.facts
    ids = event.experience_ids
    stated = {
        "stage": event.stage,
        "experience_id": ids[0] if ids else None,
        "record_count": len(ids),
        "omitted_count": len(event.omitted),
    }
    return operation.facts | {fact: value for fact, value in stated.items() if value is not None}


def _attributes(row: Row, facts: Mapping[str, object]) -> dict[str, str | int]:
    return {
        ATTRIBUTES[fact]: value if isinstance(value, int) else storable(str(value))
        for fact in row.facts
        if (value := facts.get(fact)) is not None
    }


def _nested(operation: Operation) -> bool:
    caller = operation.caller
    while caller is not None and OPERATIONS[caller.name].source != CORE:
        caller = caller.caller
    return caller is not None
