"""What the console and the command read: search, recurring failures, timelines and a recent estimate."""

import asyncio
from datetime import timedelta

import pytest
from msgspec.structs import replace

from agentexperience.core import Memory, Settings, UsageError, tool_succeeded
from agentexperience.core.block.eligibility import EligibilityPolicy
from agentexperience.core.copier import copy_records
from agentexperience.core.testing import ScriptedClock


async def found(mine, search, **filters):
    ids, after = [], None
    while True:
        page = await mine.lessons(search=search, after=after, **filters)
        ids += [each.id for each in page.items]
        if (after := page.next) is None:
            return ids


async def fail(mine, tool, *errors, fix=False, passed=True):
    async with mine.run("triage", task="the refund is stuck", recall=False) as run:
        for error in errors:
            run.record_call(tool, {"force": True}, error=error)
        if fix:
            run.record_call(tool, {"force": False}, result="ok")
        run.verdict(passed)
    return run.stored.id


async def counted(mine, limit=50):
    rows, after = [], None
    while True:
        page = await mine.failures(limit=limit, after=after)
        rows += [(f.tool, f.error_class, f.runs, f.calls, f.fixed_runs, f.fix) for f in page.items]
        if (after := page.next) is None:
            return rows


async def test_a_cancelled_call_is_no_recurring_failure(mine):
    await fail(mine, "search", asyncio.CancelledError(), passed=False)
    await fail(mine, "search", asyncio.CancelledError(), fix=True)
    id = await fail(mine, "refund", asyncio.CancelledError(), "exit 3", fix=True)

    assert await counted(mine) == [("refund", "exit 3", 1, 1, 1, id)]


async def test_search_finds_every_status_by_stem_number_or_task(mine, memory, identity, learn):
    locked = await learn(mine, "Refunds are locked for order 48213")
    failed = await learn(mine, "the refund bounced", passed=False, task_id="billing")
    await learn(memory.acting_as(replace(identity, scope=replace(identity.scope, team="b"))), "a refund")
    await mine.lifecycle.revoke(locked, reason="wrong")

    assert await found(mine, "REFUND", limit=1) == await found(mine, " ") == [failed, locked]
    assert await found(mine, "locks refund") == await found(mine, "48213") == [locked]
    assert await found(mine, "billing") == await found(mine, "refund", task_id="billing") == [failed]
    assert await found(mine, "refund", statuses=["Revoked"]) == [locked]
    assert await found(mine, "locked bounced") == []


@pytest.mark.parametrize("text", ["%", "_", "the", "zz' OR 1=1 --", "!refund | zz:*", '"zz\\', "zz\0\ud800"])
async def test_a_search_is_only_text(mine, learn, text):
    await learn(mine, "the refund is stuck")
    assert await found(mine, text) == []


async def test_paged_search_agrees_with_reading_everything(open_memory, identity):
    clock = ScriptedClock()
    mine = open_memory(clock=clock).acting_as(identity)
    words, runs = {"apple": 1, "pear": 2, "plum": 7, "quince": 40}, []
    for n in range(600):
        task = " ".join(word for word, every in words.items() if n % every == 0)
        runs.append(mine.run("rare" if n % 9 == 0 else "usual", task=task, recall=False))
        runs[-1].verdict(n % 5 > 0)
    for start in range(0, 600, 50):
        clock.advance(timedelta(seconds=1))
        await mine.finalize_all(runs[start : start + 50])
    numbers = {run.stored.id: n for n, run in enumerate(runs)}
    await mine.retention.erase(runs[280].stored.id)

    for filters in ({}, {"task_id": "rare"}, {"task_id": "usual"}, {"statuses": ["Quarantined"]}):
        listed = await found(mine, None, **filters)
        for search, every in {"plum": 7, "quince": 40, "apple plum pear": 14}.items():
            due = [id for id in listed if numbers[id] % every == 0]
            assert await found(mine, search, limit=3, **filters) == due


