"""What holds for any run at all."""

import asyncio
import json
from pathlib import Path

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from agentexperience.core import Identity, Memory, Settings, Timeouts, ToolSpec, check
from agentexperience.core.record.codec import record_to_json

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((Path(__file__).parents[1] / "contract/record.schema.json").read_bytes())
)
PATIENT = Timeouts(recall=20, hint=20, join=20, finalize=30)
MARKER = "zqmarker"
TOOLS = [ToolSpec("unlock", {"mode": ("force", "drain"), "note": ()}), ToolSpec("read", {"note": ()})]

marked = st.sampled_from(
    [
        MARKER,
        f"{MARKER.title()}Error: exit 3",
        f"Error: {MARKER}",
        f'{{"error": "{MARKER}"}}',
        f"force {MARKER}",
    ]
)
marked_values = st.recursive(
    marked | st.booleans() | st.sampled_from(["force", "drain"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(marked, inner, max_size=2),
    max_leaves=3,
)
marked_calls = st.tuples(
    st.sampled_from(["unlock", "read", MARKER]),
    st.dictionaries(st.sampled_from(["mode", "note", MARKER]), marked_values, max_size=3),
    marked_values,
    st.none() | marked | marked.map(ValueError),
)

any_text = st.text(st.characters() | st.sampled_from("\x00\ud83d.[🙂"), max_size=20) | st.just("🙂" * 2500)
anything = st.recursive(
    st.none()
    | st.floats()
    | st.integers()
    | st.just(10**400)
    | any_text
    | st.binary()
    | st.dates()
    | st.builds(object),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(any_text | st.integers(), inner, max_size=3)
        | inner.map(lambda value: [[[[[value]]]]])
        | st.just({f"name{number}": list(range(60)) for number in range(60)})
    ),
    max_leaves=6,
)


async def stored(task, calls, answer, tools=()):
    async with Memory(":memory:") as memory:
        mine = memory.acting_as(Identity.for_development("test"))
        run = mine.run("triage", task=task, tools=tools, verify=check("done", lambda run: True))
        for name, arguments, result, error in calls:
            run.record_call(name, arguments, result=result, error=error)
        outcome = await run.finish(result=answer)
        assert outcome.outcome == "Validated", outcome
        return await mine.get(outcome.id), (await mine.recall(task)).block


@given(st.lists(marked_calls, max_size=6), marked)
def test_no_free_text_of_a_run_reaches_a_safe_block(calls, answer):
    _, block = asyncio.run(stored(f"refund for {MARKER}", calls, answer, TOOLS))

    assert "--- RECORD 1" in block
    assert MARKER not in block.lower()


async def keyed_then_hinted(calls, error):
    """Learn over several invocations of one key, and return what another run is then shown."""
    async with Memory(":memory:", settings=Settings(timeouts=PATIENT)) as memory:
        mine = memory.acting_as(Identity.for_development("test"))
        failure = ("unlock", {"mode": "force", "note": MARKER}, None, error)
        fix = ("unlock", {"mode": "drain", "note": f"{MARKER} two", MARKER: MARKER}, MARKER, None)
        for turn in ([failure], calls, [fix]):
            async with mine.run("triage", task=f"refund for {MARKER}", key=MARKER, tools=TOOLS) as run:
                for name, arguments, result, failed in turn:
                    run.record_call(name, arguments, result=result, error=failed)
        assert (await mine.settle(MARKER, passed=True)).outcome == "Validated"
        async with mine.run("other", task="restart payroll") as run:
            run.record_call("unlock", failure[1], error=error)
            return await run.hint(), (await mine.recall(f"refund for {MARKER}")).block


@given(
    st.lists(marked_calls, max_size=3),
    st.sampled_from(
        [f"Error: {MARKER} is locked", f"{MARKER.title()}Error: exit 3", OSError(f"no {MARKER}")]
    ),
)
def test_no_free_text_of_a_keyed_run_reaches_a_safe_block_or_hint(calls, error):
    hint, block = asyncio.run(keyed_then_hinted(calls, error))

    assert "Fix: " in hint
    assert "--- RECORD 1" in block
    assert MARKER not in (hint + block).lower()


@settings(max_examples=60)
@given(
    any_text, st.lists(st.tuples(any_text, anything, anything, st.none() | any_text), max_size=3), anything
)
def test_whatever_a_tool_is_given_or_returns_the_record_is_valid(task, calls, answer):
    record, _ = asyncio.run(stored(task, calls, answer))

    SCHEMA.validate(record_to_json(record))
    assert len(record.payload.attempts[0].tool_calls) == len(calls)
