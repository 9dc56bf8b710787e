"""Runs that span invocations, on every store."""

import asyncio
import sys
from datetime import timedelta

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    KeyedPolicy,
    Memory,
    Scope,
    Settings,
    StoreError,
    Timeouts,
    UsageError,
    check,
    tool_succeeded,
)
from agentexperience.core.copier import copy_records
from agentexperience.core.record.runs import Ending
from agentexperience.core.testing import ScriptedClock

REQUEST = "the refund is stuck on a database lock"
TURN = """
import asyncio, sys
from agentexperience.core import Identity, Memory, Scope

async def main(url, task, error):
    async with Memory(url) as memory:
        mine = memory.acting_as(Identity(principal="svc", scope=Scope("acme", "support", "refunds")))
        async with mine.run("triage", task=task, key="ticket-7") as run:
            run.record_call("refund", {"force": bool(error)}, error=error or None)
        assert run.finalization.outcome == "Open", run.finalization

asyncio.run(main(*sys.argv[1:]))
"""


async def turn(mine, task=REQUEST, *calls, key="ticket-7", **options):
    async with mine.run("triage", task=task, key=key, **options) as run:
        for tool, arguments, error in calls:
            run.record_call(tool, arguments, error=error)
    return run


async def process(*arguments):
    child = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
    return (await child.communicate())[0].decode(), child.returncode


async def state(memory, identity, key="ticket-7"):
    return (await memory.store.read_run(memory.acting_as(identity)._access, key)).state


def calls_of(record):
    return [call for attempt in record.payload.attempts for call in attempt.tool_calls]


async def test_a_failure_its_fix_and_the_verdict_in_three_processes_give_one_lesson(url, mine):
    command = "-m", "agentexperience.cli", "--db", url, "--scope", "acme/support/refunds"
    assert await process("-c", TURN, url, REQUEST, "exit 3") == ("", 0)
    assert await process("-c", TURN, url, "try again", "") == ("", 0)

    said, status = await process(*command, "settle", "ticket-7", "--passed", "--check", "stayed-closed")

    [item] = (await mine.lessons()).items
    assert (said, status) == (f"Record {item.id} is Validated.\n", 0)
    assert (
        "Failed: refund(force=true) → exit 3\nFix: refund(force=false)" in (await mine.recall(REQUEST)).block
    )


async def test_four_settles_give_one_record_and_a_failed_one_withdraws_it(open_memory, mine, identity):
    await turn(mine)
    workers = [open_memory().acting_as(identity) for _ in range(4)]

    results = await asyncio.gather(*(each.settle("ticket-7", passed=True) for each in workers))

    assert sorted(each.outcome for each in results) == ["AlreadyFinalized"] * 3 + ["Validated"]
    assert {each.id for each in results} == {item.id for item in (await mine.lessons()).items}
    assert (await mine.recall(REQUEST)).lessons
    again = [await mine.settle("ticket-7", passed=passed) for passed in (False, False, True)]
    assert [(each.outcome, each.status) for each in again] == [
        ("Revoked", "Revoked"),
        *[("AlreadyFinalized", "Revoked")] * 2,
    ]
    assert not (await mine.recall(REQUEST)).lessons


async def test_workers_appending_at_once_lose_nothing(open_memory, mine, identity):
    workers = [open_memory().acting_as(identity) for _ in range(3)] * 4

    runs = await asyncio.gather(*(turn(w, REQUEST, ("step", {"n": n}, None)) for n, w in enumerate(workers)))

    assert {(run.id, run.finalization.outcome) for run in runs} == {(runs[0].id, "Open")}
    assert [(each.invocations, each.calls) for each in await mine.open_runs()] == [(12, 12)]
    record = await mine.get((await mine.settle("ticket-7", passed=True)).id)
    assert sorted(call.arguments["n"] for call in calls_of(record)) == list(range(12))


async def test_a_key_is_unknown_outside_its_scope(memory, mine, identity):
    await turn(mine)
    other = memory.acting_as(replace(identity, scope=Scope("acme", "support", "refunds", team="NULL")))

    refused = await other.settle("ticket-7", passed=True)

    assert (refused.outcome, refused.id, await other.open_runs()) == ("RunNotFound", None, [])
    with pytest.raises(UsageError, match="key"):
        await mine.settle(" ", passed=True)


async def test_a_key_does_not_pass_to_another_subject(memory, identity):
    await turn(memory.acting_as(replace(identity, subject="ann")))

    run = await turn(memory.acting_as(replace(identity, subject="bob")), "bob's words")

    assert (run.finalization.outcome, run.task) == ("Failed", "bob's words")
    assert "bob" not in await state(memory, identity)