async def test_bad_input_is_named(mine):
    with pytest.raises(UsageError, match="at most 200 characters"):
        await mine.lessons(search="x" * 201)
    with pytest.raises(UsageError, match="cursor"):
        await mine.failures(after="1" + "f" * 24)
    with pytest.raises(UsageError, match="limit"):
        await mine.failures(limit=0)


async def test_failures_follow_revocation_and_erasure(mine):
    fixer = await fail(mine, "refund", "exit 3", "exit 3", fix=True)
    quarantined = await fail(mine, "refund", "exit 3", fix=True, passed=False)
    await fail(mine, "refund", "exit 3", passed=False)
    await fail(mine, "deploy", "no luck for customer 17")
    deploy = ("deploy", None, 1, 1, 0, None)
    assert await counted(mine) == await counted(mine, 1) == [deploy, ("refund", "exit 3", 3, 4, 2, fixer)]

    await mine.lifecycle.revoke(fixer, reason="wrong")
    assert await counted(mine, 1) == [("refund", "exit 3", 3, 4, 2, None), deploy]

    await mine.retention.erase(quarantined)
    assert await counted(mine) == [("refund", "exit 3", 2, 3, 1, None), deploy]


async def test_a_fix_that_the_policy_would_not_show_is_no_known_fix(mine, open_memory, identity):
    await fail(mine, "refund", "exit 3", fix=True)
    strict = open_memory(Settings(eligibility=EligibilityPolicy(min_confidence=0.9))).acting_as(identity)
    assert await counted(strict) == [("refund", "exit 3", 1, 1, 1, None)]


@pytest.mark.parametrize("url", ["postgres", "sealed"], indirect=True)
async def test_failures_and_search_move_with_a_copy(memory, mine, identity):
    async with Memory(":memory:") as source:
        theirs = source.acting_as(identity)
        await theirs.lifecycle.revoke(await fail(theirs, "deploy", "exit 1", fix=True), reason="wrong")
        await theirs.retention.erase(await fail(theirs, "refund", "exit 3"))
        await fail(theirs, "refund", "exit 3", fix=True)
        await copy_records(source, memory)
        assert len(await counted(mine)) == 2
        assert await counted(mine) == await counted(theirs)
        assert await found(mine, "stuck") == await found(theirs, "stuck")


async def test_the_timeline_marks_failures_and_fixes(mine):
    async with mine.run("triage", task="stuck", verify=tool_succeeded("test")) as run:
        run.record_call("test", {"fast": True}, error="exit 3")
        run.record_call("unlock", {}, result="ok")
        run.record_call("test", {"fast": False}, result="ok")
        run.record_call("notify", {}, error="exit 9")
    calls = (await mine.describe(run.stored.id)).timeline
    assert [(c.tool, c.error_class, c.fixed_by, c.fixes, c.part_of_fix) for c in calls] == [
        ("test", "exit 3", 3, (), False),
        ("unlock", None, None, (), True),
        ("test", None, None, (1,), True),
        ("notify", "exit 9", None, (), False),
    ]
    assert [row[:2] for row in await counted(mine)] == [("notify", "exit 9"), ("test", "exit 3")]


async def test_a_recent_estimate_is_reused_until_it_is_old_or_a_record_is_erased(
    open_memory, identity, learn, monkeypatch
):
    monkeypatch.setattr("agentexperience.core.flows.measuring.recent._CHEAP_RUNS", 1)
    monkeypatch.setattr("agentexperience.core.flows.measuring.recent._WAIT", 60)
    clock = ScriptedClock()
    memory = open_memory(clock=clock, holdout=1e-9)
    mine = memory.acting_as(identity)
    lesson = await learn(mine, "the refund is stuck")

    async def after_a_run(seconds):
        async with mine.run("triage", task="the refund is stuck") as run:
            run.verdict(False)
        clock.advance(timedelta(seconds=seconds))
        recent = await mine.benefit.recent()
        return recent.estimate.treatment.runs, recent.age_seconds

    assert [await after_a_run(seconds) for seconds in (0, 40, 40)] == [(1, 0), (1, 40), (3, 0)]
    await mine.retention.erase(lesson)
    assert (await mine.benefit.recent()).lessons == 0
