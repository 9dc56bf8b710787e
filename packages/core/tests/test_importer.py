import io
import json

import pytest

from agentexperience.core import importer
from agentexperience.core.identity import Identity, Scope
from agentexperience.core.importer import BadEntry, ImportReport, import_runs
from agentexperience.core.memory import Memory

IDENTITY = Identity(principal="svc", scope=Scope("acme", "support", "refunds"))


def log(*entries):
    return io.BytesIO("\n".join(map(json.dumps, entries)).encode())


def entry(request, verified=True):
    return {"messages": [{"role": "user", "content": request}], "verified": verified}


async def test_progress_follows_each_committed_batch(monkeypatch):
    monkeypatch.setattr(importer, "_BATCH_ENTRIES", 2)
    seen = []
    async with Memory(":memory:") as memory:
        mine = memory.acting_as(IDENTITY)

        async def progress(report, bad):
            seen.append((report.read, len(bad), len((await mine.lessons()).items)))

        stream = log(entry("a"), entry("b", False), 7, entry("a"), entry("c", None))
        report = await import_runs(mine, stream, progress=progress)

    bad = BadEntry(3, 3, "it is neither an object nor a list of messages")
    assert seen == [(2, 0, 2), (4, 1, 2), (5, 0, 2)]
    assert report == ImportReport(
        read=5, validated=1, quarantined=1, already_stored=1, no_verdict=1, bad=1, bad_entries=(bad,)
    )


async def test_a_run_that_the_host_refuses_is_named():
    async with Memory(":memory:", may_store=lambda run, evaluation: run.task != "b") as memory:
        report = await import_runs(memory.acting_as(IDENTITY), log(entry("a"), entry("b")))

    assert report.stored == 1
    assert str(report.bad_entries[0]).startswith("entry 2 (line 2): it was not stored (StorageDenied)")


async def test_secrets_and_unstorable_text_cost_no_run_and_are_not_stored():
    secret = "k-1234567890"
    logged = entry(f"Log in with {secret} \ud83d")
    call = {"type": "tool_use", "id": "a", "name": "login", "input": {"api_key": secret, "n": float("nan")}}
    result = {"type": "tool_result", "tool_use_id": "a", "is_error": True, "content": f"bad\x00 {secret}"}
    logged["messages"] += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    async with Memory(":memory:") as memory:
        mine = memory.acting_as(IDENTITY)
        report = await import_runs(mine, log(logged))
        record = await mine.get((await mine.lessons()).items[0].id)

    assert report.validated == 1
    assert secret not in repr(record)


@pytest.mark.parametrize("depth", range(20_000, 100_000, 10_000))  # Where it strikes depends on the C stack.
async def test_deep_json_that_is_stored_as_text_costs_at_most_its_entry(depth):
    deep = '{"a":' * depth + "1" + "}" * depth
    tools, calls = entry("a") | {"tools": f'[{{"name":"t","x":{deep}}}]'}, entry("b")
    calls["messages"].append({"role": "assistant", "tool_calls": f'[{{"name":"t","id":{deep}}}]'})
    async with Memory(":memory:") as memory:
        report = await import_runs(memory.acting_as(IDENTITY), log(tools, calls, entry("c")))

    assert report.stored + report.bad == 3
    assert report.stored
