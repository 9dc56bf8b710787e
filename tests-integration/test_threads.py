"""Conversations whose earlier blocks stay in the model's context, and tools that are gone."""

import asyncio
import json
from datetime import timedelta

import pytest
from msgspec.structs import replace

from agentexperience.core import BlockPolicy, Ending, Scope, Settings, ThreadPolicy, Timeouts, ToolSpec
from agentexperience.core.testing import ScriptedClock

REQUEST = "the refund is stuck on a database lock"


async def turn(mine, state, task=REQUEST, ending=Ending.COMPLETED):
    run = mine.run("triage", task=task)
    await run.start(thread=state)
    if ending is not None:
        await run.finish(ending)
    assert json.loads(json.dumps(state)) == state
    return run


def shown(run):
    return [lesson.id for lesson in run.recalled.lessons]


def reasons(run):
    return [(each.reason, each.detail) for each in run.recalled.omitted]


def outcomes(events):
    return [event.outcome for event in events if event.operation == "inject"]


def notice(id):
    return f"Withdrawn: experience {id}, delivered earlier in this conversation, is withdrawn"


async def test_neither_a_lesson_nor_its_copy_is_sent_twice(mine, learn):
    id, state = await learn(mine, REQUEST), {}
    assert f"Source: experience {id}\n" in (await turn(mine, state)).block
    await learn(mine, REQUEST + " again")

    again = await turn(mine, json.loads(json.dumps(state)))

    assert (again.block, set(reasons(again))) == ("", {("AlreadyDelivered", None)})
    assert (await turn(mine, {})).block


async def test_a_held_lesson_takes_no_slot_and_lets_no_weaker_match_in(mine, learn):
    ids, state = {await learn(mine, REQUEST, f"tool_{n}") for n in range(5)}, {}
    weaker = await learn(mine, "the refund is stuck on a missing receipt", "other")

    turns = [shown(await turn(mine, state)) for _ in range(3)]

    assert [len(each) for each in turns] == [3, 2, 0]
    assert {*turns[0], *turns[1]} == ids
    assert shown(await turn(mine, state, "the refund is stuck on a missing receipt")) == [weaker]


@pytest.mark.parametrize("task", [REQUEST, None])
async def test_a_revoked_lesson_is_withdrawn_once(mine, learn, events, task):
    id, state = await learn(mine, REQUEST), {}
    await turn(mine, state)
    await mine.lifecycle.revoke(id, reason="wrong")

    assert notice(id) in (await turn(mine, state, task, Ending.FAILED)).block
    told = await turn(mine, state, task)

    assert (notice(id) in told.block, "wrong" in told.block, told.recalled.withdrawn) == (True, False, (id,))
    assert outcomes(events)[-1] == "Retracted"
    assert (await turn(mine, state, task)).block == ""


async def test_the_budget_stops_lessons_and_never_a_notice(open_memory, identity, learn, events):
    mine = open_memory(Settings(thread=ThreadPolicy(max_deliveries=2)), on_event=events.append)
    mine, state = mine.acting_as(identity), {}
    for n in range(3):
        await learn(mine, REQUEST, f"tool_{n}")

    first = await turn(mine, state)
    await turn(mine, state)
    await mine.lifecycle.revoke(shown(first)[0], reason="wrong")
    await turn(mine, state)

    assert (len(shown(first)), reasons(first)) == (2, [("OverSessionBudget", None)])
    assert outcomes(events) == ["Injected", "SessionBudgetExhausted", "Retracted"]


async def test_a_thread_stays_within_its_bytes(open_memory, identity, learn):
    mine, state = open_memory(Settings(thread=ThreadPolicy(max_bytes=1400))).acting_as(identity), {}
    for n in range(8):
        await learn(mine, REQUEST, f"tool_{n}")

    sent = [len((await turn(mine, state)).block.encode()) for _ in range(4)]

    assert 1000 < sum(sent) == state["bytes"] <= 1400


@pytest.mark.parametrize(("ending", "charged"), [(Ending.FAILED, 0), (Ending.CANCELLED, 1)])
async def test_an_invocation_that_did_not_complete_leaves_its_lesson_to_send(mine, learn, ending, charged):
    id, state = await learn(mine, REQUEST), {}
    await turn(mine, state, ending=ending)

    assert state["deliveries"] == charged
    assert shown(await turn(mine, state)) == [id]


async def test_a_pause_charges_and_a_lost_invocation_is_given_up_on(open_memory, identity, learn):
    clock, state = ScriptedClock(), {}
    mine = open_memory(clock=clock).acting_as(identity)
    id = await learn(mine, REQUEST)
    await turn(mine, state, ending=None)
    assert shown(await turn(mine, state)) == []

    clock.advance(timedelta(minutes=6))
    paused = await turn(mine, state, ending=None)
    paused.pause()
    clock.advance(timedelta(minutes=6))

    assert (shown(paused), shown(await turn(mine, state))) == ([id], [])


