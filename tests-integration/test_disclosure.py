"""What each level of a grant shows, in each layout."""

from datetime import UTC, datetime, timedelta
from itertools import product
from uuid import uuid4

import pytest
from hypothesis import given, strategies
from msgspec.structs import replace

from agentexperience.core import Administration, Disclosure, Identity
from agentexperience.core.block.frame import alone
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.record.grants import Permit, permit_from

REQUEST = "Release the stuck lock for Marguerite"
SHARED = "Shared: this lesson belongs to another scope and was read through an explicit sharing grant."
ERROR = "exit 3: held by Bartholomew"
GRANTED = {"unlock": ["drain", "queue", "lock.zone"]}


@pytest.fixture
def borrow(mine, open_memory, identity):
    """Share one run at a level with a team of its own, and return that team's memory."""
    teams = iter(range(100))

    async def borrow(level, **options):
        async with mine.run("triage", task=REQUEST, recall=False) as run:
            run.record_call("unlock", {"drain": False, "queue": "Slowlane"}, error=ERROR)
            lock = {"zone": "eu", "holder": "Wilhelmina"}
            run.record_call(
                "unlock", {"drain": True, "queue": "fast", "lock": lock, "hidden": True}, result="ok"
            )
            run.verdict(True)
        scope = replace(identity.scope, team=str(next(teams)))
        await mine.grants.issue(
            run.stored.id,
            to=scope,
            reason="asked",
            expires=timedelta(days=1),
            admin=Administration("dana", datetime.now(UTC)),
            disclosure=level,
            arguments=GRANTED if level is Disclosure.ARGUMENTS else None,
        )
        return open_memory(**options).acting_as(Identity(principal="reader", scope=scope))

    return borrow


async def test_no_reader_sees_past_the_grant(borrow):
    greedy = {"unlock": ["queue", "hidden", "lock.holder"]}
    for level, layout, detail in product(Disclosure, ("brief", "compact", "verbose"), ("safe", "full")):
        reader = await borrow(level, layout=layout, detail=detail, keep_arguments=greedy)
        block = (await reader.recall(REQUEST)).block

        assert SHARED in block
        for secret in ("Marguerite", "Bartholomew", "Wilhelmina", "hidden", "[failed", "Fix:"):
            assert secret not in block
        assert ("withholds" in block) is ("unlock" not in block) is (level is Disclosure.LESSON_ONLY)
        # The contract's layouts list every call of the attempt that worked, a failed one too.
        assert ("Slowlane" in block) is (level is Disclosure.ARGUMENTS and layout != "brief")
        assert ('queue="fast"' in block) is (level is Disclosure.ARGUMENTS)


@pytest.mark.parametrize(
    ("level", "detail", "steps"),
    [
        (Disclosure.APPROACH, "full", "unlock"),
        (Disclosure.ARGUMENTS, "full", 'unlock(drain=true, lock.zone="eu", queue="fast")'),
        (Disclosure.ARGUMENTS, "safe", "unlock"),
    ],
)
async def test_brief_shows_what_both_the_grant_and_the_detail_allow(borrow, level, detail, steps):
    block = (await (await borrow(level, detail=detail)).recall(REQUEST)).block

    assert f" · verified\n{SHARED}\nSteps: {steps}\n--- END RECORD 1" in block


async def test_the_contracts_layouts_place_the_shared_line(borrow):
    compact = (await (await borrow(Disclosure.APPROACH, layout="compact")).recall(REQUEST)).block
    verbose = (await (await borrow(Disclosure.LESSON_ONLY, layout="verbose")).recall(REQUEST)).block

    assert f"Validated\n{SHARED}\nLesson: " in compact
    assert (
        "Tried:\n  - attempt 0: unlock, unlock → completed\nWorked: attempt 0 (the final attempt)\n"
        in compact
    )
    assert f"; task triage\n{SHARED} The grant withholds this lesson's attempts.\nConfidence: " in verbose


@pytest.mark.parametrize("level", Disclosure)
async def test_a_hint_gives_only_the_steps_and_only_if_the_grant_does(borrow, level):
    reader = await borrow(level, detail="full")
    async with reader.run("other", task="Something unrelated") as run:
        run.record_call("unlock", {"drain": False}, error=ERROR)
        hint = await run.hint()

    assert ("Steps: unlock" in hint) is bool(hint) is (level is not Disclosure.LESSON_ONLY)
    assert not any(word in hint for word in ("Failed", "Bartholomew", "Slowlane"))


@pytest.mark.parametrize("producer", ["host/1", "AgentExperience.ChatClientExperienceReflector/1"])
async def test_the_lowest_level_shows_written_prose_to_a_full_reader(mine, learn, producer):
    record = await mine.get(await learn(mine, REQUEST))
    reflection = replace(record.payload.reflection, lesson="Drain first.", producer=producer)
    ranked = Ranked(
        replace(record, payload=replace(record.payload, reflection=reflection)), permit=Permit(uuid4())
    )
    full = alone(ranked, BlockPolicy(detail="full"))

    assert 'Lesson: "Drain first."' in full
    assert ("Authored:" in full) is reflection.model_authored
    assert "Drain" not in alone(ranked, BlockPolicy())


async def test_an_excerpt_needs_both_the_grant_and_the_reader(mine, learn):
    record = await mine.get(await learn(mine, REQUEST))
    [attempt] = record.payload.attempts
    attempt = replace(attempt, tool_calls=(replace(attempt.tool_calls[0], recipe_excerpt="by card"),))
    record = replace(record, payload=replace(record.payload, attempts=(attempt,)))

    for granted, wanted in product(((), ("refund",)), repeat=2):
        ranked = Ranked(record, permit=Permit(uuid4(), Disclosure.APPROACH, excerpts=granted))
        block = alone(ranked, BlockPolicy(layout="compact", recipe_excerpts=frozenset(wanted)))
        assert ('refund [returned: "by card"]' in block) is bool(granted and wanted)


@given(strategies.text() | strategies.sampled_from(['{"t": "k"}', '{"t": [1]}', "[1]", "null"]))
def test_stored_terms_that_cannot_be_read_show_nothing(text):
    id = uuid4()

    assert permit_from(id, text, '{"t": ["k"]}', '["t"]') == Permit(id)
    assert permit_from(id, Disclosure.ARGUMENTS, text, text) == Permit(id, Disclosure.ARGUMENTS)
