"""Taking part in the holdout, and what each store keeps and sums up of it."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from uuid import UUID

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Memory, Scope, Settings, Timeouts, check
from agentexperience.core.benefit.policy import BenefitPolicy
from agentexperience.core.copier import copy_records
from agentexperience.core.errors import StoreError, UsageError
from agentexperience.core.record.time import Instant
from agentexperience.core.record.trials import Arms, Sums, Tallies, Tally
from tools import testdb

TASK = "refund the duplicate charge on the invoice"
ALL, NONE = 1.0, 1e-12
"""Rates at which every run is held out, and as good as none."""
MEASURE_ONLY = Settings(benefit=BenefitPolicy(enabled=False))


@pytest.fixture
def at(open_memory, identity, events):
    """The test's scope, in a new worker with this holdout."""

    def at(rate, settings=MEASURE_ONLY, **options):
        return open_memory(settings, holdout=rate, on_event=events.append, **options).acting_as(identity)

    return at


@pytest.fixture
async def lesson(mine, learn):
    return await learn(mine, TASK, fix=True)


async def tallies(mine, days_on=0, **options):
    await mine._runtime.tasks.drain()
    now = Instant.of(datetime.now(UTC) + timedelta(days_on))
    return await mine._runtime.store.trials.tallies(mine._access, now=now, **options)


async def counts(mine, **options):
    """Return the verified, unverified and pending runs of the treatment arm, then of the holdout."""
    arms = (await tallies(mine, **options)).overall
    return [(each.verified, each.not_verified, each.pending) for each in (arms.treatment, arms.holdout)]


async def attempt(mine, passed=None, *, model=None, tokens=None, task=TASK, **options):
    async with mine.run("triage", task=task, **options) as run:
        run.set_model(model)
        run.record_call("look", error="exit 1")
        run.record_call("look", result="ok")
        if tokens is not None:
            run.add_usage(tokens)
        if passed is not None:
            run.verdict(passed)
    return run


def outcomes(events, operation):
    return [event.outcome for event in events if event.operation == operation]


async def test_a_held_out_run_gets_nothing_and_leaves_no_exposure(at, mine, lesson, events):
    run = await attempt(at(ALL), False, tokens=30)

    assert (run.arm, run.block, run.recalled.block, run.recalled.lessons) == ("Holdout", "", "", ())
    assert [(e.outcome, e.experience_ids) for e in events if e.operation == "inject"] == [
        ("Withheld", (lesson,))
    ]
    assert (outcomes(events, "record_holdout"), outcomes(events, "record_injection")) == (["Recorded"], [])
    assert run._journal.exposures == []
    held = Tally(
        not_verified=1, failed_calls=Sums(1, 1, 1), tool_calls=Sums(1, 2, 4), tokens=Sums(1, 30, 900)
    )
    found = await tallies(mine)
    assert found.overall == Arms(holdout=held)
    assert [(each.id, each.task_id, each.arms) for each in found.lessons] == [
        (lesson, "triage", found.overall)
    ]


async def test_both_estimates_compare_the_arms(at, mine, lesson):
    await attempt(at(ALL), False)
    await attempt(at(ALL))
    given = await attempt(at(NONE), True)

    ours, contracts = await mine.benefit.estimate(), await mine.benefit.contract_estimate()

    assert (given.arm, bool(given.block)) == ("Treatment", True)
    assert (ours.treatment.verified, ours.holdout.runs, ours.verdict) == (1, 2, "NoEvidence")
    overall = contracts.overall
    assert (overall.treatment.successes, overall.holdout.runs, overall.pending) == (1, 1, 1)
    assert [each.experience_id for each in contracts.lessons] == [lesson]


async def test_nothing_is_kept_without_a_holdout_or_a_lesson(at, mine, lesson, events):
    plain, keyed = await attempt(mine, True), await attempt(mine, True, key="k")
    unrelated = await attempt(at(ALL), True, task="rotate signing keys")

    assert [plain.arm, keyed.arm, unrelated.arm, plain.provider_arm("mem0")] == [None] * 4
    assert await tallies(mine) == Tallies()
    assert not [event for event in events if "holdout" in event.operation]


def broken(*_):
    raise RuntimeError


@pytest.mark.parametrize(
    "hook", [{"may_store": lambda *_: False}, {"may_store": broken}, {"reflector": broken}]
)
async def test_the_verdict_counts_whatever_becomes_of_the_record(at, mine, lesson, hook):
    await attempt(at(ALL, **hook), True)

    assert await counts(mine) == [(0, 0, 0), (1, 0, 0)]


