"""A run from its start to its record, with a host and a store that may misbehave."""

import asyncio
import io
import json
import logging
import subprocess
import sys
import threading
from typing import Literal

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    Deny,
    Memory,
    Settings,
    StoreError,
    Timeouts,
    check,
    evidence_of,
    import_runs,
    tool_succeeded,
    verdict_of,
)
from agentexperience.core.record.codec import record_to_json
from agentexperience.core.reflect.template import reflect

REQUEST = "the refund is stuck on a database lock"
QUICK = Settings(timeouts=Timeouts(recall=0.05, finalize=0.05, late=0.05, background=0.05))


class Troubled:
    """A real store, some of whose calls are replaced."""

    def __init__(self, store, **calls):
        self.store = store
        self.__dict__.update(calls)

    def __getattr__(self, name):
        return getattr(self.store, name)


async def never(*_):
    await asyncio.Event().wait()


async def down(*_):
    raise StoreError("the database is down")


async def test_wrapped_tools_teach_the_value_that_fixed_the_failure(mine):
    def release(strategy: Literal["force", "drain"] = "force"):
        if strategy == "force":
            raise TimeoutError("customer 17 is still waiting")

    async def confirm() -> OnlyForTypeCheckers:  # noqa: F821
        return "ok"

    async with mine.run("triage", task=REQUEST, verify=tool_succeeded("confirm")) as run:
        with pytest.raises(TimeoutError, match="customer 17"):
            run.tool(release)()
        run.tool(release)("drain")
        assert await run.tool(confirm)() == "ok"

    block = (await mine.recall(REQUEST)).block
    assert 'Failed: release(strategy="force") → TimeoutError\nFix: release(strategy="drain")' in block
    assert "customer" not in str(await mine.get(run.stored.id))


async def test_without_a_verdict_nothing_is_stored_and_a_failed_run_is_no_lesson(mine):
    async with mine.run("chat", task="Thanks!") as unverified:
        unverified.record_call("say", result="I have fixed it, all tests pass")
    async with mine.run("chat", task=REQUEST, verify=tool_succeeded("run_tests")) as uncalled:
        pass
    async with mine.run("chat", task=REQUEST, verify=tool_succeeded("run_tests")) as failed:
        failed.record_call("run_tests", result="3 failed, 10 passed")

    assert (unverified.stored, uncalled.stored, failed.stored.status) == (None, None, "Quarantined")
    assert (await mine.recall(REQUEST)).block == ""


async def test_a_crashed_run_is_not_verified_by_its_last_call_and_its_error_passes_through(mine):
    with pytest.raises(KeyError):
        async with mine.run("triage", task=REQUEST, verify=tool_succeeded("run_tests")) as run:
            run.record_call("run_tests", result="ok")
            raise KeyError

    assert run.finalization.outcome == "NoVerdict"


async def test_a_replayed_block_never_becomes_the_request(mine, learn):
    await learn(mine, REQUEST, fix=True)
    transcript = REQUEST
    for _ in range(20):
        async with mine.run("triage", task=transcript) as run:
            run.verdict(True)
        assert run.block.count("=== BEGIN") == 1
        transcript = f"{run.block}\n{transcript}"

    assert (await mine.get(run.stored.id)).payload.task_summary.strip() == REQUEST


async def test_a_secret_reaches_no_record_block_or_event(open_memory, identity, events):
    mine = open_memory(detail="full", on_event=events.append).acting_as(identity)
    async with mine.run("triage", task=f"{REQUEST}, my key is k-123456", verify=tool_succeeded("pay")) as run:
        run.record_call("pay", {"api_key": "k-123456"}, error="exit 3: k-123456 was refused")
        run.record_call("pay", {"note": "retry with k-123456"}, result="paid with k-123456")

    found = await mine.recall(REQUEST)

    assert found.block
    assert "k-123456" not in f"{await mine.get(run.stored.id)} {found} {events}"


async def test_text_that_a_database_refuses_does_not_cost_the_lesson(mine, events):
    async with mine.run("triage", task=f"{REQUEST}\x00", verify=tool_succeeded("read")) as run:
        run.record_call("read", {"ratio": float("nan"), "a.b": 1}, result="a\x00b \ud83d \\u0000")

    [call] = (await mine.get(run.stored.id)).payload.attempts[0].tool_calls
    assert (run.stored.status, call.result) == ("Validated", "a\ufffdb \ufffd \\u0000")
    assert "Adjusted" in {event.outcome for event in events}