async def test_only_a_passing_verdict_ends_the_run_and_its_request_is_its_opening(mine):
    verify = tool_succeeded("refund")
    outcomes = [await turn(mine, task, ("refund", {}, "exit 3"), verify=verify) for task in "abc"]
    outcomes += [await turn(mine, task, ("refund", {}, None), verify=verify) for task in "de"]

    assert [run.finalization.outcome for run in outcomes] == ["Open"] * 3 + ["Validated", "AlreadyFinalized"]
    record = await mine.get(outcomes[3].stored.id)
    assert (record.payload.task_summary, len(calls_of(record))) == ("a\n→ b\n→ c", 4)


async def test_the_sweep_finalizes_a_run_at_its_deadline_and_frees_its_key(open_memory, identity):
    clock = ScriptedClock()
    mine = open_memory(clock=clock).acting_as(identity)
    first = await turn(mine)
    clock.advance(timedelta(days=6))
    await turn(mine, key="ticket-8")
    assert await mine.sweep() == {}
    clock.advance(timedelta(days=1))

    assert await mine.sweep() == {"Quarantined": 1}

    assert [each.key for each in await mine.open_runs()] == ["ticket-8"]
    assert not (await mine.recall(REQUEST)).lessons
    later = await turn(mine)
    assert (later.finalization.outcome, later.id == first.id) == ("Open", False)


async def test_a_secret_of_one_turn_is_removed_from_every_other(memory, mine, identity):
    await turn(mine, "log in with password=hunter22", ("note", {"text": "code k-77123."}, None))
    await turn(
        mine, "it is hunter22", ("log_in", {"text": "(hunter22)", "api_key": "k-77123"}, "bad hunter22")
    )

    kept = await state(memory, identity)
    record = await mine.get((await mine.settle("ticket-7", passed=True)).id)

    assert [secret for secret in ("hunter22", "k-77123") if secret in kept + repr(record)] == []


async def test_a_secret_from_before_a_pause_is_still_removed_after_it(mine):
    first = mine.run("triage", task="log in with password=hunter22")
    async with mine.run("triage") as run:
        run.resume(first.pause())
        run.record_call("log_in", {"text": "hunter22"}, result="ok")
        run.verdict(True)

    assert "hunter22" not in repr(await mine.get(run.stored.id))


async def test_the_hosts_sanitizer_sees_each_text_once_before_it_is_stored(open_memory, identity):
    memory = open_memory(sanitizer=lambda text: f"<{text.replace('Ann', 'X')}>")
    mine = memory.acting_as(identity)
    await turn(mine, "Ann", ("note", {"text": "Ann"}, None))

    assert "Ann" not in await state(memory, identity)
    record = await mine.get((await mine.settle("ticket-7", passed=True)).id)
    assert (record.payload.task_summary, calls_of(record)[0].arguments) == ("<X>", {"text": "<X>"})


async def test_an_open_run_stays_bounded_and_keeps_its_fix(open_memory, identity):
    memory = open_memory(settings=Settings(keyed=KeyedPolicy(max_bytes=20_000)))
    mine = memory.acting_as(identity)
    await turn(mine, REQUEST, ("refund", {"force": True}, "exit 3"), ("refund", {"force": False}, None))
    for _ in range(5):
        await turn(mine, "more", *[("read", {"text": "x" * 1000}, None)] * 20)

    assert len(await state(memory, identity)) <= 20_000
    await mine.settle("ticket-7", passed=True)
    assert "Fix: refund(force=false)" in (await mine.lessons()).items[0].block


@pytest.mark.parametrize("doubt", ["cancelled", "refuted"])
async def test_a_later_turn_does_not_pass_on_a_doubted_call(mine, doubt):
    verify = tool_succeeded("refund")
    first = mine.run("triage", task=REQUEST, key="ticket-7", verify=verify)
    first.record_call("refund", {}, result="ok")
    if doubt == "refuted":
        first.verdict(False)
    await first.finish(Ending.CANCELLED if doubt == "cancelled" else Ending.COMPLETED)

    idle = await turn(mine, "hello?", verify=verify)
    again = await turn(mine, "once more", ("refund", {}, None), verify=verify)

    assert (idle.finalization.outcome, again.finalization.outcome) == ("Open", "Validated")


async def test_a_failed_verdict_in_a_turn_after_the_pass_withdraws_the_lesson(mine):
    await turn(mine, REQUEST, ("refund", {}, None), verify=tool_succeeded("refund"))

    async with mine.run("triage", task="wrong account!", key="ticket-7") as run:
        run.verdict(False)

    assert (run.finalization.outcome, (await mine.recall(REQUEST)).lessons) == ("Revoked", ())


