"""Choosing which failures to look up, and which records to try for one."""

from collections.abc import Iterable, Sequence

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.recall.selection import Choice
from agentexperience.core.record.index import Candidate
from agentexperience.core.record.runs import Call


class HintPolicy(msgspec.Struct, frozen=True, kw_only=True):
    per_run: int = 3
    """The most hints that one run is given. 0 turns them off."""
    max_bytes: int = 600
    """One hint's limit, in UTF-8. A record whose fix does not fit is skipped."""

    def __post_init__(self) -> None:
        if any(type(each) is not int or each < 0 for each in (self.per_run, self.max_bytes)):
            raise UsageError("per_run and max_bytes must be whole numbers, at least 0")


def best_first(candidates: Iterable[Candidate]) -> list[Choice]:
    """Order the records that fixed one failure: by trust, then by verified runs, then newest first."""
    ordered = sorted(
        candidates,
        key=lambda each: (each.confidence, each.verified_runs - each.failed_runs, each.created_at),
        reverse=True,
    )
    return [Choice(each, each.confidence, ()) for each in ordered]


def unfixed(calls: Sequence[Call]) -> list[Call]:
    """Return the failed calls whose tool has not succeeded since, latest first."""
    worked, failed = set(), []
    for call in reversed(calls):
        if call.error is None:
            worked.add(call.tool)
        elif call.tool not in worked:
            failed.append(call)
    return failed