async def test_concurrent_invocations_send_a_lesson_once(mine, learn):
    id, state = await learn(mine, REQUEST), {}

    runs = await asyncio.gather(*(turn(mine, state) for _ in range(6)))

    assert [each for run in runs for each in shown(run)] == [id]
    assert (state["deliveries"], state["stages"]) == (1, [])


@pytest.mark.parametrize("state", [{"deliveries": -1}, {"version": 2}, {"hunter2": 1}, {"held": [{}]}, []])
async def test_invalid_state_is_left_alone_and_nothing_is_injected(mine, learn, events, state):
    await learn(mine, REQUEST)
    before = json.dumps(state)

    run = await turn(mine, state)

    [fault] = [event for event in events if event.failed]
    assert (run.block, json.dumps(state)) == ("", before)
    assert "state is invalid" in fault.reason
    assert "hunter2" not in fault.reason


async def test_another_scope_neither_learns_of_a_held_record_nor_withdraws_it(memory, identity, mine, learn):
    theirs = memory.acting_as(replace(identity, scope=Scope("other", "support", "refunds")))
    id, own, state = await learn(mine, REQUEST), await learn(theirs, REQUEST), {}
    await turn(mine, state)

    crossed = await turn(theirs, state)
    await mine.lifecycle.revoke(id, reason="wrong")

    assert (shown(crossed), str(id) in crossed.block) == ([own], False)
    assert (await turn(theirs, state)).block == ""
    assert (await turn(mine, state)).recalled.withdrawn == (id,)


async def test_a_stalled_re_read_withdraws_nothing(open_memory, identity, mine, learn, monkeypatch):
    await learn(mine, REQUEST)
    state = {}
    await turn(mine, state)
    before, hasty = json.dumps(state), open_memory(Settings(timeouts=Timeouts(recall=0.01)))
    monkeypatch.setattr(type(hasty.store), "get", lambda *_: asyncio.Event().wait())

    run = await turn(hasty.acting_as(identity), state)

    assert (run.recalled.outcome, run.block, json.dumps(state)) == ("TimedOut", "", before)


async def test_lessons_that_need_a_missing_tool_take_no_slot(open_memory, identity, learn):
    mine = open_memory(Settings(block=BlockPolicy(max_records=1))).acting_as(identity)
    for n in range(12):
        await learn(mine, REQUEST, "legacy", fix=True, task_id=f"triage-{n}")
    usable = await learn(mine, REQUEST + " today", "refund")

    async with mine.run("triage", task=REQUEST, tools=[ToolSpec(name="refund")], tools_complete=True) as run:
        assert (shown(run), reasons(run)) == ([usable], [("ToolUnavailable", "legacy")] * 12)
    async with mine.run("triage", task=REQUEST, tools=[ToolSpec(name="refund")]) as run:
        assert "Fix: legacy" in run.block


@pytest.mark.parametrize(
    ("fix", "tools", "missing"),
    [(True, ["bash"], None), (True, ["read"], "bash:pytest"), (False, ["bash"], "read"), (False, [], "read")],
)
async def test_a_lesson_needs_its_fix_or_else_its_successful_steps(mine, fix, tools, missing):
    async with mine.run("triage", task=REQUEST) as run:
        run.record_call("guess", error="exit 127")
        run.record_call("read", result="ok")
        if fix:
            run.record_call("bash:pytest", {"fast": True}, error="exit 1")
        run.record_call("bash:pytest", {"fast": False}, result="ok")
        run.verdict(True)

    run = mine.run("triage", task=REQUEST)
    run.declare(*(ToolSpec(name=name) for name in tools), complete=True)
    await run.start()

    assert (bool(run.block), reasons(run)) == (not missing, [("ToolUnavailable", missing)] if missing else [])


async def hinted(mine, state):
    run = mine.run("triage", task="export the quarterly figures")
    await run.start(thread=state)
    run.record_call("refund", {"force": True}, error="exit 3")
    text = await run.hint()
    await run.finish()
    return text


async def test_a_hint_is_held_charged_and_withdrawn_like_a_lesson(mine, learn):
    id, state = await learn(mine, REQUEST, fix=True), {}

    text = await hinted(mine, state)

    assert (f"Source: experience {id}\n" in text, state["bytes"]) == (True, len(text.encode()))
    assert (await hinted(mine, state), (await turn(mine, state)).block) == ("", "")
    await mine.lifecycle.revoke(id, reason="wrong")
    assert notice(id) in (await turn(mine, state)).block


async def test_a_lesson_that_the_thread_holds_is_not_hinted(mine, learn):
    id, state = await learn(mine, REQUEST, fix=True), {}

    assert shown(await turn(mine, state)) == [id]
    assert (await hinted(mine, state), bool(await hinted(mine, {}))) == ("", True)
