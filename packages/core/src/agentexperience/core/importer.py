"""Learning from logs: each entry is replayed through a run, so it is captured as a live one would be."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import msgspec

from agentexperience.core.callbacks import MaybeAwaitable, call
from agentexperience.core.errors import FormatError, UsageError
from agentexperience.core.flows.storing.finalize import Finalization, FinalizeOutcome
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.run import Run
from agentexperience.core.scoped import ScopedMemory
from agentexperience.core.transcripts.entries import Entry, ReadLimits, read_entries
from agentexperience.core.transcripts.runs import Fields, LoggedRun, read_run

_SOURCE = "agentexperience.import"
_BATCH_ENTRIES = 200
_BATCH_CHARACTERS = 4_000_000
_LISTED = 1000


class BadEntry(msgspec.Struct, frozen=True):
    """An entry that was not imported. Its number and the line on which it starts count from 1."""

    number: int
    line: int
    cause: str

    def __str__(self) -> str:
        return f"entry {self.number} (line {self.line}): {self.cause}"


class ImportReport(msgspec.Struct, frozen=True, kw_only=True):
    """What became of the entries. The five counts after `read` add up to it."""

    read: int = 0
    validated: int = 0
    quarantined: int = 0
    already_stored: int = 0
    no_verdict: int = 0
    """Runs whose verdict field is missing or null. They are not stored."""
    bad: int = 0
    bad_entries: tuple[BadEntry, ...] = ()
    """The first 1,000 of them."""

    @property
    def stored(self) -> int:
        return self.validated + self.quarantined


def _next_batch(entries: Iterator[Entry]) -> deque[Entry]:
    batch: deque[Entry] = deque()
    size = 0
    for entry in entries:
        batch.append(entry)
        size += entry.size
        if len(batch) == _BATCH_ENTRIES or size >= _BATCH_CHARACTERS:
            break
    return batch


def _replay(mine: ScopedMemory, logged: LoggedRun, tools: tuple[ToolSpec, ...], check: str) -> Run:
    run = mine.run(
        logged.task_id,
        task=logged.turns[-1],
        recall=False,
        tools=(*logged.tools, *tools),
        run_id=logged.id,
        source=_SOURCE,
    )
    # The run joins the turns itself, once the calls have shown it every secret to take out of them.
    run._journal.earlier = logged.turns[:-1]
    for made in logged.calls:
        if made.answered:
            run.record_call(made.tool, made.arguments, result=made.result, error=made.error)
        else:
            run.begin_call(made.tool, made.arguments)  # A call that never ends counts as failed.
    run.verdict(logged.passed, check=check)
    return run


async def _import_batch(
    mine: ScopedMemory, batch: deque[Entry], fields: Fields, tools: tuple[ToolSpec, ...]
) -> tuple[list[FinalizeOutcome], list[BadEntry]]:
    outcomes: list[FinalizeOutcome] = []
    bad: list[BadEntry] = []
    ready: list[tuple[int, int, Run]] = []
    while batch:
        entry = batch.popleft()  # Its JSON is freed as soon as it has been replayed.
        try:
            if entry.fault is not None:
                raise FormatError(entry.fault)
            if (logged := read_run(entry.value, fields, mine.settings)) is None:
                outcomes.append(FinalizeOutcome.NO_VERDICT)
            else:
                ready.append((entry.number, entry.line, _replay(mine, logged, tools, fields.verified)))
        except (FormatError, UsageError) as error:
            bad.append(BadEntry(entry.number, entry.line, str(error)))
        await asyncio.sleep(0)  # A host's other tasks go on during an import.
    results = await mine.finalize_all([run for _, _, run in ready]) if ready else []
    for (number, line, _), result in zip(ready, results, strict=True):
        if (refusal := _refusal(result)) is None:
            outcomes.append(result.outcome)
        else:
            bad.append(BadEntry(number, line, refusal))
    return outcomes, sorted(bad, key=lambda entry: entry.number)


def _refusal(result: Finalization) -> str | None:
    kept = (FinalizeOutcome.VALIDATED, FinalizeOutcome.QUARANTINED, FinalizeOutcome.ALREADY_FINALIZED)
    if result.outcome in kept:
        return None
    return f"it was not stored ({result.outcome}): {result.reason or 'no reason was given'}"


def _tallied(report: ImportReport, outcomes: list[FinalizeOutcome], bad: list[BadEntry]) -> ImportReport:
    return ImportReport(
        read=report.read + len(outcomes) + len(bad),
        validated=report.validated + outcomes.count(FinalizeOutcome.VALIDATED),
        quarantined=report.quarantined + outcomes.count(FinalizeOutcome.QUARANTINED),
        already_stored=report.already_stored + outcomes.count(FinalizeOutcome.ALREADY_FINALIZED),
        no_verdict=report.no_verdict + outcomes.count(FinalizeOutcome.NO_VERDICT),
        bad=report.bad + len(bad),
        bad_entries=(*report.bad_entries, *bad)[:_LISTED],
    )


async def import_runs(
    mine: ScopedMemory,
    stream: IO[bytes],
    *,
    messages: str = "messages",
    verified: str = "verified",
    task_id: str | None = None,
    tools: Iterable[ToolSpec] = (),
    progress: Callable[[ImportReport, list[BadEntry]], MaybeAwaitable[object]] | None = None,
    limits: ReadLimits | None = None,
) -> ImportReport:
    """Store the runs of a JSON or JSON Lines stream. `messages`, `verified` and `task_id` name fields.

    After each batch is committed, `progress` gets the totals so far and that batch's bad entries. An outage
    raises `StoreError`; importing again then adds only what is missing.
    """
    fields = Fields(messages=messages, verified=verified, task_id=task_id)
    declared = tuple(tools)
    report = ImportReport()
    entries = read_entries(stream, limits)
    while batch := await call(_next_batch, entries):
        outcomes, bad = await _import_batch(mine, batch, fields, declared)
        report = _tallied(report, outcomes, bad)
        if progress is not None:
            await call(progress, report, bad)
    return report