async def test_a_run_that_ends_without_a_verdict_is_not_verified(at, mine, lesson):
    worker = at(ALL)
    await attempt(worker)
    await attempt(worker, verify=check("ok", broken))
    with pytest.raises(RuntimeError):
        async with worker.run("triage", task=TASK):
            broken()

    assert await counts(mine) == [(0, 0, 0), (0, 3, 0)]


async def test_a_run_that_never_ends_is_pending_until_its_deadline(at, lesson):
    worker = at(ALL)
    await worker.run("triage", task=TASK).start()

    assert await counts(worker, days_on=6) == [(0, 0, 0), (0, 0, 1)]
    assert await counts(worker, days_on=8) == [(0, 0, 0), (0, 1, 0)]


async def test_runs_finalized_together_count(at, mine, lesson):
    worker = at(ALL)
    runs = [worker.run("triage", task=TASK) for _ in range(3)]
    for run in runs:
        await run.start()
    runs[0].verdict(True)
    runs[1].verdict(False)
    await worker.finalize_all(runs)

    assert await counts(mine) == [(0, 0, 0), (1, 2, 0)]


async def test_an_outcome_that_overtakes_its_assignment_is_kept(at, mine, lesson, monkeypatch):
    worker, ended = at(ALL), asyncio.Event()
    trials = worker._runtime.store.trials
    assign, end = trials.assign, trials.end

    async def late(*args):
        await ended.wait()
        return await assign(*args)

    async def early(*args):
        written = await end(*args)
        ended.set()
        return written

    monkeypatch.setattr(trials, "assign", late)
    monkeypatch.setattr(trials, "end", early)
    await attempt(worker, True)

    assert await counts(mine) == [(0, 0, 0), (1, 0, 0)]
    assert len((await tallies(mine)).lessons) == 1


async def test_a_failed_write_is_reported_and_costs_the_run_nothing(at, lesson, events, monkeypatch):
    async def down(*_):
        raise StoreError("down")

    worker = at(NONE)
    monkeypatch.setattr(worker._runtime.store.trials, "assign", down)
    run = await attempt(worker, True)

    assert (bool(run.block), run.stored.status) == (True, "Validated")
    assert outcomes(events, "record_holdout") == ["NotRecorded"]


async def test_a_keyed_run_keeps_its_arm_adds_up_and_is_settled_anywhere(at, mine, lesson):
    turns = [await attempt(worker, key="k", tokens=10) for worker in (at(ALL), at(NONE), mine)]
    assert [(turn.arm, turn.block) for turn in turns] == [("Holdout", "")] * 3
    assert await counts(mine) == [(0, 0, 0), (0, 0, 1)]

    await mine.settle("k", passed=True)
    assert (await tallies(mine)).overall.holdout == Tally(
        verified=1, failed_calls=Sums(1, 3, 9), tool_calls=Sums(1, 6, 36), tokens=Sums(1, 30, 900)
    )
    assert (await attempt(mine, key="k")).block == ""

    await mine.settle("k", passed=False)
    await mine.settle("k", passed=True)
    assert await counts(mine) == [(0, 0, 0), (0, 1, 0)]


async def test_a_keyed_run_that_had_lessons_before_the_holdout_stays_out(at, mine, lesson):
    await attempt(mine, key="k")
    later = await attempt(at(ALL), True, key="k")

    assert (later.arm, bool(later.block), await tallies(mine)) == (None, True, Tallies())


async def test_a_sweep_records_the_outcome(at, mine, lesson):
    await attempt(at(ALL), key="k")
    await at(0, clock=lambda: datetime.now(UTC) + timedelta(8)).sweep()

    assert await counts(mine) == [(0, 0, 0), (0, 1, 0)]


async def test_a_paused_run_stays_pending_and_keeps_its_arm(at, mine, lesson):
    async with at(ALL).run("triage", task=TASK) as run:
        run.add_usage(5)
        state = json.loads(json.dumps(run.pause()))
    assert await counts(mine) == [(0, 0, 0), (0, 0, 1)]

    resumed = mine.run("triage")
    resumed.resume(state)
    async with resumed:
        resumed.record_call("refund", {"force": True}, error="exit 3")
        assert (resumed.arm, await resumed.hint()) == ("Holdout", "")
        resumed.add_usage(2)
        resumed.verdict(True)

    held = (await tallies(mine)).overall.holdout
    assert (held.verified, held.tokens) == (1, Sums(1, 7, 49))


