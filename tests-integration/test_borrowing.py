"""Reading through grants: get, text, vectors, hints and threads."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from agentexperience.core import Administration, Deny, GrantPolicy, Identity, Scope, Settings, StoreError

OWNER = Identity(principal="owner", scope=Scope("acme", "support", "refunds", team="a"))
READER = Identity(principal="reader", scope=replace(OWNER.scope, team="b"))
SIBLING = Identity(principal="sibling", scope=replace(OWNER.scope, team="c"))
REQUEST = "the refund is stuck on a database lock"
BRIEFLY = timedelta(seconds=1.5)


def admin():
    return Administration("root", datetime.now(UTC))


async def lend(memory, id, expires=timedelta(days=1), **options):
    grants = memory.acting_as(OWNER).grants
    issued = await grants.issue(id, to=READER.scope, reason="why", expires=expires, admin=admin(), **options)
    assert issued.outcome == "Created", issued
    return issued.grant


async def revoke(memory, grant):
    ended = await memory.acting_as(OWNER).grants.revoke(grant.id, reason="done", admin=admin())
    assert ended.outcome == "Revoked"


async def lapse(grant):
    await asyncio.sleep((grant.expires_at.to_datetime() - datetime.now(UTC)).total_seconds() + 0.02)


async def named(memory, who=READER, text=REQUEST):
    """Return every record that a recall names, those that it shows first."""
    found = await memory.acting_as(who).recall(text)
    assert (found.outcome, found.fallback or "NotConfigured") == ("Completed", "NotConfigured"), found
    return [each.id for each in (*found.lessons, *found.omitted)]


@pytest.fixture
async def lesson(memory, learn):
    return await learn(memory.acting_as(OWNER), REQUEST, fix=True)


async def test_a_grant_opens_one_record_to_one_scope_until_it_is_revoked(memory, lesson):
    reader = memory.acting_as(READER)
    assert (await named(memory), await reader.get(lesson)) == ([], None)

    grant = await lend(memory, lesson)

    assert await named(memory) == [lesson]
    assert await reader.get(lesson) == await memory.acting_as(OWNER).get(lesson)
    assert (await named(memory, SIBLING), await memory.acting_as(SIBLING).get(lesson)) == ([], None)

    await revoke(memory, grant)

    assert (await named(memory), await reader.get(lesson)) == ([], None)
    assert await named(memory, OWNER) == [lesson]


async def test_lapsed_grants_neither_show_nor_weigh_on_the_readers_own_lessons(memory, learn, lesson):
    reader = memory.acting_as(READER)
    own = await learn(reader, "the refund is stuck on a lock")
    [before] = (await reader.recall(REQUEST)).lessons
    grant = await lend(memory, lesson, BRIEFLY)
    assert lesson in await named(memory)

    await lapse(grant)

    assert (await named(memory), await reader.get(lesson)) == ([own], None)
    [after] = (await reader.recall(REQUEST)).lessons
    assert after.components[0].value == before.components[0].value


async def test_the_owners_copies_and_tallies_stay_behind(memory, learn, lesson):
    for passed in (True, True, False):
        await learn(memory.acting_as(OWNER), REQUEST, fix=True, passed=passed)
    await lend(memory, lesson)

    found = await memory.acting_as(READER).recall(REQUEST)

    assert [(each.id, each.verified_runs, each.total_runs) for each in found.lessons] == [(lesson, 1, 1)]
    assert found.omitted == ()


@pytest.mark.parametrize("end", ["revoke", "erase"])
async def test_a_record_that_its_owner_withdraws_is_no_longer_found(memory, lesson, end):
    await lend(memory, lesson)
    assert await named(memory) == [lesson]
    owner = memory.acting_as(OWNER)

    await (owner.lifecycle.revoke(lesson, reason="no") if end == "revoke" else owner.retention.erase(lesson))

    assert await named(memory) == []


async def test_a_grant_widens_nothing_but_reading(memory, lesson):
    await lend(memory, lesson)
    reader, owner = memory.acting_as(READER), memory.acting_as(OWNER)
    before = await owner.get(lesson), (await owner.lessons()).items

    async with reader.run("triage", task=REQUEST) as run:
        assert run.block
        run.record_call("refund", {}, result="ok")
        run.verdict(True)

    assert (await reader.lifecycle.revoke(lesson, reason="mine")).outcome == "NotFound"
    assert (await reader.lifecycle.history(lesson)).outcome == "NotFound"
    assert [each.id for each in (await reader.lessons()).items] == [run.stored.id]
    onward = await reader.grants.issue(lesson, to=SIBLING.scope, reason="x", expires=BRIEFLY, admin=admin())
    assert onward.outcome == "NotFound"
    assert (await owner.get(lesson), (await owner.lessons()).items) == before


async def test_a_risk_policy_gets_the_permit_if_it_asks(open_memory, memory, lesson):
    grant = await lend(memory, lesson)
    seen = []

    def may_show(record: OnlyForTypeCheckers, permit):  # noqa: F821
        seen.append(permit and permit.grant_id)
        return permit is None or Deny("borrowed")

    wary = open_memory(may_show=may_show)
    assert (await wary.acting_as(READER).recall(REQUEST)).omitted[0].reason == "HostDenied"
    assert (await wary.acting_as(OWNER).recall(REQUEST)).lessons
    assert seen == [grant.id, None]
    assert (await open_memory(may_show=lambda record: True).acting_as(READER).recall(REQUEST)).lessons


async def test_each_delivery_is_logged_and_a_required_log_that_fails_hides_it(
    open_memory, lesson, monkeypatch
):
    lost = []
    memory = open_memory(Settings(grants=GrantPolicy(access_log="required", on_lost=lost.extend)))
    grant = await lend(memory, lesson)

    assert await named(memory) == await named(memory, OWNER) == [lesson]
    assert await memory.acting_as(READER).get(lesson)

    async def down(access, rows):
        raise StoreError("the log is down")

    monkeypatch.setattr(memory.store.grants, "log", down)
    assert (await named(memory), await memory.acting_as(READER).get(lesson)) == ([], None)

    rows = (await memory.acting_as(OWNER).grants.access_log()).items
    assert [(row.grant_id, row.principal) for row in rows] == [(grant.id, "reader")] * 2


@pytest.mark.parametrize("reissued", [None, "LessonOnly"])
async def test_a_thread_is_told_once_when_a_grant_ends_or_narrows(memory, lesson, reissued):
    grant, state = await lend(memory, lesson, disclosure="LessonAndApproach"), {}

    async def turn():
        run = memory.acting_as(READER).run("triage", task=REQUEST)
        await run.start(thread=state)
        async with run:
            return [each.id for each in run.recalled.lessons], run.recalled.withdrawn

    assert [await turn(), await turn()] == [([lesson], ()), ([], ())]
    await revoke(memory, grant)
    if reissued:
        await lend(memory, lesson, disclosure=reissued)

    assert [await turn(), await turn()] == [([], (lesson,)), ([lesson] if reissued else [], ())]


@pytest.mark.parametrize(("level", "hinted"), [("LessonOnly", False), ("LessonAndApproach", True)])
async def test_a_hint_comes_through_a_grant_that_shows_the_approach(memory, lesson, level, hinted):
    await lend(memory, lesson, disclosure=level)

    async with memory.acting_as(READER).run("triage", task="something else entirely") as run:
        run.record_call("refund", {"force": True}, error="exit 3")
        hint = await run.hint()

    assert bool(hint) == hinted
    assert "force" not in hint
    assert "exit 3" not in hint


@pytest.mark.pgvector
@pytest.mark.parametrize("end", ["revoke", "lapse"])
async def test_a_borrowed_record_is_found_by_its_vector(open_memory, learn, end):
    other_words = "reimbursement blocked"
    same = [1.0, 0, 0, 0]
    memory = open_memory(embedder=Embedder({REQUEST: same, other_words: same}))
    lesson = await learn(memory.acting_as(OWNER), REQUEST)
    await memory.acting_as(OWNER).index.rebuild()
    assert await named(memory, text=other_words) == []

    grant = await lend(memory, lesson, BRIEFLY if end == "lapse" else timedelta(days=1))

    assert await named(memory, text=other_words) == [lesson]
    assert await named(memory, SIBLING, other_words) == []
    await (lapse(grant) if end == "lapse" else revoke(memory, grant))
    assert await named(memory, text=other_words) == []


class Embedder:
    model_id, dimension = "table", 4

    def __init__(self, table):
        self.table = table

    async def embed(self, texts):
        return [self.table.get(text, [0, 1.0, 0, 0]) for text in texts]


async def test_scopes_that_lend_to_each_other_can_withdraw_at_the_same_time(memory, learn):
    withdrawals = []
    for number in range(12):
        who, to = (OWNER, READER) if number % 2 else (READER, OWNER)
        mine = memory.acting_as(who)
        id = await learn(mine, REQUEST, tool=f"refund_{number}")
        await mine.grants.issue(id, to=to.scope, reason="why", expires=timedelta(days=1), admin=admin())
        withdrawals.append(mine.retention.erase(id) if number % 3 else mine.lifecycle.revoke(id, reason="no"))

    results = await asyncio.gather(*withdrawals)

    assert {each.outcome for each in results} == {"Deleted", "Committed"}
    assert await named(memory) == await named(memory, OWNER) == []


async def test_a_description_leaves_out_what_is_borrowed(memory, lesson):
    await lend(memory, lesson)

    assert await memory.acting_as(OWNER).describe(lesson) is not None
    assert await memory.acting_as(READER).describe(lesson) is None
