"""Changing a record's status, on every store."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import Authorization, Identity, Memory, Scope, UsageError
from agentexperience.core.copier import copy_records
from agentexperience.core.ports import Access
from agentexperience.core.recall.indexing import entry_for
from agentexperience.core.record.values import Status
from agentexperience.core.testing.embedder import ScriptedEmbedder
from tools.testdb import execute

REQUEST = "the refund is stuck on a database lock"
OTHER = "reset the password of my account"
STRANGER = Identity(principal="svc", scope=Scope("globex", "support", "refunds"))


def revocation(**changes):
    return {
        "event_id": uuid4(),
        "prior_status": "Validated",
        "current_status": "Revoked",
        "expected_revision": 1,
        "reason": "wrong",
        "producer": "review",
        "occurred_at": datetime(2026, 3, 2, tzinfo=UTC),
    } | changes


def access(identity):
    return Access(Authorization.of(identity.principal, identity.scope), identity.scope)


async def recalled(mine, request=REQUEST):
    found = await mine.recall(request)
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


async def test_a_warm_reader_elsewhere_stops_seeing_a_revoked_lesson(
    mine, open_memory, identity, learn, events
):
    id, other = await learn(mine, REQUEST), await learn(mine, OTHER, "reset")
    reader = open_memory().acting_as(identity)
    assert await recalled(reader) == [id]

    result = await mine.lifecycle.revoke(str(id), reason="wrong")

    assert (result.outcome, result.revision, result.copies, result.same_steps) == ("Committed", 2, 0, 0)
    assert [(e.outcome, e.experience_ids) for e in events if e.operation == "lifecycle.commit"] == [
        ("Committed", (id,))
    ]
    assert (await recalled(reader), await recalled(reader, OTHER)) == ([], [other])
    again = await learn(mine, REQUEST)
    assert await recalled(reader) == [again]


@pytest.mark.parametrize(
    ("call", "status"), [("revoke", "Revoked"), ("contest", "Contested"), ("mark_stale", "Stale")]
)
async def test_a_withdrawn_record_leaves_the_index_and_cannot_return(
    memory, mine, identity, learn, call, status
):
    id = await learn(mine, REQUEST)
    before = await memory.store.postings(access(identity), ["refund"])

    await getattr(mine.lifecycle, call)(id, reason="no longer so")

    after = await memory.store.postings(access(identity), ["refund"])
    assert (len(before.blocks), list(after.blocks), after.state.wordings) == (1, [], 0)
    assert after.state.epoch != before.state.epoch
    refused = await mine.lifecycle.reinforce(id, reason="on second thought")
    assert (refused.outcome, refused.current_status) == ("TransitionNotAllowed", status)


async def test_the_next_copy_stands_in_and_the_revoked_run_is_not_counted(mine, learn):
    ids = [await learn(mine, REQUEST) for _ in range(3)]

    await mine.lifecycle.revoke(ids[2], reason="reopened", copies=False)

    [lesson] = (await mine.recall(REQUEST)).lessons
    assert (lesson.id, lesson.verified_runs) == (ids[1], 2)
    await mine.lifecycle.reinforce(ids[0], reason="reviewed")
    assert await recalled(mine) == [ids[0]]


async def test_copies_go_too_and_other_requests_only_when_asked(memory, mine, learn, monkeypatch):
    monkeypatch.setattr("agentexperience.core.flows.governing.lifecycle._BATCH", 2)
    id = await learn(mine, f"{REQUEST} 4411")
    for number in range(4):
        await learn(
            mine, f"Why is a refund {number}907 stuck on the database lock?", metadata={"n": str(number)}
        )
    elsewhere = await learn(mine, OTHER)
    kept = {await learn(mine, REQUEST, "unlock"), await learn(mine, REQUEST, task_id="audit")}
    theirs = await learn(memory.acting_as(STRANGER), REQUEST)

    first = await mine.lifecycle.revoke(id, reason="wrong")
    assert (first.outcome, first.copies, first.same_steps) == ("Committed", 4, 1)
    assert (set(await recalled(mine)), await recalled(mine, OTHER)) == (kept, [elsewhere])

    second = await mine.lifecycle.revoke(id, reason="wrong", same_steps=True)
    assert (second.outcome, second.copies, second.same_steps) == ("Committed", 1, 0)
    assert (await mine.lifecycle.revoke(id, reason="wrong")).outcome == "TransitionNotAllowed"
    assert await recalled(memory.acting_as(STRANGER)) == [theirs]


async def test_revoking_a_failed_run_leaves_the_lesson_with_its_steps(mine, learn):
    id, failed = await learn(mine, REQUEST), await learn(mine, REQUEST, passed=False)

    result = await mine.lifecycle.revoke(failed, reason="noise")

    assert (result.outcome, result.copies, await recalled(mine)) == ("Committed", 0, [id])


async def test_of_sixteen_commits_at_one_revision_exactly_one_lands(mine, open_memory, identity, learn):
    id = await learn(mine, REQUEST)
    writers = [open_memory().acting_as(identity).lifecycle for _ in range(4)] * 4

    results = await asyncio.gather(*(writer.commit(id, **revocation()) for writer in writers))

    assert Counter((each.outcome, each.revision) for each in results) == {
        ("Committed", 2): 1,
        ("StaleRevision", 2): 15,
    }
    history = await mine.lifecycle.history(id)
    assert [(each.current_status, each.actor) for each in history.events] == [
        ("Validated", "svc"),
        ("Revoked", "svc"),
    ]


async def test_opposite_supersessions_at_once_leave_one_record_standing(mine, open_memory, identity, learn):
    theirs = open_memory().acting_as(identity)
    for _ in range(5):
        a, b = await learn(mine, REQUEST), await learn(mine, REQUEST)

        results = await asyncio.gather(
            mine.lifecycle.supersede(a, b, reason="newer"), theirs.lifecycle.supersede(b, a, reason="newer")
        )

        assert sorted(each.outcome for each in results) == ["Committed", "ReplacementNotAllowed"]
        assert sorted([(await mine.get(id)).status for id in (a, b)]) == ["Superseded", "Validated"]


async def test_a_revocation_that_is_overtaken_tries_again(
    memory, mine, open_memory, identity, learn, monkeypatch
):
    id = await learn(mine, REQUEST)
    commit, rival = memory.store.ledger.commit, open_memory().acting_as(identity)

    async def overtaken(*arguments):
        await rival.lifecycle.reinforce(id, reason="reviewed")
        return await commit(*arguments)

    monkeypatch.setattr(memory.store.ledger, "commit", overtaken)
    result = await mine.lifecycle.revoke(id, reason="wrong")

    assert (result.outcome, result.revision, result.event.prior_status) == ("Committed", 3, "Reinforced")


async def test_a_retry_gets_the_first_answer_and_any_other_use_of_its_id_conflicts(memory, mine, learn):
    id, request, stranger = await learn(mine, REQUEST), revocation(), memory.acting_as(STRANGER)

    first, *retries = await asyncio.gather(*(mine.lifecycle.commit(id, **request) for _ in range(3)))

    assert (first.outcome, retries) == ("Committed", [first, first])
    assert (await mine.lifecycle.commit(id, **request | {"reason": "other"})).outcome == "Conflict"
    for target in (id, await learn(stranger, REQUEST)):
        assert (await stranger.lifecycle.commit(target, **request)).outcome == "Conflict"


async def test_a_bad_request_or_another_scope_changes_nothing(memory, mine, learn):
    id, stranger = await learn(mine, REQUEST), memory.acting_as(STRANGER).lifecycle

    for reason in (" ", "a\x00b", "\ud800", None):
        assert [each.path for each in (await mine.lifecycle.revoke(id, reason=reason)).errors] == ["Reason"]
    with pytest.raises(UsageError, match="time zone"):
        await mine.lifecycle.commit(id, **revocation(occurred_at=datetime.now(UTC).replace(tzinfo=None)))
    assert (await stranger.revoke(id, reason="wrong")).outcome == "NotFound"
    assert (await stranger.history(id)).outcome == "NotFound"
    assert (await mine.get(id)).revision == 1


async def test_a_value_of_the_wrong_kind_is_named_and_changes_nothing(mine, learn):
    id, too_late = await learn(mine, REQUEST), datetime.max.replace(tzinfo=timezone(-timedelta(hours=5)))
    commits = [("expected_revision", each, "ExpectedRevision") for each in ("1", None, 1.0, True)]
    commits += [("current_status", each, "CurrentStatus") for each in (None, [], "revoked")]
    commits += [("prior_status", [], "PriorStatus"), ("occurred_at", too_late, "OccurredAt")]

    for name, value, path in commits:
        result = await mine.lifecycle.commit(id, **revocation(**{name: value}))
        assert [each.path for each in result.errors] == [path]
    for value in ("5", 1.5, True):
        page = await mine.lifecycle.history(id, limit=value, after=value)
        assert [each.path for each in page.errors] == ["Limit", "StartAfterRevision"]
    with pytest.raises(UsageError, match="copies=False"):
        await mine.lifecycle.revoke(id, reason="wrong", copies=False, same_steps=True)
    assert (await mine.get(id)).revision == 1


async def test_a_candidate_is_recalled_once_it_is_validated(memory, mine, identity, learn):
    model = await mine.get(await learn(mine, REQUEST))
    await mine.lifecycle.revoke(model.id, reason="only a model")
    record = replace(model, id=uuid4(), status=Status.CANDIDATE)
    await memory.store.insert(access(identity), [entry_for(record, None, (), memory.settings.block)])
    assert await recalled(mine) == []

    await mine.lifecycle.commit(record.id, **revocation(prior_status="Candidate", current_status="Validated"))

    assert await recalled(mine) == [record.id]


@pytest.mark.pgvector
async def test_a_process_with_no_embedder_removes_the_vector(mine, open_memory, identity, learn):
    id = await learn(mine, REQUEST)
    embedding = open_memory(embedder=ScriptedEmbedder()).acting_as(identity)
    await embedding.index.rebuild()
    index = embedding._runtime.vectors.index

    async def models():
        return [
            each.model_id for each in await index.indexable(access(identity), after=None, limit=1, ids=[id])
        ]

    assert await models() != [None]
    await mine.lifecycle.contest(id, reason="disputed")
    assert await models() == [None]


@pytest.mark.postgres
async def test_a_copy_keeps_the_history_and_the_tally(database, identity, learn):
    async with Memory(":memory:") as source, Memory(database.app_url) as target:
        mine, there = source.acting_as(identity), target.acting_as(identity)
        old, new, revoked = [await learn(mine, REQUEST) for _ in range(3)]
        await mine.lifecycle.supersede(old, new, reason="newer")
        await mine.lifecycle.revoke(revoked, reason="reopened", copies=False)

        await copy_records(source, target)

        history = await there.lifecycle.history(old)
        assert (history, history.events[-1].replacement_id) == (await mine.lifecycle.history(old), new)
        assert [(each.id, each.verified_runs) for each in (await there.recall(REQUEST)).lessons] == [(new, 2)]


@pytest.mark.postgres
async def test_an_erased_record_answers_deleted_to_its_own_scope_only(database, identity, learn):
    async with Memory(database.app_url) as memory:
        mine = memory.acting_as(identity)
        id, live = await learn(mine, REQUEST), await learn(mine, REQUEST)
        purge = "SELECT agent_experience.purge_experience_record($1, $2, $3, $4, $5, $6, $7, NULL, now())"
        await execute(database.owner_url, purge, id, *identity.scope.fields)

        results = [
            await mine.lifecycle.revoke(id, reason="wrong"),
            await mine.lifecycle.commit(id, **revocation()),
            await mine.lifecycle.history(id),
            await mine.lifecycle.supersede(live, id, reason="newer"),
            await memory.acting_as(STRANGER).lifecycle.revoke(id, reason="wrong"),
        ]

    assert [each.outcome for each in results] == [*["Deleted"] * 3, "ReplacementNotAllowed", "NotFound"]


@pytest.mark.postgres
async def test_copies_are_found_with_the_contracts_tables_alone(database, identity, learn):
    await execute(database.owner_url, "DROP SCHEMA agent_experience_python CASCADE")
    async with Memory(database.app_url) as memory:
        mine = memory.acting_as(identity)
        id, _, _ = [await learn(mine, request) for request in (REQUEST, REQUEST, OTHER)]
        kept = await learn(mine, REQUEST, "unlock")

        result = await mine.lifecycle.revoke(id, reason="wrong")

        assert (result.copies, result.same_steps, await recalled(mine)) == (1, 1, [kept])
