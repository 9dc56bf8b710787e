"""OpenTelemetry spans and metrics for AgentExperience."""

from typing import Self

from agentexperience.core.errors import MissingPackageError

try:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from agentexperience.core import observer
    from agentexperience.telemetry.emitter import Emitter
except ModuleNotFoundError as error:
    raise MissingPackageError("Telemetry", "telemetry") from error

__all__ = ["Enabled", "disable", "enable"]


class Enabled:
    """Undoes one `enable`, by `disable()` or at the end of a `with` block."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter

    def disable(self) -> None:
        """Stop emitting, unless a later `enable` has taken over."""
        if observer.installed() is self._emitter:
            disable()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disable()


def enable(
    tracer_provider: TracerProvider | None = None, meter_provider: MeterProvider | None = None
) -> Enabled:
    """Emit for every `Memory` in this process, by default through the global providers.

    A second call replaces the first, so nothing is emitted twice.
    """
    emitter = Emitter(tracer_provider, meter_provider)
    observer.install(emitter)
    return Enabled(emitter)


def disable() -> None:
    """Stop emitting. Operations under way still end their spans."""
    observer.install(None)
