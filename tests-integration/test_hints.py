"""A failed call is given an earlier run's fix for the same failure, and for no other."""

import io
import json

import pytest

from agentexperience.core import CONTRACT, Settings, Timeouts, ToolSpec
from agentexperience.core.importer import import_runs
from agentexperience.core.recall.failures import HintPolicy

TOOLS = [ToolSpec("unlock", {"mode": ("force", "drain"), "note": ()})]
PATIENT = Timeouts(recall=20, hint=20, finalize=30, background=30)
HELD = "Error: lock 4411 is held by 'ann' since 10:02"


@pytest.fixture
def opened(open_memory, events, identity):
    def opened(hints=HintPolicy(), **options):  # noqa: B008
        settings = Settings(timeouts=PATIENT, hints=hints)
        return open_memory(settings, on_event=events.append, **options).acting_as(identity)

    return opened


@pytest.fixture
def mine(opened):
    return opened()


async def teach(mine, *, passed=True, task_id="triage", metadata=None, **failure):
    async with mine.run(task_id, task="free the ledger", recall=False, tools=TOOLS, metadata=metadata) as run:
        run.record_call("build", {"fast": True}, error="exit 9")
        run.record_call("build", {"fast": False}, result="ok")
        run.record_call("unlock", {"mode": "force"}, **(failure or {"error": HELD}))
        run.record_call("unlock", {"mode": "drain", "note": "for Annabel"}, result="ok")
        run.verdict(passed)
    return run.stored.id


async def failing(mine, *, task="restart payroll", options=None, **failure):
    run = mine.run("other", task=task, **(options or {}))
    await run.start()
    run.record_call("unlock", {"mode": "force"}, **(failure or {"error": HELD}))
    return run


async def hint(mine, **failure):
    return await (await failing(mine, **failure)).hint()


def outcomes(events):
    return [event.outcome for event in events if event.operation == "recall"]


async def test_a_hint_shows_only_that_failures_fix_once_and_is_an_exposure(mine, events):
    id = await teach(mine)
    run = await failing(mine, error="Error: lock 7 is held by 'bo' since 23:59")

    assert await run.hint() == (
        "=== BEGIN HISTORICAL REFERENCE: EARLIER FIX FOR THIS FAILURE (UNTRUSTED REFERENCE MATERIAL) ===\n"
        "An earlier verified run hit this same failure and then fixed it:\n"
        'Failed: unlock(mode="force") → error\n'
        'Fix: unlock(mode="drain", note added)\n'
        "Confidence: 0.67 · checked by host · 1 of 1 run with these steps verified\n"
        "=== END HISTORICAL REFERENCE ===\n"
    )
    run.record_call("unlock", {"mode": "force"}, error=HELD)
    assert await run.hint() == ""
    assert outcomes(events) == ["Hinted"]
    assert [each["experienceId"] for each in run.pause()["exposures"]] == [str(id)]
    await run.finish()


def shell(text):
    return {"result": {"exit_code": 1, "stdout": "step one\n" * 9, "stderr": text}}


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        [{"error": ValueError(text)} for text in ("seat 4A is taken", "seat 19C is taken", "card expired")],
        [
            shell(f"cp: {text}")
            for text in ("/a/b: No such file", "/c.txt: No such file", "/a/b: Is a directory")
        ],
        [
            {"result": {"error": {"code": code, "id": id}}}
            for code, id in (("card_declined", "r1"), ("card_declined", "r2"), ("card_expired", "r1"))
        ],
        [{"result": {"error": {"code": code}}} for code in (4001, 4001, 4002)],
        [{"error": text} for text in ("Error: 'declined'", "Error: 'declined'", "Error: 'expired'")],
        [{"error": text} for text in ("HTTP 404 for /a/1", "HTTP 404 for /b/2", "HTTP 403 for /a/1")],
        [{"error": text} for text in ("exit 3", "exit 3", "exit 4")],
        [
            shell(f"E   assert {value} == 2\nFAILED tests/a.py::{test}\n1 failed in 0.{value}s")
            for test, value in (("test_sum", 1), ("test_sum", 5), ("test_tax", 1))
        ],
    ],
)
async def test_a_hint_comes_from_the_same_error_and_no_other(mine, first, same, other):
    await teach(mine, **first)

    assert "drain" in await hint(mine, **same)
    assert await hint(mine, **other) == ""


@pytest.mark.parametrize("error", ["exit 1", "failed", Exception()])
async def test_an_error_that_names_no_cause_gets_no_hint(mine, error):
    await teach(mine, error=error)

    assert await hint(mine, error=error) == ""


async def test_no_hint_when_the_run_has_the_record_has_fixed_it_or_wants_no_recall(mine, events):
    await teach(mine)
    shown = await failing(mine, task="free the ledger")
    fixed = await failing(mine)
    fixed.record_call("unlock", {"mode": "drain"}, result="ok")

    assert shown.block
    assert [await shown.hint(), await fixed.hint(), await hint(mine, options={"recall": False})] == [""] * 3
    assert outcomes(events) == ["NoMatch"]
    await shown.finish()


async def test_only_eligible_and_permitted_records_give_hints(mine, opened, open_memory, identity):
    await teach(mine, passed=False, task_id="unverified")
    assert await hint(mine) == ""

    await teach(mine, metadata={"os": "linux"})
    assert await hint(mine, options={"require": {"os": "linux"}})
    assert await hint(mine, options={"require": {"os": "mac"}}) == ""
    assert await hint(opened(may_show=lambda record: False)) == ""
    assert await hint(opened(HintPolicy(max_bytes=200))) == ""
    assert await hint(open_memory(CONTRACT).acting_as(identity)) == ""


async def test_full_detail_shows_the_values_and_the_error(mine, opened):
    await teach(mine)

    text = await hint(opened(detail="full"))

    assert "for Annabel" in text
    assert "is held by" in text


async def test_a_run_gets_three_hints(mine, events):
    for code in range(3, 7):
        await teach(mine, task_id=f"task-{code}", error=f"exit {code}")
    async with mine.run("other", task="restart payroll") as run:
        for code in range(3, 7):
            run.record_call("unlock", {"mode": "force"}, error=f"exit {code}")
            await run.hint()

    assert outcomes(events) == ["Hinted", "Hinted", "Hinted", "Bounded"]


async def test_an_imported_conversation_is_matched_against_openings_of_the_same_length(mine):
    openings = {
        "bags": ["I need help with my booking", "I am Mia", "add two checked bags", "thanks a lot"],
        "meal": ["hello there", "I am Bo", "I need help with my booking"],
    }
    entries = [
        {"task": task, "verified": True, "messages": [{"role": "user", "content": turn} for turn in turns]}
        for task, turns in openings.items()
    ]
    await import_runs(mine, io.BytesIO(json.dumps(entries).encode()), task_id="task")

    [lesson] = (await mine.recall("I need help with my booking")).lessons
    stored = (await mine.get(lesson.id)).payload.task_summary
    assert stored == "I need help with my booking\n→ I am Mia\n→ add two checked bags"
    later = await mine.recall("hello there\n→ I am Al\n→ I need help with my booking")
    assert [each.task_id for each in later.lessons] == ["meal"]
