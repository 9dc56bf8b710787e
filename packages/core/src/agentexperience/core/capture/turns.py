"""Adding an invocation to a keyed run, within the size that an open run may have."""

from collections.abc import Iterable
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from agentexperience.core.capture.catch_all import aliases
from agentexperience.core.capture.marks import bounded
from agentexperience.core.capture.trim import keep
from agentexperience.core.errors import UsageError
from agentexperience.core.record.codec import to_json
from agentexperience.core.record.open_runs import Turns
from agentexperience.core.record.runs import Call
from agentexperience.core.record.time import Duration, Instant

_REMEMBERED, _MOST_ATTEMPTS, _MOST_EXPOSURES = 64, 100, 256


class KeyedPolicy(msgspec.Struct, frozen=True, kw_only=True):
    deadline_days: float = 7
    """How long after its first invocation a run waits for its verdict."""
    max_calls: int = 200
    max_bytes: int = 1_000_000
    """Past either limit, an open run keeps its failures, their fixes and its last calls."""

    def __post_init__(self) -> None:
        if not 0 < self.deadline_days <= 3650 or self.max_calls < 1 or self.max_bytes < 1:
            raise UsageError("deadline_days must be above 0 and at most 3650, and each limit at least 1")

    def deadline(self, started_at: Instant) -> Instant:
        return Instant(started_at + Duration.of(timedelta(self.deadline_days))).truncated()


def tools_of(calls: Iterable[Call]) -> tuple[str, ...]:
    """Return every name by which a verifier may ask for one of the calls."""
    return tuple(sorted({name for call in calls for name in (call.tool, *aliases(call.tool))}))


def joined(earlier: Turns, later: Turns, opening_turns: int) -> Turns:
    if not set(later.applied).isdisjoint(earlier.applied):
        return earlier
    shift = len(earlier.attempt_errors)
    calls = [*earlier.calls, *(replace(call, attempt=call.attempt + shift) for call in later.calls)]
    attempt_errors = (*earlier.attempt_errors, *later.attempt_errors)[:_MOST_ATTEMPTS]
    exposures = {each.experience_id: each for each in reversed((*earlier.exposures, *later.exposures))}
    return replace(
        earlier,
        metadata=earlier.metadata | later.metadata,
        model=later.model or earlier.model,
        requests=(*earlier.requests, *later.requests)[:opening_turns],
        calls=tuple(replace(call, attempt=min(call.attempt, len(attempt_errors))) for call in calls),
        attempt_errors=attempt_errors,
        result=later.result or earlier.result,
        tools=tuple({tool.name: tool for tool in (*earlier.tools, *later.tools)}.values()),
        exposures=tuple(reversed(exposures.values()))[:_MOST_EXPOSURES],
        marks=bounded((*earlier.marks, *later.marks)),
        hinted=tuple(dict.fromkeys((*earlier.hinted, *later.hinted))),
        doubted=tuple(sorted(set(earlier.doubted).difference(tools_of(later.calls)).union(later.doubted))),
        arm=earlier.arm or later.arm,
        usage=earlier.usage + later.usage,
        count=earlier.count + later.count,
        last_began=max(filter(None, (earlier.last_began, later.last_began)), default=None),
        applied=(*earlier.applied, *later.applied)[-_REMEMBERED:],
    )


def encoded(turns: Turns, policy: KeyedPolicy) -> str:
    limit = policy.max_calls
    while True:
        data = to_json(replace(turns, calls=keep(turns.calls, limit)))
        if len(data) <= policy.max_bytes or limit == 1:
            return data.decode()
        limit = max(min(limit, len(turns.calls)) * 2 // 3, 1)
