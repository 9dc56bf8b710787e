"""What is kept out of a stored record: secrets, and a reflection's hidden or oversized text."""

import pytest
from msgspec.structs import replace

from agentexperience.core import Identity, Memory, Settings
from agentexperience.core.block.task_text import ChatMessage, task_text
from agentexperience.core.reflect.template import reflect

SECRET = "Zq8vK2mXw9Lp4Rt7Hn3s"


async def stored(act=lambda run: None, *, task="fix it", reflector=None, **ending):
    async with Memory(":memory:", reflector=reflector) as memory:
        mine = memory.acting_as(Identity.for_development("app"))
        run = mine.run("build", task=task)
        act(run)
        run.verdict(True)
        return await mine.get((await run.finish(**ending)).id)


def holds_part(record):
    return any(SECRET[at : at + 5] in repr(record) for at in range(len(SECRET) - 4))


@pytest.mark.parametrize("side", ["arguments", "result"])
@pytest.mark.parametrize(
    "value",
    [
        [("Accept", "json"), ("Authorization", SECRET)],
        [{"name": "DB_PASSWORD", "value": SECRET}],
        {"Name": "db.password", "Type": "SecureString", "Value": SECRET},
        {"field": "password", "text": SECRET},
        {"OPENAI_KEY": SECRET},
        f"env:\n- name: DB_PASSWORD\n  value: {SECRET}",
        f"mysql -u root -p{SECRET} shop",
        f"sshpass -p '{SECRET}' ssh build",
        f"aws configure set aws_secret_access_key {SECRET}",
        f"machine example.com login me password {SECRET}",
        f"https://example.com/a?key={SECRET}",
        f"https://example.com/a?b=1&X-Amz-Signature={SECRET}",
        f"git clone https://{SECRET}@example.com/a",
    ],
)
async def test_a_secret_named_beside_its_value_is_not_stored(value, side):
    assert not holds_part(await stored(lambda run: run.record_call("tool", **{side: {"given": value}})))


async def test_values_that_only_sit_where_a_secret_might_are_kept():
    arguments = {
        "fields": ["password", "email"],
        "env": [{"name": "REGION", "value": "north"}],
        "commands": ["mysql -p shop", "mkdir -p out", "https://example.com/a?key=PROJ-12"],
    }
    record = await stored(lambda run: run.record_call("tool", arguments))
    assert record.payload.attempts[0].tool_calls[0].arguments == arguments


@pytest.mark.parametrize("padding", [(985, 3000), (3000, 985)])
async def test_a_secret_across_the_cut_of_a_request_leaves_no_half(padding):
    def request(middle):
        text = f"{'a' * padding[0]} {middle} {'b' * padding[1]}"
        return task_text([ChatMessage("user", (text,))], Settings().task_text)

    def use(run):
        run.record_call("login", {"api_key": SECRET})

    def use_after_a_pause(run):
        run.resume(run.pause())
        use(run)

    assert not holds_part(await stored(use, task=request(SECRET)))
    assert not holds_part(await stored(use_after_a_pause, task=request(SECRET)))
    assert not holds_part(await stored(task=request(f"pwd={SECRET}")))


async def test_a_secret_across_the_cut_of_an_earlier_attempts_error_leaves_no_half():
    def act(run):
        run.next_attempt(f"{'a' * 1985} {SECRET} {'b' * 5000}")
        run.record_call("login", {"api_key": SECRET})

    assert not holds_part(await stored(act))


async def test_the_answer_loses_a_secret_that_only_the_request_or_the_error_names():
    assert not holds_part(await stored(task=f"use password={SECRET}", result=f"I used {SECRET}"))
    assert not holds_part(await stored(error=f"bad password={SECRET}", result=f"I used {SECRET}"))


@pytest.mark.parametrize(
    ("change", "lesson"),
    [
        ({"lesson": "re\u200btry\u2028once\U000e0041"}, "retry once"),
        ({"lesson": "\u200b "}, None),
        ({"lesson": "😀" * 2001}, None),
        ({"warnings": ("w",) * 33}, None),
        ({"evidence_ids": ()}, None),
    ],
)
async def test_a_reflection_loses_hidden_text_and_is_refused_when_out_of_bounds(change, lesson):
    record = await stored(reflector=lambda *inputs: replace(reflect(*inputs), **change))
    reflection = record.payload.reflection
    assert (reflection and reflection.lesson) == lesson
    assert record.status == ("Validated" if lesson else "Quarantined")