async def test_the_verifier_sees_every_call_of_a_long_run_and_the_record_keeps_its_fix(mine):
    async with mine.run(
        "triage", task=REQUEST, verify=check("all", lambda run: len(run.calls) == 122)
    ) as run:
        run.record_call("unlock", {"force": True}, error="exit 3")
        run.record_call("unlock", {"force": False}, result="ok")
        for number in range(120):
            run.record_call("read", {"page": number}, result="text")

    assert len((await mine.get(run.stored.id)).payload.attempts[0].tool_calls) == 50
    assert "Fix: unlock(force=false)" in (await mine.recall(REQUEST)).block


async def test_attempts_and_what_the_run_was_shown_are_stored(mine, learn):
    shown = await learn(mine, REQUEST)
    async with mine.run("triage", task=REQUEST, correlation_id="trace-1") as run:
        run.record_call("force")
        run.next_attempt(TimeoutError("private"))
        run.record_call("drain")
        run.verdict(True)

    payload = (await mine.get(run.stored.id)).payload
    assert [attempt.error for attempt in payload.attempts] == ["TimeoutError", None]
    assert [each.experience_id for each in payload.provenance.exposed_to] == [shown]
    assert payload.provenance.correlation_id == "trace-1"


async def test_a_paused_run_continues_from_plain_json(mine):
    first = mine.run("triage", task=REQUEST)
    first.record_call("unlock", {"force": True}, error="exit 3")
    second = mine.run("triage", verify=tool_succeeded("unlock"))

    second.resume(json.loads(json.dumps(first.pause())))
    async with second:
        second.record_call("unlock", {"force": False})

    assert second.id == first.id
    assert "Fix: unlock(force=false)" in (await mine.recall(REQUEST)).block


async def test_the_storage_decision_comes_before_the_reflector(open_memory, identity):
    reflected = []
    memory = open_memory(may_store=lambda run, evaluation: Deny("no consent"), reflector=reflected.append)
    mine = memory.acting_as(identity)
    async with mine.run("triage", task=REQUEST) as run:
        run.verdict(True)

    assert (run.finalization.outcome, run.finalization.reason) == ("StorageDenied", "no consent")
    assert (reflected, (await mine.lessons()).items) == ([], ())


@pytest.mark.parametrize(
    "reflector",
    [lambda *_: 1 / 0, lambda *_: "a lesson", lambda *given: replace(reflect(*given), lesson=" ")],
)
async def test_a_bad_reflection_quarantines_the_record(open_memory, identity, events, reflector):
    mine = open_memory(reflector=reflector, on_event=events.append).acting_as(identity)
    async with mine.run("triage", task=REQUEST) as run:
        run.verdict(True)

    assert (run.stored.status, run.stored.stage, events[-1].failed) == ("Quarantined", "Reflect", True)


async def test_the_hosts_sanitizer_rewrites_every_text_and_its_failure_stores_nothing(open_memory, identity):
    async def act(sanitizer):
        mine = open_memory(sanitizer=sanitizer).acting_as(identity)
        async with mine.run("triage", task="refund for Ada") as run:
            run.record_call("find", {"who": [{"name": "Ada"}]}, result="Ada", error="no Ada")
            run.next_attempt("Ada again")
            run.verdict(True)
        return run.stored and json.dumps(record_to_json(await mine.get(run.stored.id)))

    stored = await act(lambda text: text.replace("Ada", "[name]"))

    assert "refund for [name]" in stored
    assert "Ada" not in stored
    assert await act(lambda text: 1 / 0) is None


async def test_a_store_that_never_answers_does_not_hold_the_run(memory, identity, events):
    hung = Memory(
        Troubled(memory.store, postings=never, insert=never), settings=QUICK, on_event=events.append
    )
    async with hung.acting_as(identity).run("triage", task=REQUEST) as run:
        run.verdict(True)

    assert run.stored is None
    assert [(event.outcome, event.failed) for event in events] == [
        ("RetrievalTimedOut", True),
        ("OutcomeUnknown", True),
    ]