async def test_a_run_that_is_only_due_a_hint_takes_part(at, mine, lesson, events):
    for rate in (NONE, ALL):
        async with at(rate).run("triage", task="rotate signing keys") as run:
            assert run.arm is None
            run.record_call("refund", {"force": True}, error="exit 3")
            assert bool(await run.hint()) == (rate == NONE)

    assert outcomes(events, "recall") == ["Hinted", "Withheld"]
    assert await counts(mine) == [(0, 1, 0), (0, 1, 0)]


async def test_only_the_first_lessons_of_a_run_are_compared(at, mine, lesson, learn):
    first = await learn(mine, "rotate signing keys", "rotate")
    async with at(NONE).run("triage", task="rotate signing keys") as run:
        run.record_call("refund", {"force": True}, error="exit 3")
        assert await run.hint()

    assert [each.id for each in (await tallies(mine)).lessons] == [first]
    assert {each.experience_id for each in (await mine.benefit.contract_estimate()).lessons} == {
        first,
        lesson,
    }


async def test_a_held_out_run_stages_nothing_and_still_gets_its_notices(at, mine, lesson, learn, events):
    other, thread = await learn(mine, "rotate signing keys", "rotate"), {}

    async def turn(worker, task):
        run = worker.run("triage", task=task)
        await run.start(thread=thread)
        await run.finish()
        return run

    await turn(mine, "rotate signing keys")
    await mine.lifecycle.revoke(other, reason="wrong")
    held = await turn(at(ALL), TASK)
    assert (held.recalled.withdrawn, held.recalled.withheld) == ((other,), (lesson,))
    assert (str(other) in held.block, "refund" in held.block) == (True, False)

    later = (await turn(mine, TASK)).recalled
    assert ([each.id for each in later.lessons], later.withdrawn) == ([lesson], ())
    assert outcomes(events, "inject") == ["Injected", "Retracted", "Injected"]


async def test_tallies_split_by_model_and_keep_to_the_window_and_the_scope(
    at, memory, mine, identity, lesson
):
    await attempt(at(ALL, clock=lambda: datetime.now(UTC) - timedelta(3)), False, model=" small ")
    await attempt(at(ALL), False)

    split = await tallies(mine, by_model=True)
    assert {name: each.lessons[0].arms.holdout.not_verified for name, each in split.by_model.items()} == {
        "small": 1,
        "unknown": 1,
    }
    assert replace(split, by_model={}) == await tallies(mine)
    recent = await at(0, Settings(benefit=BenefitPolicy(window=timedelta(1)))).benefit.estimate()
    assert (recent.holdout.runs, recent.lessons[0].holdout.runs) == (1, 1)
    contracts = await mine.benefit.contract_estimate(by_model=True)
    assert [each.model for each in contracts.by_consuming_model] == ["small", "unknown"]
    assert (await mine.benefit.contract_estimate(window=timedelta(1))).overall.holdout.runs == 1
    other = memory.acting_as(replace(identity, scope=Scope("acme", "support", "refunds", team="b")))
    assert (await tallies(other), (await other.benefit.contract_estimate()).lessons) == (Tallies(), ())


async def test_a_provider_is_measured_apart_from_our_lessons(at, mine, monkeypatch):
    monkeypatch.setattr("agentexperience.core.flows.measuring.estimates._PAGE", 2)
    worker = at(ALL)
    for number in range(5):
        async with worker.run("triage", recall=False, run_id=UUID(int=number + 1)) as run:
            assert [run.provider_arm("mem0"), run.provider_arm("mem0"), run.arm] == [
                "Holdout",
                "Holdout",
                None,
            ]
            run.verdict(number < 2)

    assert await counts(mine, provider="mem0") == [(0, 0, 0), (2, 3, 0)]
    assert await tallies(mine) == await tallies(mine, provider="zep") == Tallies()
    contracts = await mine.benefit.contract_estimate(provider="mem0")
    assert (contracts.overall.holdout.runs, contracts.overall.holdout.successes, contracts.lessons) == (
        5,
        2,
        (),
    )
    with pytest.raises(UsageError, match="key"):
        await mine.benefit.estimate(provider="no spaces")