@pytest.mark.parametrize("hook", ["verifier", "may_store"])
async def test_a_hook_that_raises_costs_no_call(open_memory, identity, hook):
    mine = open_memory(may_store=lambda *_: 1 / 0).acting_as(identity)
    verify = check("broken", lambda _: hook != "verifier" or 1 / 0)

    run = await turn(mine, REQUEST, ("refund", {}, None), verify=verify)

    assert (run.finalization.outcome, [each.calls for each in await mine.open_runs()]) == ("Failed", [1])


async def test_errors_are_redacted_and_sanitized_like_calls(open_memory, identity):
    memory = open_memory(sanitizer=lambda text: text.replace("Ann", "X"))
    mine = memory.acting_as(identity)
    async with mine.run("triage", task=REQUEST, key="ticket-7") as run:
        run.next_attempt("k-77123 was refused")
    await turn(mine, "again", ("log_in", {"api_key": "k-77123"}, None))
    assert "k-77123" not in await state(memory, identity)

    last = mine.run("triage", key="ticket-7")
    last.verdict(True)
    stored = await last.finish(error="Ann hung up")

    assert (await mine.get(stored.id)).payload.attempts[-1].error == "X hung up"


async def test_two_subjects_cannot_share_a_run_that_had_none(memory, mine, identity):
    await turn(mine)
    async with memory.acting_as(replace(identity, subject="bob")).run("t", task="bob", key="ticket-7") as run:
        await turn(memory.acting_as(replace(identity, subject="ann")))

    assert (run.finalization.outcome, "bob" in await state(memory, identity)) == ("Failed", False)


async def test_a_bad_row_does_not_stop_the_sweep_and_a_racing_turn_is_kept(open_memory, identity, events):
    clock = ScriptedClock()
    memory = open_memory(clock=clock, on_event=events.append)
    mine = memory.acting_as(identity)
    for key in "ab":
        await turn(mine, key=key)
    row = await memory.store.read_run(mine._access, "a")
    await memory.store.swap_run(mine._access, replace(row, version=row.version + 1, state="{"))
    clock.advance(timedelta(days=8))

    async with mine.run("triage", task="me again", key="b") as run:
        assert await mine.sweep() == {"Failed": 1, "Quarantined": 1}

    assert [event.run_id for event in events if event.failed] == [row.run_id]
    assert (run.finalization.outcome, "me again" in await state(memory, identity, "b")) == ("Open", True)


async def test_settle_and_sweep_give_up_on_a_stalled_store(open_memory, identity, monkeypatch):
    memory = open_memory(Settings(timeouts=Timeouts(finalize=0.01)))
    for name in ("read_run", "open_runs"):
        monkeypatch.setattr(type(memory.store), name, lambda *_, **__: asyncio.Event().wait())
    mine = memory.acting_as(identity)

    assert (await mine.settle("ticket-7", passed=True)).outcome == "OutcomeUnknown"
    with pytest.raises(StoreError, match="within"):
        await mine.sweep()


async def test_the_limit_on_hints_holds_across_turns(open_memory, identity, learn):
    mine = open_memory(Settings(timeouts=Timeouts(join=20, hint=20, finalize=30))).acting_as(identity)
    for tool in "abcd":
        await learn(mine, REQUEST, tool, fix=True)
    hinted = []

    for tool in "aabcd":
        async with mine.run("other", task="restart payroll", key="ticket-7") as run:
            run.record_call(tool, {"force": True}, error="exit 3")
            hinted.append(bool(await run.hint()))

    assert hinted == [True, False, True, True, False]


async def test_a_flood_of_secrets_hides_neither_the_first_nor_the_latest(memory, mine, identity):
    for keys in (["first-one"], [f"key-{n}-z" for n in range(300)], ["latest-one"]):
        await turn(mine, REQUEST, *[("log_in", {"api_key": key}, None) for key in keys])

    await turn(mine, REQUEST, ("note", {"text": "first-one, latest-one"}, None))

    assert "st-one" not in await state(memory, identity)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_an_open_run_is_copied_to_postgres_from_a_scope_with_no_record(
    memory, mine, identity, database
):
    await turn(mine, REQUEST, ("refund", {"force": True}, "exit 3"), ("refund", {"force": False}, None))

    async with Memory(database.app_url, settings=memory.settings) as target:
        await copy_records(memory, target)
        theirs = target.acting_as(identity)

        assert await theirs.open_runs() == await mine.open_runs()
        await theirs.settle("ticket-7", passed=True)
        assert "Fix: refund(force=false)" in (await theirs.recall(REQUEST)).block