async def test_searches_that_will_not_end_are_capped(memory, identity):
    release, started = asyncio.Event(), []

    async def stubborn(*_):
        started.append(1)
        try:
            await never()
        finally:
            await release.wait()

    mine = Memory(Troubled(memory.store, postings=stubborn), settings=QUICK).acting_as(identity)
    await asyncio.gather(*(mine.recall(REQUEST) for _ in range(16)))

    assert ((await mine.recall(REQUEST)).outcome, len(started)) == ("TimedOut", 16)
    release.set()


async def test_a_sync_verifier_does_not_block_the_event_loop(mine):
    loop, answered = asyncio.get_running_loop(), threading.Event()

    def verifier(run):
        loop.call_soon_threadsafe(answered.set)
        return answered.wait(3)

    async with mine.run("triage", task=REQUEST, verify=check("slow", verifier)) as run:
        pass

    assert run.stored.status == "Validated"


async def test_a_lost_write_is_warned_of_without_content_and_can_be_retried(memory, identity, caplog):
    store = Troubled(memory.store, insert=down)
    mine = Memory(store).acting_as(identity)
    with caplog.at_level(logging.WARNING):
        async with mine.run("triage", task=REQUEST) as run:
            run.verdict(True)
            assert (await mine.finalize(run)).outcome == "RunNotFinished"

    assert run.stored is None
    assert caplog.messages == ["finalize: Failed at CreateRecord: StoreError: the database is down"]
    del store.insert
    assert (await mine.finalize(run)).outcome == "Validated"


async def test_cancelling_the_caller_does_not_cost_the_record(memory, mine):
    verifying, proceed = asyncio.Event(), asyncio.Event()

    async def verifier(run):
        verifying.set()
        await proceed.wait()
        return True

    run = mine.run("triage", task=REQUEST, verify=check("slow", verifier))
    caller = asyncio.create_task(run.finish())
    await verifying.wait()
    caller.cancel()
    proceed.set()
    await memory.close()

    assert caller.cancelled()
    assert run.stored.status == "Validated"


async def test_a_raising_event_handler_changes_nothing(open_memory, identity, learn, caplog):
    async def handler(event):
        raise RuntimeError("private")

    for on_event in (handler, lambda event: 1 / 0):
        async with open_memory(on_event=on_event) as memory:
            await learn(memory.acting_as(identity), REQUEST)

    assert [message.split(" for ")[0] for message in caplog.messages] == [
        "on_event raised RuntimeError",
        "on_event raised ZeroDivisionError",
    ]


async def test_a_script_that_exits_without_closing_loses_nothing(url, mine, learn, request):
    await learn(mine, REQUEST)
    if "keys" in request.fixturenames:
        request.getfixturevalue("keys_in_environment")
    script = f"""
import asyncio
from agentexperience.cli.keys import with_keys
from agentexperience.core import Identity, Memory, Scope
async def main():
    memory = Memory(with_keys({url!r}))
    mine = memory.acting_as(Identity(principal="svc", scope=Scope("acme", "support", "refunds")))
    async with mine.run("triage", task={REQUEST!r}) as run:
        run.verdict(True)
asyncio.run(main())
"""
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", script], check=True)

    assert [item.injection_count for item in (await mine.lessons()).items] == [0, 1]


async def test_a_secret_in_evidence_is_not_stored(mine):
    def verify(run, round):
        return verdict_of(evidence_of(round, "suite", True, detail="ran with password=hunter2 as k-77123"))

    async with mine.run("triage", task=REQUEST, verify=verify) as run:
        run.record_call("test", {"api_key": "k-77123"}, result="ok")

    [evidence] = (await mine.get(run.stored.id)).payload.outcome.evidence
    assert evidence.detail == "ran with password=[redacted] as [redacted]"


async def test_a_secret_in_an_imported_request_is_removed_from_the_calls(mine):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "log_in", "arguments": '{"text": "hunter22"}'},
    }
    messages = [
        {"role": "user", "content": "log in, password=hunter22"},
        {"role": "assistant", "tool_calls": [call]},
    ]

    await import_runs(mine, io.BytesIO(json.dumps({"verified": True, "messages": messages}).encode()))

    [item] = (await mine.lessons()).items
    assert "hunter22" not in repr(await mine.get(item.id))
