"""Sharing when something else goes wrong: the log, a privilege, or a signature."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import product

import pytest

from agentexperience.core import (
    Administration,
    Disclosure,
    GrantPolicy,
    Identity,
    KeyRing,
    Memory,
    Scope,
    Settings,
    StoreError,
    Timeouts,
)
from agentexperience.core.block.entries import AUTHORED, END_AUTHORED

ADMIN = Administration("dana", datetime(2026, 1, 1, tzinfo=UTC))
READER = Identity(principal="reader", scope=Scope("acme", "support", "refunds", team="billing"))
REQUEST = "the refund is stuck on a database lock"
RING = KeyRing({"k1": bytes(range(32))})
LAYOUTS = ("brief", "compact", "verbose")


async def lend(mine, id, level=Disclosure.APPROACH, to=READER.scope, arguments=None):
    issued = await mine.grants.issue(
        id,
        to=to,
        reason="asked",
        expires=timedelta(days=1),
        admin=ADMIN,
        disclosure=level,
        arguments=arguments if level is Disclosure.ARGUMENTS else None,
    )
    assert issued.outcome == "Created"
    return id


@pytest.fixture
def lost():
    return []


@pytest.fixture
def stalled(open_memory, monkeypatch, lost, events):
    """Open a memory whose log never answers. The event is set once a write has begun."""

    def stalled(mode, **timeouts):
        policy, began = GrantPolicy(access_log=mode, on_lost=lost.extend), asyncio.Event()
        memory = open_memory(Settings(grants=policy, timeouts=Timeouts(**timeouts)), on_event=events.append)

        async def log(access, rows):
            began.set()
            await asyncio.Event().wait()

        monkeypatch.setattr(memory.store.grants, "log", log)
        return memory, began

    return stalled


@pytest.mark.parametrize(("mode", "delivered"), [("best_effort", True), ("required", False)])
async def test_a_log_that_hangs_costs_none_of_the_readers_own_lessons(
    memory, mine, learn, stalled, lost, mode, delivered
):
    lent = await lend(mine, await learn(mine, REQUEST))
    own = await learn(memory.acting_as(READER), REQUEST, "escalate")
    logged, _ = stalled(mode, recall=2)

    record, found = await asyncio.gather(
        logged.acting_as(READER).get(lent), logged.acting_as(READER).recall(REQUEST)
    )
    await logged.close()

    assert (record is not None) is delivered
    assert {each.id for each in found.lessons} == ({own, lent} if delivered else {own})
    assert [row.experience_id for row in lost] == [lent, lent]


async def test_a_best_effort_log_that_hangs_does_not_cost_a_hint(mine, learn, stalled, lost):
    lent = await lend(mine, await learn(mine, REQUEST, fix=True))
    logged, _ = stalled("best_effort", recall=20, hint=2)

    async with logged.acting_as(READER).run("triage", task="something else entirely") as run:
        run.record_call("refund", {"force": True}, error="exit 3")
        assert "refund" in await run.hint()
    await logged.close()

    assert [row.experience_id for row in lost] == [lent]


@pytest.mark.parametrize("read", [lambda m, id: m.get(id), lambda m, id: m.recall(REQUEST)])
async def test_a_read_cancelled_while_it_logs_hands_over_its_rows(mine, learn, stalled, lost, events, read):
    lent = await lend(mine, await learn(mine, REQUEST))
    logged, began = stalled("required", recall=20)
    reading = asyncio.create_task(read(logged.acting_as(READER), lent))
    await began.wait()

    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    await logged.close()

    assert [row.experience_id for row in lost] == [lent]
    assert [event.failed for event in events if event.operation == "grant.access"] == [True]


async def test_a_required_log_has_a_row_for_each_borrowed_record_that_is_named(
    open_memory, mine, learn, lost, monkeypatch
):
    for request, tool in ((REQUEST, "refund"), (REQUEST, "escalate"), ("a lock on the door", "unlock")):
        await lend(mine, await learn(mine, request, tool))

    async def named(memory):
        found = await memory.acting_as(READER).recall(REQUEST, limit=1)
        return [each.id for each in (*found.lessons, *found.omitted)]

    async def down(access, rows):
        raise StoreError("the log is down")

    logged = open_memory(Settings(grants=GrantPolicy(access_log="required", on_lost=lost.extend)))
    assert len(await named(open_memory())) == 3
    assert await named(logged) == [row.experience_id for row in (await mine.grants.access_log()).items]
    monkeypatch.setattr(logged.store.grants, "log", down)
    assert await named(logged) == []


async def test_a_role_that_may_not_purge_is_told_the_option(database, identity):
    async with Memory(database.owner_url) as owner:
        await owner.migrate(role=database.role, allow_erasure=False, allow_access_log_purge=False)
    async with Memory(database.app_url) as memory:
        grants = memory.acting_as(identity).grants

        with pytest.raises(StoreError, match="--allow-erasure"):
            await grants.purge(admin=ADMIN)
        with pytest.raises(StoreError, match="--allow-access-log-purge"):
            await grants.purge_access_log(before=ADMIN.authorized_at, admin=ADMIN)


@pytest.mark.parametrize("level", Disclosure)
async def test_an_unconfirmed_borrowed_record_is_fenced_and_kept_to_its_grant(
    open_memory, mine, learn, level
):
    id = await learn(mine, "Marguerite: " + REQUEST, "pay_back", fix=True, task_id="planted")
    await lend(mine, id, level, arguments={"pay_back": ["force"]})

    for layout in LAYOUTS:
        options = {"signing": RING, "layout": layout, "keep_arguments": {"pay_back": ["force"]}}
        safe = await open_memory(**options).acting_as(READER).recall(REQUEST)
        block = (await open_memory(**options, detail="full").acting_as(READER).recall(REQUEST)).block
        before, _, rest = block.partition(AUTHORED)
        inside, _, after = rest.partition(END_AUTHORED)

        assert (safe.block, [each.reason for each in safe.omitted]) == ("", ["UnconfirmedContent"])
        assert "Shared:" in before
        assert "planted" in inside
        assert not [word for word in ("planted", "pay_back", "force=") if word in before + after]
        assert "Marguerite" not in block
        assert ("pay_back" in inside) is (level is not Disclosure.LESSON_ONLY)
        assert ("force=" in inside) is (level is Disclosure.ARGUMENTS)


async def test_a_borrowed_lesson_shows_no_value_that_the_readers_own_would_hide(open_memory, identity):
    values = {"queue": "Slowlane", "count": 987654, "holders": ["Wilhelmina"], "note": "Bartholomew"}
    owner = open_memory(detail="full", keep_arguments={"unlock": list(values)}).acting_as(identity)
    async with owner.run("triage", task=REQUEST) as run:
        run.record_call("unlock", values, result="Cornelius")
        run.verdict(True)
    await lend(owner, run.stored.id, Disclosure.ARGUMENTS, arguments={"unlock": list(values)[:3]})

    async def shown(memory, who):
        block = (await memory.acting_as(who).recall(REQUEST)).block
        assert "unlock" in block
        words = ("Slowlane", "987654", "Wilhelmina", "Bartholomew", "Cornelius")
        return {word for word in words if word in block}

    for layout, detail, kept in product(LAYOUTS, ("safe", "full"), ([], ["queue", "note"])):
        async with open_memory(layout=layout, detail=detail, keep_arguments={"unlock": kept}) as memory:
            own, borrowed = await shown(memory, identity), await shown(memory, READER)

        assert borrowed == own - {"Bartholomew"}, (layout, detail, kept)
