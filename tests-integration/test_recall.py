"""Which lessons a request gets, on every store."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from agentexperience.core import (
    CONTRACT,
    Decay,
    Deny,
    EligibilityPolicy,
    RankingPolicy,
    Settings,
    UsageError,
    Weights,
)
from agentexperience.core.testing import ScriptedClock

REQUEST = "the refund is stuck on a database lock"


def ids(found):
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


def word(number):
    return "".join("bcdfgkmprt"[int(digit)] + "o" for digit in str(number)) + "x"


async def flood(mine, texts, tool=lambda number: "refund", **options):
    runs = []
    for number, text in enumerate(texts):
        runs.append(mine.run("triage", task=text, recall=False, **options))
        runs[-1].record_call(tool(number), {"force": False}, result="ok")
        runs[-1].verdict(True)
    await mine.finalize_all(runs)


async def test_a_reworded_request_gets_the_lesson_and_an_unrelated_one_gets_none(mine, learn):
    id = await learn(mine, "Refund 4411 is stuck on a database lock")
    await learn(mine, "Reset the password of my account", "reset")

    assert ids(await mine.recall("refunds stuck, database locked (order 9907)")) == [id]
    for unrelated in ("bake a birthday cake", "which database should I learn for a job in sales?", "", "the"):
        assert (await mine.recall(unrelated)).block == ""


async def test_the_score_is_the_sum_of_five_exposed_components(open_memory, identity, learn):
    clock = ScriptedClock()
    mine = open_memory(clock=clock).acting_as(identity)
    await learn(mine, REQUEST, metadata={"region": "eu"})
    clock.advance(timedelta(days=30))

    [lesson] = (await mine.recall(REQUEST, prefer={"region": "eu", "tier": "gold"})).lessons

    assert [(part.kind, part.value, part.weight) for part in lesson.components] == [
        ("Relevance", pytest.approx(1), 0.35),
        ("Confidence", 2 / 3, 0.25),
        ("Recency", 0.5, 0.15),
        ("Status", 0.5, 0.15),
        ("EnvironmentCompatibility", 0.5, 0.10),
    ]
    assert lesson.score == pytest.approx(0.35 + 0.25 * 2 / 3 + 0.075 + 0.075 + 0.05)


async def test_equal_lessons_are_one_entry_that_counts_its_runs(mine, learn):
    await flood(mine, [f"refund {number} is stuck on a database lock" for number in range(200)])
    await learn(mine, REQUEST, passed=False)

    found = await mine.recall(REQUEST)

    assert found.block.count("--- RECORD") == 1
    assert "200 of 201 runs with these steps verified" in found.block


async def test_a_flood_of_one_lesson_does_not_bury_an_older_rare_one(mine, learn):
    rare = await learn(mine, f"{REQUEST} nightly", "drain")
    await flood(mine, [f"{REQUEST} {word(number)}" for number in range(300)])

    found = await mine.recall(REQUEST)

    assert len(found.lessons) == 2
    assert rare in ids(found)
    assert "SameLesson" in {each.reason for each in found.omitted}


async def test_the_block_stays_small_however_much_matches(mine):
    await flood(mine, [REQUEST] * 500, lambda number: f"tool_{word(number)}")

    found = await mine.recall(REQUEST)

    assert (len(found.lessons), found.truncated) == (3, True)
    assert len(found.block.encode()) < 2000
    assert len((await mine.recall(REQUEST, limit=10)).lessons) == 10


async def test_a_lesson_with_a_fix_leads_its_near_equals(mine, learn):
    fixed = await learn(mine, REQUEST, "drain", fix=True)
    plain = await learn(mine, REQUEST)

    assert ids(await mine.recall(REQUEST)) == [fixed, plain]


async def test_recency_never_lifts_a_weak_match_over_a_clearly_better_one(open_memory, identity, learn):
    clock = ScriptedClock()
    mine = open_memory(clock=clock).acting_as(identity)
    old = await learn(mine, REQUEST)
    clock.advance(timedelta(days=300))
    await learn(mine, "the refund is stuck on a database index rebuild", "rebuild", fix=True)

    assert ids(await mine.recall(REQUEST))[0] == old


async def test_steps_that_mostly_failed_are_no_lesson(mine, learn):
    for passed in (True, False, False):
        await learn(mine, REQUEST, passed=passed)

    found = await mine.recall(REQUEST)

    assert (found.block, [each.reason for each in found.omitted]) == ("", ["MostlyFailed"])


async def test_ineligible_matches_do_not_hide_an_eligible_one(mine, learn):
    wanted = await learn(mine, f"{REQUEST} today", metadata={"region": "eu"})
    await flood(mine, [REQUEST] * 100, lambda number: f"tool_{word(number)}", metadata={"region": "us"})

    found = await mine.recall(REQUEST, require={"region": "eu"})

    assert ids(found) == [wanted]
    assert {each.reason for each in found.omitted} == {"EnvironmentMismatch"}
    assert not found.environment_unrestricted


async def test_a_lesson_past_the_maximum_age_is_left_out(open_memory, identity, learn):
    clock = ScriptedClock()
    settings = Settings(eligibility=EligibilityPolicy(max_age=timedelta(days=7)))
    mine = open_memory(clock=clock, settings=settings).acting_as(identity)
    id = await learn(mine, REQUEST)

    clock.advance(timedelta(days=7))
    assert ids(await mine.recall(REQUEST)) == [id]
    clock.advance(timedelta(seconds=1))
    assert [(each.id, each.reason) for each in (await mine.recall(REQUEST)).omitted] == [(id, "Expired")]


async def test_decay_reorders_by_domain_and_leaves_the_stored_confidence(open_memory, identity, learn):
    clock = ScriptedClock()
    decay = Decay(half_life=timedelta(days=1), domains={"math": None})
    mine = open_memory(clock=clock, settings=Settings(ranking=RankingPolicy(decay=decay))).acting_as(identity)
    lasting = await learn(mine, REQUEST, "prove", metadata={"domain": "math"})
    fading = await learn(mine, REQUEST)
    clock.advance(timedelta(days=1))

    lessons = (await mine.recall(REQUEST)).lessons

    assert [(each.id, each.components[1].value, each.confidence) for each in lessons] == [
        (lasting, 2 / 3, 2 / 3),
        (fading, 1 / 3, 2 / 3),
    ]


@pytest.mark.parametrize(
    "policy", [lambda record: False, lambda record: Deny("risky"), lambda record: None, lambda record: 1 / 0]
)
async def test_only_a_plain_yes_from_the_risk_policy_shows_a_lesson(open_memory, identity, learn, policy):
    id = await learn(open_memory().acting_as(identity), REQUEST)

    denied = await open_memory(may_show=policy).acting_as(identity).recall(REQUEST)
    shown = await open_memory(may_show=lambda record: record.id == id).acting_as(identity).recall(REQUEST)

    assert (denied.block, [each.reason for each in denied.omitted]) == ("", ["HostDenied"])
    assert ids(shown) == [id]


@pytest.mark.parametrize(
    "log",
    [
        "\n".join(
            f"2027-01-01 10:{n % 60:02} INFO worker {word(n)} took the job from a queue" for n in range(400)
        ),
        " ".join(f"heartbeat ok seq={n}." for n in range(1000)),
    ],
    ids=["lines", "one line"],
)
async def test_a_question_after_a_long_log_finds_its_lesson_either_way(mine, learn, log):
    question = "Why is the refund stuck on a database lock?"
    short = await learn(mine, question)
    long = await learn(mine, f"{log}\nHow do I rotate the signing certificate?", "rotate")

    assert ids(await mine.recall(f"{log}\n{question}"))[0] == short
    assert ids(await mine.recall("How do I rotate the signing certificate?")) == [long]


async def test_a_script_without_spaces_is_found_by_text_alone(mine, learn):
    id = await learn(mine, "退款卡在数据库锁上")

    assert ids(await mine.recall("数据库锁")) == [id]


async def test_search_syntax_in_a_request_is_only_text(mine, learn):
    id = await learn(mine, REQUEST)

    assert ids(await mine.recall("refund & !stuck | 'database':* \\ (lock) \x00 \ud83d %")) == [id]


async def test_the_contract_preset_shows_every_match_in_the_compact_layout(open_memory, identity, learn):
    mine = open_memory(settings=CONTRACT).acting_as(identity)
    for _ in range(9):
        await learn(mine, REQUEST)

    found = await mine.recall("refund a cake")

    assert found.block.count("Matched: text relevance") == 8


def test_weights_that_do_not_add_up_are_refused():
    with pytest.raises(UsageError, match="add up to 1"):
        Weights(relevance=0.9)


@pytest.mark.parametrize("others", [0, 250])
async def test_a_worker_finds_at_once_what_another_has_learned_since_it_last_looked(
    open_memory, mine, identity, learn, others
):
    reader = open_memory().acting_as(identity)
    assert ids(await reader.recall(REQUEST)) == []
    first = await learn(mine, REQUEST)
    assert ids(await reader.recall(REQUEST)) == [first]

    await flood(mine, [f"parcel {word(number)}" for number in range(others)])
    second = await learn(mine, REQUEST, "drain")

    for request in (REQUEST, f"{REQUEST} nightly", REQUEST):
        warm, cold = await reader.recall(request), await open_memory().acting_as(identity).recall(request)
        assert set(ids(warm)) == {first, second}
        assert [each.components[0] for each in warm.lessons] == [each.components[0] for each in cold.lessons]


async def test_a_match_is_as_relevant_whether_or_not_the_scopes_records_hold_fixes(memory, identity):
    relevances = []
    for failing in (False, True):
        mine = memory.acting_as(replace(identity, scope=replace(identity.scope, team=str(failing))))
        for number, text in enumerate([REQUEST, "the refund was sent twice", "a lock on the door"]):
            async with mine.run("triage", task=text, recall=False) as run:
                if failing:
                    run.record_call(word(number), {"force": True}, error="exit 3")
                run.record_call(word(number), {"force": False}, result="ok")
                run.verdict(True)
        [lesson] = (await mine.recall("my refund is stuck on a lock again")).lessons
        relevances.append(lesson.components[0])

    assert relevances[0] == relevances[1]
