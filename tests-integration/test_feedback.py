"""Feedback on the lessons that a run was given, on every store."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    ComparativeEvaluation,
    HumanAssessment,
    Identity,
    Measure,
    Memory,
    ReusePolicy,
    Scope,
    Settings,
    StoreError,
    Timeouts,
    UsageError,
)
from agentexperience.core.copier import copy_records
from tools.testdb import execute

REQUEST = "the refund is stuck on a database lock"
STRANGER = Identity(principal="svc", scope=Scope("globex", "support", "refunds"))
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
SAME_TASK = Settings(reuse=ReusePolicy(same_task=True))
SLOW = Settings(timeouts=Timeouts(recall=20, finalize=30))


async def reuse(mine, passed=True, task_id="triage", **options):
    """Make a run that is given the lesson. Its own steps differ, so that it does not become a copy."""
    async with mine.run(task_id, task=REQUEST, **options) as run:
        assert run.block
        run.record_call("unlock", {}, result="ok")
        if passed is not None:
            run.verdict(passed)
    return run


async def tally(mine, id):
    record = await mine.get(id)
    return record.supporting, record.contradictions, record.status


def feedback(run_id, *exposed, **changes):
    return {
        "feedback_id": uuid4(),
        "run_id": run_id,
        "exposed": exposed,
        "run_outcome": "Verified",
        "measure": Measure("tool-calls", 7),
        "observed_at": NOON,
    } | changes


def evaluation(record, *attributed):
    return ComparativeEvaluation(
        evaluator_id="replay/1",
        run_id=record.source_run_id,
        round_id=record.payload.closed_round_id,
        benefit="Improved",
        attributed=attributed,
        evidence=record.payload.outcome.evidence,
        summary="Fewer calls; 'quoted'",
        evaluated_at=NOON,
    )


@pytest.fixture
async def lesson(mine, learn):
    return await learn(mine, REQUEST, fix=True)


async def test_a_thumbs_up_raises_confidence_once_for_each_principal(memory, mine, identity, lesson, events):
    run = await reuse(mine)

    first, again = [await mine.feedback.rate(run.id, helpful=True) for _ in range(2)]
    other = await memory.acting_as(replace(identity, principal="ada")).feedback.rate(
        str(run.id), helpful=True
    )

    assert [(r.outcome, r.counted, r.lessons[0].confidence) for r in (first, again, other)] == [
        ("Recorded", 1, 3 / 4),
        ("AlreadyRecorded", 1, 3 / 4),
        ("Recorded", 1, 4 / 5),
    ]
    assert await tally(mine, lesson) == (3, 0, "Validated")
    reported = [event.outcome for event in events if event.operation == "reuse_feedback"]
    assert reported == ["Recorded", "AlreadyRecorded", "Recorded"]


async def test_a_thumbs_down_withdraws_the_lesson_and_the_first_rating_stands(mine, lesson):
    run = await reuse(mine, passed=False)

    down, up = await mine.feedback.rate(run.id, helpful=False), await mine.feedback.rate(run.id, helpful=True)

    assert (down.benefit, down.counted, up.outcome, up.counted) == ("Harmed", 1, "Conflict", 0)
    assert await tally(mine, lesson) == (1, 1, "Contested")
    assert not (await mine.recall(REQUEST)).lessons


async def test_sixteen_clicks_at_once_count_once(mine, open_memory, identity, lesson):
    run = await reuse(mine)
    workers = [open_memory().acting_as(identity) for _ in range(2)]

    results = await asyncio.gather(*(each.feedback.rate(run.id, helpful=True) for each in workers * 8))

    assert Counter((r.outcome, r.counted) for r in results) == {
        ("Recorded", 1): 1,
        ("AlreadyRecorded", 1): 15,
    }
    assert await tally(mine, lesson) == (2, 0, "Validated")


async def test_people_who_rate_at_once_are_all_counted(memory, mine, identity, lesson):
    run = await reuse(mine)
    people = [memory.acting_as(replace(identity, principal=f"user-{n}")) for n in range(8)]

    await asyncio.gather(*(each.feedback.rate(run.id, helpful=True) for each in people))

    assert await tally(mine, lesson) == (9, 0, "Validated")


async def test_a_rating_says_why_nothing_was_counted(memory, mine, identity, lesson):
    unjudged, run = await reuse(mine, passed=None), await reuse(mine)
    padded = memory.acting_as(replace(identity, principal=" ada"))
    await mine.lifecycle.revoke(lesson, reason="wrong")

    results = [
        await mine.feedback.rate(unjudged.id, helpful=True),
        await memory.acting_as(STRANGER).feedback.rate(run.id, helpful=True),
        await mine.feedback.rate((await mine.get(lesson)).source_run_id, helpful=True),
        await mine.feedback.rate(run.id, helpful=True),
        await padded.feedback.rate(run.id, helpful=True),
    ]

    outcomes = ["RunNotStored", "RunNotStored", "NoLessonGiven", "Recorded", "Recorded"]
    assert [result.outcome for result in results] == outcomes
    assert all(result.reason and not result.counted for result in results)
    with pytest.raises(UsageError, match="True or False"):
        await mine.feedback.rate(run.id, helpful="false")


async def test_a_keyed_run_is_rated_by_the_id_of_any_invocation(mine, lesson):
    first = await reuse(mine, passed=None, key="ticket-7")
    async with mine.run("triage", task="thanks", key="ticket-7") as last:
        last.verdict(True)

    results = [await mine.feedback.rate(run.id, helpful=True) for run in (last, first)]

    assert [result.outcome for result in results] == ["Recorded", "AlreadyRecorded"]
    assert await tally(mine, lesson) == (2, 0, "Validated")


async def test_exposure_and_a_claim_move_nothing(mine, lesson):
    result = await mine.feedback.submit(**feedback(uuid4(), lesson, claimed_benefit="Improved"))

    assert (result.outcome, result.benefit) == ("Recorded", "Unknown")
    assert [each.disposition for each in result.lessons] == ["ExposureOnly"]
    assert (await mine.get(lesson)).revision == 1


async def test_an_evaluation_counts_for_what_it_attributes(mine, lesson):
    run, missing = await reuse(mine), uuid4()
    given = feedback(run.id, lesson, missing, comparative=evaluation(await mine.get(run.stored.id), lesson))

    first, again = await mine.feedback.submit(**given), await mine.feedback.submit(**given)

    assert {e.id: e.disposition for e in first.lessons} == {
        lesson: "EvidenceApplied",
        missing: "ExposureOnly",
    }
    assert again == replace(first, outcome="AlreadyRecorded")
    assert await tally(mine, lesson) == (2, 0, "Validated")


async def test_an_attribution_that_cannot_be_verified_is_dropped_whole(mine, learn, lesson):
    run = await reuse(mine)
    unseen = await learn(mine, "reset my password", "reset")
    human = HumanAssessment(
        assessment_id=uuid4(), benefit="Harmed", attributed=[lesson], rationale="bad", assessed_at=NOON
    )
    both = evaluation(await mine.get(run.stored.id), lesson, unseen)

    keyless = await mine.feedback.submit(**feedback(run.id, lesson, human=human))
    unexposed = await mine.feedback.submit(**feedback(run.id, lesson, unseen, comparative=both))

    assert "AssessmentKeyNotConfigured" in keyless.reason
    assert "NotExposed" in unexposed.reason
    assert {(r.outcome, r.benefit, r.source) for r in (keyless, unexposed)} == {
        ("Recorded", "Unknown", "None")
    }
    assert await tally(mine, lesson) == (1, 0, "Validated")


async def test_a_conflict_shows_what_is_stored_only_to_its_own_scope(memory, mine, lesson):
    given = feedback(uuid4(), lesson)
    await mine.feedback.submit(**given)

    own = await mine.feedback.submit(**given | {"trial_label": "b"})
    foreign = await memory.acting_as(STRANGER).feedback.submit(**given)

    assert (own.outcome, [(e.id, e.disposition) for e in own.lessons]) == ("Conflict", [(lesson, "Refused")])
    assert (foreign.outcome, foreign.lessons) == ("Conflict", ())


async def test_text_that_no_store_can_hold_is_invalid_and_leaves_the_id_free(mine, lesson):
    given = feedback(uuid4(), lesson)

    result = await mine.feedback.submit(**given | {"trial_label": "a\0"})

    assert (result.outcome, [error.path for error in result.errors]) == ("Invalid", ["TrialLabel"])
    assert (await mine.feedback.submit(**given)).outcome == "Recorded"


async def test_by_default_a_verdict_is_no_evidence(memory, mine, open_memory, identity, lesson):
    await reuse(mine)
    await memory.close()

    assert await tally(open_memory().acting_as(identity), lesson) == (1, 0, "Validated")


@pytest.mark.parametrize("how", ["plain", "keyed", "batch"])
async def test_a_verified_run_supports_its_lessons_once(open_memory, identity, mine, lesson, how):
    async with open_memory(SAME_TASK) as memory:
        theirs = memory.acting_as(identity)
        if how == "batch":
            run = theirs.run("triage", task=REQUEST)
            await run.start()
            run.verdict(True)
            await theirs.finalize_all([run])
        elif how == "keyed":
            run = await reuse(theirs, passed=None, key="ticket-7")
            await theirs.settle("ticket-7", passed=True)
        else:
            run = await reuse(theirs)
    assert await tally(mine, lesson) == (2, 0, "Validated")

    events = []
    async with open_memory(SAME_TASK, on_event=events.append) as memory:
        await memory.acting_as(identity).finalize(run.id)

    assert [e.outcome for e in events if e.operation == "reuse_evidence"] == ["Replay"]
    assert await tally(mine, lesson) == (2, 0, "Validated")


@pytest.mark.parametrize(
    ("passed", "task_id", "contradict", "expected"),
    [
        (False, "triage", False, (1, 0, "Validated")),
        (False, "triage", True, (1, 1, "Contested")),
        (True, "another", True, (1, 0, "Validated")),
    ],
)
async def test_a_failure_contradicts_only_if_asked_and_another_task_says_nothing(
    open_memory, identity, mine, lesson, passed, task_id, contradict, expected
):
    policy = ReusePolicy(same_task=True, contradict_on_failure=contradict)
    async with open_memory(Settings(reuse=policy)) as memory:
        await reuse(memory.acting_as(identity), passed, task_id)

    assert await tally(mine, lesson) == expected


async def test_a_fault_in_the_evidence_is_reported_and_the_run_is_stored(
    open_memory, identity, lesson, monkeypatch
):
    async def unreachable(*_):
        raise StoreError("unreachable")

    events = []
    async with open_memory(SAME_TASK, on_event=events.append) as memory:
        mine = memory.acting_as(identity)
        async with mine.run("triage", task=REQUEST) as run:
            monkeypatch.setattr(memory.store, "get", unreachable)
            run.verdict(True)

    assert run.stored.status == "Validated"
    assert [(e.operation, e.outcome) for e in events if e.failed] == [("reuse_evidence", "Failed")]


async def test_an_erased_lesson_takes_no_feedback(database, identity, learn):
    async with Memory(database.app_url, settings=SLOW) as memory:
        mine = memory.acting_as(identity)
        lesson = await learn(mine, REQUEST)
        run = await reuse(mine)
        purge = "SELECT agent_experience.purge_experience_record($1, $2, $3, $4, $5, $6, $7, NULL, now())"
        await execute(database.owner_url, purge, lesson, *identity.scope.fields)
        given = feedback(run.id, lesson)

        assert (await mine.feedback.submit(**given)).outcome == "Invalid"
        assert await mine.feedback.get(given["feedback_id"]) is None
        assert (await mine.feedback.rate(run.id, helpful=True)).outcome == "NoLessonGiven"


async def test_a_copy_carries_feedback(database, identity, learn):
    async with Memory(":memory:", settings=SLOW) as source, Memory(database.app_url) as target:
        old, new = source.acting_as(identity), target.acting_as(identity)
        lesson = await learn(old, REQUEST)
        run = await reuse(old)
        compared = evaluation(await old.get(run.stored.id), lesson)
        ids = [
            (await old.feedback.rate(run.id, helpful=True)).feedback_id,
            (
                await old.feedback.submit(**feedback(run.id, lesson, uuid4(), comparative=compared))
            ).feedback_id,
            (await old.feedback.submit(**feedback(run.id, uuid4()))).feedback_id,
        ]

        for _ in range(2):
            await copy_records(source, target)

        stored = [await old.feedback.get(id) for id in ids]
        assert all(stored)
        assert [await new.feedback.get(id) for id in ids] == stored
        assert (await new.feedback.rate(run.id, helpful=True)).outcome == "AlreadyRecorded"
        assert await tally(new, lesson) == (3, 0, "Validated")
