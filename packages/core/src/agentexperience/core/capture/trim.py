"""Choosing which calls a record keeps, and grouping them into the contract's attempts."""

from collections.abc import Mapping, Sequence

from agentexperience.core.record.ids import new_id
from agentexperience.core.record.runs import Call
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import Attempt, ToolCall


def keep(calls: Sequence[Call], limit: int) -> tuple[Call, ...]:
    """Keep at most `limit` calls, in order: the failures, their fixes and the last calls."""
    if len(calls) <= limit:
        return tuple(calls)
    newest_first = range(len(calls) - 1, -1, -1)
    next_success: dict[str, int] = {}
    last_call: dict[str, int] = {}
    seen: set[tuple[str, str, int | None]] = set()
    kinds: set[tuple[str, str]] = set()
    # A flood of one failure must not crowd out another, so each kind gets a place before any repeat.
    ranked: list[tuple[int, tuple[int, ...]]] = []
    for index in newest_first:
        call = calls[index]
        last_call.setdefault(call.tool, index)
        if call.error is None:
            next_success[call.tool] = index
            continue
        kind, fix = (call.tool, call.safe_class or ""), next_success.get(call.tool)
        rank = 2 * (kind in kinds) + 2 * ((*kind, fix) in seen) + (fix is None)
        ranked.append((rank, (index,) if fix is None else (index, fix)))
        kinds.add(kind)
        seen.add((*kind, fix))
    ranked.sort(key=lambda entry: entry[0])

    groups = [
        *((index,) for index in newest_first[: max(limit // 5, 1)]),
        *(group for rank, group in ranked if rank < 4),
        # A verifier judges a tool by its last call.
        *((index,) for index in list(last_call.values())[: limit // 5]),
        *(group for rank, group in ranked if rank >= 4),
        *((index,) for index in newest_first),
    ]
    kept: set[int] = set()
    for group in groups:
        if len(kept) + sum(index not in kept for index in group) <= limit:
            kept.update(group)
    return tuple(calls[index] for index in sorted(kept))


def to_attempts(
    calls: Sequence[Call],
    *,
    started_at: Instant,
    ended_at: Instant,
    result: str | None,
    error: str | None,
    attempt_errors: Mapping[int, str | None],
    limit: int = 10,
) -> tuple[Attempt, ...]:
    """Group calls by attempt. Past `limit`, the earliest attempts become one, so that no call is lost."""
    numbers = sorted({call.attempt for call in calls}.union(attempt_errors)) or [0]
    numbers = numbers[-limit:]
    groups: dict[int, list[Call]] = {number: [] for number in numbers}
    for call in calls:
        groups[max(call.attempt, numbers[0])].append(call)

    attempts: list[Attempt] = []
    start = started_at
    for number, group in groups.items():
        last = number == numbers[-1]
        if attempts and group:
            start = group[0].started_at
        end = ended_at if last else max((call.started_at + call.duration for call in group), default=start)
        attempts.append(
            Attempt(
                attempt_id=new_id(),
                sequence_number=len(attempts),
                started_at=start,
                duration=Duration(max(end - start, 0)),
                tool_calls=tuple([_tool_call(position, call) for position, call in enumerate(group)]),
                result=result if last else None,
                error=error if last and error is not None else attempt_errors.get(number),
            )
        )
        start = Instant(end)
    return tuple(attempts)


def _tool_call(position: int, call: Call) -> ToolCall:
    return ToolCall(
        tool_call_id=new_id(),
        sequence_number=position,
        tool_name=call.tool,
        arguments=call.arguments,
        started_at=call.started_at,
        duration=call.duration,
        result=call.result,
        error=call.error,
    )
