"""Lifecycle, evidence, grants, re-indexing and erasure through the Python API."""

import secrets
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from msgspec.structs import replace

from agentexperience.core import Administration, ConfidencePolicy, Measure, Memory, ScopedMemory
from agentexperience.core.testing import ScriptedEmbedder
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, Bench, Filled, fresh, header

_REPEAT = 20
_CALLS = 24
"""With the warm-up."""
_ERASURES = 3
_WHY = "measured"
_SETTINGS = replace(PATIENT, confidence=ConfidencePolicy(token_key=secrets.token_bytes(32)))


class _Rows:
    """Times calls on one store, and refuses to time one that did not do its work."""

    def __init__(self, bench: Bench, where: Filled) -> None:
        self._bench, self._where = bench, where

    async def __call__(
        self, name: str, call: Callable[[int], Awaitable[Any]], repeat: int = _REPEAT, **expected: object
    ) -> None:
        async def checked(number: int) -> None:
            result = await call(number)
            if any(getattr(result, field) != value for field, value in expected.items()):
                raise RuntimeError(f"{name} gave {result}")

        await self._bench.time(name, self._where, checked, repeat)


async def run(bench: Bench) -> None:
    header()
    for where in await loading.shared(bench):
        time = _Rows(bench, where)
        async with Memory(where.url, settings=_SETTINGS) as memory:
            for measure in (_lifecycle, _evidence, _grants):
                await measure(time, memory.acting_as(IDENTITY))
            await _erasure(time, memory)
        async with Memory(where.url, embedder=ScriptedEmbedder(dimension=16)) as memory:
            await _reindex(time, memory.acting_as(IDENTITY))


async def _lifecycle(time: _Rows, mine: ScopedMemory) -> None:
    best, *ids = await fresh(mine, 1 + 2 * _CALLS)
    lifecycle = mine.lifecycle
    await time("reinforce", lambda n: lifecycle.reinforce(ids[n], reason=_WHY), outcome="Committed")
    await time("supersede", lambda n: lifecycle.supersede(ids[n], best, reason=_WHY), outcome="Committed")
    await time("revoke", lambda n: lifecycle.revoke(ids[-1 - n], reason=_WHY), outcome="Committed")
    await time("history", lambda n: lifecycle.history(ids[n]), outcome="Found")


async def _evidence(time: _Rows, mine: ScopedMemory) -> None:
    runs = []
    for text in corpus.requests(1_000):
        async with mine.run("task", task=text) as run:
            run.verdict(True)
        runs += [run] if run.shown else []
        if len(runs) == _CALLS:
            break

    def submit(number: int) -> Awaitable[object]:
        return mine.feedback.submit(
            feedback_id=uuid4(),
            run_id=runs[number].id,
            exposed=runs[number].shown,
            run_outcome="Verified",
            measure=Measure("tool-calls", 5),
            observed_at=datetime.now(UTC),
        )

    def apply(number: int) -> Awaitable[object]:
        run = runs[-1 - number]
        return mine.confidence.apply(
            run.shown[0],
            event_id=uuid4(),
            evidence_id=uuid4(),
            kind="Supporting",
            source="Human",
            run_id=run.id,
            reason=_WHY,
            producer="bench",
            occurred_at=datetime.now(UTC),
            assessment_token=mine.confidence.issue_token(run.shown, run_id=run.id, kind="Supporting").token,
        )

    await time("apply evidence", apply, 10, counted=True)
    await time("submit feedback", submit, outcome="Recorded")
    await time("rate a run", lambda n: mine.feedback.rate(runs[n].id, helpful=True), 10, outcome="Recorded")
    await time("report confidence", lambda n: mine.confidence.report(runs[n].shown[0]), outcome="Found")
    await time("list evidence", lambda n: mine.confidence.evidence(runs[n].shown[0]), outcome="Found")


async def _grants(time: _Rows, mine: ScopedMemory) -> None:
    ids, grants, admin = await fresh(mine, _CALLS), mine.grants, Administration("bench", datetime.now(UTC))
    to, day = replace(IDENTITY.scope, team="borrower"), timedelta(days=1)
    await time(
        "issue a grant",
        lambda n: grants.issue(ids[n], to=to, reason=_WHY, expires=day, admin=admin),
        outcome="Created",
    )
    issued = [(await grants.list(id)).items[0].id for id in ids]
    await time("list grants", lambda _: grants.list())
    await time("read the access log", lambda _: grants.access_log())
    await time(
        "revoke a grant", lambda n: grants.revoke(issued[n], reason=_WHY, admin=admin), outcome="Revoked"
    )
    await time("purge grants", lambda _: grants.purge(admin=admin), outcome="Deleted")


async def _erasure(time: _Rows, memory: Memory) -> None:
    mine = memory.acting_as(IDENTITY)
    ids, retention, moment = await fresh(mine, _ERASURES), mine.retention, timedelta(microseconds=1)
    await time("erase a record", lambda n: retention.erase(ids[n]), _ERASURES, records=1, scrubbed=True)
    for n in range(_ERASURES):
        await fresh(memory.acting_as(replace(IDENTITY, subject=f"customer-{n}")), 10)
    await time(
        "erase a subject's 10 records",
        lambda n: retention.erase(subject=f"customer-{n}"),
        _ERASURES,
        records=10,
        scrubbed=True,
    )
    await time("sweep, with nothing due", lambda _: retention.sweep(timedelta(days=365)), 5, records=0)
    await time(
        "count what a sweep would take", lambda _: retention.sweep(moment, dry_run=True), 5, more=False
    )
    # A scope of its own, so that the oldest records are not the corpus's.
    other = memory.acting_as(replace(IDENTITY, scope=replace(IDENTITY.scope, team="swept")))
    await corpus.fill(other, corpus.requests(100 * _ERASURES + 1))
    await time(
        "sweep 100 records", lambda _: other.retention.sweep(moment, limit=100), _ERASURES, records=100
    )


async def _reindex(time: _Rows, mine: ScopedMemory) -> None:
    after: UUID | None = None

    async def onward(_: int) -> object:
        nonlocal after
        rebuilt = await mine.index.rebuild(after=after, limit=200)
        after = rebuilt.resume_after
        return rebuilt

    await time("reindex 200 records", onward, 3, indexed=200)
