"""The contract's five components, and the score that they add up to."""

import math
from collections.abc import Callable, Mapping
from datetime import timedelta

import msgspec

from agentexperience.core.block.ranked import Component
from agentexperience.core.errors import UsageError
from agentexperience.core.record.index import Candidate
from agentexperience.core.record.time import TICKS_PER_SECOND
from agentexperience.core.record.values import Status

_KINDS = ("Relevance", "Confidence", "Recency", "Status", "EnvironmentCompatibility")


class Weights(msgspec.Struct, frozen=True, kw_only=True):
    relevance: float = 0.35
    confidence: float = 0.25
    recency: float = 0.15
    status: float = 0.15
    environment: float = 0.10

    def __post_init__(self) -> None:
        weights = msgspec.structs.astuple(self)
        if not all(0 <= weight < math.inf for weight in weights) or abs(sum(weights) - 1) > 1e-6:
            raise UsageError("the ranking weights must not be negative, and must add up to 1")


class Decay(msgspec.Struct, frozen=True, kw_only=True):
    """Lets confidence fade with a record's age when ranking. The stored value never changes."""

    half_life: timedelta | None = None
    domains: dict[str, timedelta | None] = {}
    """The half-life for each value of the record's `key` attribute; None does not fade."""
    key: str = "domain"

    def __post_init__(self) -> None:
        if any(life is not None and life <= timedelta() for life in (self.half_life, *self.domains.values())):
            raise UsageError("a half-life must be positive")


class RankingPolicy(msgspec.Struct, frozen=True, kw_only=True):
    weights: Weights = Weights()
    half_life: timedelta = timedelta(days=30)
    """The time since a record's last activity after which its recency is one half."""
    decay: Decay | None = None
    environment_fit: Callable[[Mapping[str, str], Mapping[str, str]], float] | None = None
    """Scores the preferred attributes against a record's, from 0 to 1. It runs inline, so keep it quick."""

    def __post_init__(self) -> None:
        if self.half_life <= timedelta():
            raise UsageError("a half-life must be positive")


def components(
    candidate: Candidate, relevance: float, preferred: Mapping[str, str], now: int, policy: RankingPolicy
) -> tuple[Component, ...]:
    confidence = candidate.confidence
    if decay := policy.decay:
        half_life = decay.domains.get(candidate.metadata.get(decay.key, ""), decay.half_life)
        confidence *= _faded(now - candidate.created_at, half_life) if half_life else 1
    fit = policy.environment_fit or (_share_matched if preferred else None)
    values = (
        unit(relevance),
        confidence,
        _faded(now - candidate.updated_at, policy.half_life),
        1.0 if candidate.status is Status.REINFORCED else 0.5,
        unit(fit(preferred, candidate.metadata)) if fit else 1.0,
    )
    return tuple(map(Component, _KINDS, values, msgspec.structs.astuple(policy.weights), strict=True))


def score(parts: tuple[Component, ...]) -> float:
    return sum([part.value * part.weight for part in parts])


def unit(value: float) -> float:
    """Clamp to the range 0 to 1, with NaN as 0."""
    return min(value, 1.0) if value > 0 else 0.0


def _faded(age: int, half_life: timedelta) -> float:
    return math.pow(2, -max(age, 0) / TICKS_PER_SECOND / half_life.total_seconds())


def _share_matched(preferred: Mapping[str, str], metadata: Mapping[str, str]) -> float:
    return sum(metadata.get(key) == value for key, value in preferred.items()) / len(preferred)