async def test_the_contracts_rows_are_read_across_pages(at, mine, lesson, learn, monkeypatch):
    await learn(mine, TASK, "credit", fix=True)
    worker = at(ALL)
    for _ in range(4):
        await attempt(worker, False)
    whole = await mine.benefit.contract_estimate()
    monkeypatch.setattr("agentexperience.core.flows.measuring.estimates._PAGE", 3)

    assert [each.comparison.holdout.runs for each in whole.lessons] == [4, 4]
    assert await mine.benefit.contract_estimate() == whole


@pytest.mark.parametrize("tokens", [-1, 1.5, "7", True, 2**63])
async def test_a_count_of_tokens_that_is_none_is_reported_and_left_out(at, mine, lesson, events, tokens):
    await attempt(at(ALL), True, tokens=tokens)

    held = (await tallies(mine)).overall.holdout
    assert (held.verified, held.tokens) == (1, Sums())
    assert [event.operation for event in events if event.failed] == ["capture"]


async def test_a_scope_keeps_its_latest_view(memory, mine):
    trials = memory.store.trials
    assert await trials.read_view(mine._access) is None
    for text in ("old", "new"):
        await trials.write_view(mine._access, text)

    assert await trials.read_view(mine._access) == "new"


async def test_a_copy_moves_the_measurements(tmp_path, database, identity, learn):
    source = Memory(tmp_path / "old.db", holdout=ALL, settings=MEASURE_ONLY)
    async with source, Memory(database.app_url) as target:
        old, new = source.acting_as(identity), target.acting_as(identity)
        await learn(old, TASK, fix=True)
        await attempt(old, False, tokens=3, model="small")
        async with old.run("triage", task=TASK, key="k") as run:
            run.provider_arm("mem0")
        await copy_records(source, target)
        for each in (old, new):
            await each.settle("k", passed=True)

        assert await counts(new) == [(0, 0, 0), (1, 1, 0)]
        for options in ({"by_model": True}, {"provider": "mem0"}):
            assert await tallies(new, **options) == await tallies(old, **options)
            assert await new.benefit.contract_estimate(**options) == await old.benefit.contract_estimate(
                **options
            )


async def test_the_hosts_transaction_does_not_hold_the_outcome(database, identity, learn):
    async with Memory(database.app_url, holdout=ALL) as memory:
        mine = memory.acting_as(identity)
        await learn(mine, TASK)
        run = mine.run("triage", task=TASK)
        await run.start()
        run.verdict(True)
        connection = await asyncpg.connect(database.app_url)
        async with connection.transaction():
            await mine.finalize(run, transaction=connection)
        await connection.close()

        assert await counts(mine) == [(0, 0, 0), (1, 0, 0)]


async def test_without_our_schema_only_the_contracts_estimate_has_figures(database, identity, learn, events):
    await testdb.execute(database.superuser_url, "DROP SCHEMA agent_experience_python CASCADE")
    async with Memory(database.app_url, holdout=ALL, settings=MEASURE_ONLY, on_event=events.append) as memory:
        mine = memory.acting_as(identity)
        await learn(mine, TASK)
        async with mine.run("triage", task=TASK) as run:
            run.provider_arm("mem0")
            run.verdict(True)

        assert not (await mine.benefit.estimate()).tracked
        for provider in (None, "mem0"):
            assert (await mine.benefit.contract_estimate(provider=provider)).overall.holdout.successes == 1
        assert outcomes(events, "record_holdout_outcome") == ["NotTracked"]


async def test_a_keyed_run_that_could_not_join_gets_no_hint(at, lesson, monkeypatch):
    async def down(*_):
        raise StoreError("down")

    worker = at(ALL)
    monkeypatch.setattr(worker._runtime.store, "read_run", down)
    async with worker.run("triage", task=TASK, key="k") as run:
        run.record_call("refund", {"force": True}, error="exit 3")

        assert (run.block, await run.hint(), run.arm, run.provider_arm("mem0")) == ("", "", None, None)


async def test_long_reads_leave_sqlite_free_to_recall(tmp_path, identity, learn):
    async with Memory(tmp_path / "lessons.db", settings=Settings(timeouts=Timeouts(recall=10))) as memory:
        mine, done = memory.acting_as(identity), threading.Event()
        await learn(mine, TASK)
        scans = asyncio.gather(*(memory.store.database.scan(lambda _: done.wait()) for _ in range(4)))
        found = await mine.recall(TASK)
        done.set()
        await scans

    assert len(found.lessons) == 1
