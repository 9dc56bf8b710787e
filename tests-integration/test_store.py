"""What every store does with records."""

import asyncio
import itertools
import sqlite3
import uuid
from contextlib import closing

import asyncpg
import pytest
from msgspec.structs import replace

from agentexperience.core import Authorization, Identity, Scope, UsageError
from agentexperience.core.record.ids import experience_id
from agentexperience.core.record.values import Status
from tools.conformance._seeding import seed

REQUEST = "the refund is stuck on a database lock"


async def count_events(url, scope):
    if not url.startswith("postgresql:"):
        with closing(sqlite3.connect(url)) as connection:
            return connection.execute("SELECT count(*) FROM lifecycle_events").fetchone()[0]
    connection = await asyncpg.connect(url, statement_cache_size=0)
    bounds = {"set": "on", "tenant": f"={scope.tenant}"}
    try:
        async with connection.transaction():
            for name in ("set", *Scope.__struct_fields__):
                await connection.execute(
                    "SELECT set_config($1, $2, true)", f"agent_experience.auth_{name}", bounds.get(name, "")
                )
            return await connection.fetchval("SELECT count(*) FROM agent_experience.lifecycle_events")
    finally:
        await connection.close()


async def test_a_record_is_read_back_by_its_id_or_its_text(mine, learn):
    id = await learn(mine, "Rückerstattung 退款 🙂 \\u0000 '; DROP TABLE records; --")

    record = await mine.get(id)

    assert record == await mine.get(str(id).upper())
    assert record.payload.task_summary == "Rückerstattung 退款 🙂 \\u0000 '; DROP TABLE records; --"
    assert (record.status, record.confidence, record.revision) == ("Validated", 2 / 3, 1)
    assert await mine.get(uuid.uuid4()) is None
    with pytest.raises(UsageError, match="UUID"):
        await mine.get("seven")


async def test_each_combination_of_scope_fields_finds_its_own_lessons_only(memory, learn):
    scopes = [
        Scope("t", "a", "p", *rest) for rest in itertools.product([None, "x"], [None, "x"], [None, "a", "b"])
    ]
    scopes += [Scope("other", "a", "p"), Scope("t", "other", "p"), Scope("t", "a", "other")]
    handles = [memory.acting_as(Identity(principal="svc", scope=scope)) for scope in scopes]
    ids = [await learn(mine, REQUEST) for mine in handles]

    for mine, id in zip(handles, ids, strict=True):
        assert [lesson.id for lesson in (await mine.recall(REQUEST)).lessons] == [id]
        assert [item.id for item in (await mine.lessons()).items] == [id]
        assert [other for other in ids if await mine.get(other)] == [id]


async def test_an_unset_user_does_not_mean_every_user(memory, learn):
    for user in "ab":
        await learn(
            memory.acting_as(Identity(principal="svc", scope=Scope("t", "a", "p", user=user))), REQUEST
        )

    found = await memory.acting_as(Identity(principal="svc", scope=Scope("t", "a", "p"))).recall(REQUEST)

    assert (found.outcome, found.lessons, found.block) == ("Completed", (), "")


async def test_a_scope_outside_the_authorization_is_denied_everywhere(memory, mine, identity, learn):
    id = await learn(mine, REQUEST)
    outsider = memory.acting_as(
        replace(identity, authorization=Authorization(principal="svc", tenant="rival"))
    )

    async with outsider.run("triage", task=REQUEST) as run:
        run.verdict(True)

    assert (run.block, run.stored, run.finalization.outcome) == ("", None, "NotAuthorized")
    assert (await outsider.recall(REQUEST)).outcome == "Denied"
    assert (await outsider.lessons()).outcome == "Denied"
    assert await outsider.get(id) is None


async def test_sixteen_tasks_finalizing_one_run_write_one_record_and_one_event(url, open_memory, identity):
    run_id = uuid.uuid4()
    workers = [open_memory().acting_as(identity) for _ in range(4)]

    async def finalize(mine):
        async with mine.run("triage", task=REQUEST, run_id=run_id, recall=False) as run:
            run.verdict(True)
        return run.finalization

    results = await asyncio.gather(*map(finalize, workers * 4))

    assert sorted(result.outcome for result in results) == ["AlreadyFinalized"] * 15 + ["Validated"]
    assert {(result.id, result.revision) for result in results} == {(results[0].id, 1)}
    assert [lesson.total_runs for lesson in (await workers[0].recall(REQUEST)).lessons] == [1]
    assert await count_events(url, identity.scope) == 1


async def test_finalizing_completes_a_record_that_was_left_as_a_candidate(memory, mine, identity, learn):
    elsewhere = memory.acting_as(replace(identity, scope=Scope("acme", "support", "other")))
    model = await elsewhere.get(await learn(elsewhere, REQUEST))
    id = experience_id(model.source_run_id, identity.scope)
    await seed(memory, [replace(model, id=id, scope=identity.scope, status=Status.CANDIDATE, revision=0)])
    assert not (await mine.recall(REQUEST)).lessons

    first, second = await mine.finalize(model.source_run_id), await mine.finalize(model.source_run_id)

    assert (first.outcome, second.outcome, second.revision) == ("Validated", "AlreadyFinalized", 1)
    assert [lesson.id for lesson in (await mine.recall(REQUEST)).lessons] == [id]
    assert (await mine.finalize(uuid.uuid4())).outcome == "RunNotFound"


async def test_a_delivered_block_is_counted_and_changes_nothing_else(mine, learn):
    id = await learn(mine, REQUEST)
    before = await mine.get(id)

    await mine.recall(REQUEST)
    for _ in range(2):
        async with mine.run("triage", task=REQUEST):
            pass

    [item] = (await mine.lessons()).items
    assert (item.id, item.injection_count) == (id, 2)
    assert await mine.get(id) == before


async def test_the_listing_is_newest_first_and_says_why_a_record_is_ineligible(mine, learn):
    ids = [await learn(mine, REQUEST, passed=passed) for passed in (True, False, True)]

    page = await mine.lessons(limit=2)

    assert [(item.id, item.ineligibility) for item in page.items] == [(ids[2], None), (ids[1], "Status")]
    assert page.has_more
    assert [item.id for item in (await mine.lessons(statuses=["Quarantined"])).items] == [ids[1]]
    assert (await mine.describe(ids[0])).lesson.block.count("--- RECORD") == 1
