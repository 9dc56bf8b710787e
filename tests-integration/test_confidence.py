"""Evidence moving a record's confidence, on every store."""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from uuid import uuid4

import pytest

from agentexperience.core import ConfidencePolicy, Identity, Memory, Scope, Settings
from agentexperience.core.copier import copy_records
from agentexperience.core.testing.embedder import ScriptedEmbedder

REQUEST = "the refund is stuck on a database lock"
STRANGER = Identity(principal="svc", scope=Scope("globex", "support", "refunds"))
TRUSTING = Settings(confidence=ConfidencePolicy(mode="TrustHostSuppliedIdentifiers"))


def observation(**changes):
    return {
        "event_id": uuid4(),
        "evidence_id": uuid4(),
        "kind": "Supporting",
        "source": "Machine",
        "run_id": uuid4(),
        "round_id": uuid4(),
        "reason": "reused, and the checks passed",
        "producer": "ci",
        "occurred_at": datetime(2026, 3, 2, tzinfo=UTC),
    } | changes


def resubmitted(seen):
    return seen | {"event_id": uuid4(), "evidence_id": uuid4()}


async def recalled(mine):
    return [lesson.id for lesson in (await mine.recall(REQUEST)).lessons]


@pytest.fixture
def memory(open_memory, events):
    return open_memory(TRUSTING, on_event=events.append)


async def test_support_raises_the_score_and_is_on_record(mine, learn, events):
    id = await learn(mine, REQUEST)

    result = await mine.confidence.apply(id, **observation(detail="green"))

    record, history = await mine.get(id), await mine.lifecycle.history(id)
    assert (result.outcome, result.counted, result.revision) == ("Applied", True, 2)
    assert (record.confidence, record.supporting, record.revision) == (3 / 4, 2, 2)
    assert [event.confidence for event in history.events] == [None, result.update]
    assert [row.update for row in (await mine.confidence.evidence(id)).items] == [result.update]
    assert [e.outcome for e in events if e.operation == "confidence.apply"] == ["Applied"]


async def test_sixteen_submissions_of_one_observation_count_once(mine, open_memory, identity, learn):
    id, seen = await learn(mine, REQUEST), observation()
    workers = [open_memory(TRUSTING).acting_as(identity) for _ in range(4)] * 4

    results = await asyncio.gather(*(each.confidence.apply(id, **resubmitted(seen)) for each in workers))

    record = await mine.get(id)
    assert Counter((r.outcome, r.counted) for r in results) == {("Applied", True): 1, ("Applied", False): 15}
    assert (record.supporting, record.revision) == (2, 2)
    assert len((await mine.confidence.evidence(id)).items) == 16


async def test_concurrent_independent_observations_all_count(mine, learn):
    id = await learn(mine, REQUEST)

    await asyncio.gather(*(mine.confidence.apply(id, **observation()) for _ in range(8)))

    assert (await mine.get(id)).confidence == 10 / 11


async def test_a_retry_gets_the_first_answer_and_a_changed_one_conflicts(mine, learn):
    id, seen = await learn(mine, REQUEST), observation()
    first = await mine.confidence.apply(id, **seen)
    await mine.confidence.apply(id, **observation())

    again = await mine.confidence.apply(id, **seen)
    changed = await mine.confidence.apply(id, **seen | {"kind": "Contradicting"})

    assert (again.update, again.revision, again.replay, first.replay) == (first.update, 2, True, False)
    assert (changed.outcome, (await mine.get(id)).revision) == ("Conflict", 3)


@pytest.mark.parametrize("name", ["event_id", "evidence_id"])
@pytest.mark.parametrize("duplicate", [False, True])
async def test_an_id_taken_in_another_scope_conflicts(mine, memory, learn, name, duplicate):
    stranger, theirs, seen = memory.acting_as(STRANGER), observation(), observation()
    id = await learn(mine, REQUEST)
    await stranger.confidence.apply(await learn(stranger, REQUEST), **theirs)
    await mine.confidence.apply(id, **seen)

    request = resubmitted(seen) if duplicate else observation()
    result = await mine.confidence.apply(id, **request | {name: theirs[name]})

    assert (result.outcome, len((await mine.confidence.evidence(id)).items)) == ("Conflict", 1)


async def test_another_scope_sees_nothing(mine, memory, learn):
    id, theirs = await learn(mine, REQUEST), memory.acting_as(STRANGER).confidence
    await mine.confidence.apply(id, **observation())

    results = [await theirs.apply(id, **observation()), await theirs.report(id), await theirs.evidence(id)]

    assert [each.outcome for each in results] == ["NotFound"] * 3


@pytest.mark.pgvector
async def test_a_contradiction_withdraws_the_lesson_and_its_vector(open_memory, identity, learn):
    mine = open_memory(TRUSTING, embedder=ScriptedEmbedder()).acting_as(identity)
    id = await learn(mine, REQUEST)
    await mine.index.rebuild()
    assert await recalled(mine) == [id]

    result = await mine.confidence.apply(id, **observation(kind="Contradicting"))

    assert (result.status, (await mine.get(id)).confidence, await recalled(mine)) == ("Contested", 0.5, [])
    assert await mine._runtime.vectors.index.remove(mine._access, [id]) == 0


async def test_the_best_supported_copy_stands_for_a_lesson(mine, learn):
    older, newer = await learn(mine, REQUEST), await learn(mine, REQUEST)
    assert await recalled(mine) == [newer]

    await mine.confidence.apply(older, **observation())

    assert await recalled(mine) == [older]


async def test_the_ledger_is_read_in_pages(mine, learn):
    id, first, second = await learn(mine, REQUEST), observation(), observation()
    requests = [first, resubmitted(first), second, resubmitted(second), resubmitted(first)]
    for request in requests:
        await mine.confidence.apply(id, **request)

    listed, after = [], None
    while (page := await mine.confidence.evidence(id, limit=2, after=after)).items:
        listed += [row.update.evidence_id for row in page.items]
        after = page.next_after

    assert listed == [request["evidence_id"] for request in requests]
    assert (await mine.confidence.evidence(id, limit=0)).outcome == "Invalid"


@pytest.mark.parametrize("detail", ["a\0b", "\ud800", "aexp-sealed:v1:x"])
async def test_a_detail_that_cannot_be_stored_is_refused(mine, learn, detail):
    result = await mine.confidence.apply(await learn(mine, REQUEST), **observation(detail=detail))

    assert (result.outcome, [each.path for each in result.errors]) == ("Invalid", ["Confidence.Detail"])


@pytest.mark.postgres
async def test_a_copy_carries_evidence_and_its_keys(database, identity, learn):
    async with (
        Memory(":memory:", settings=TRUSTING) as source,
        Memory(database.app_url, settings=TRUSTING) as target,
    ):
        here, there, seen = source.acting_as(identity), target.acting_as(identity), observation(detail="x")
        id = await learn(here, REQUEST)
        for request in (seen, resubmitted(seen), observation(source="Human", round_id=None)):
            await here.confidence.apply(id, **request)

        await copy_records(source, target)

        assert await there.confidence.evidence(id) == await here.confidence.evidence(id)
        assert await there.lifecycle.history(id) == await here.lifecycle.history(id)
        repeated = await there.confidence.apply(id, **resubmitted(seen))
        assert (repeated.outcome, repeated.counted) == ("Applied", False)
