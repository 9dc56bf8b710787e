"""A lesson that was withdrawn, or that a model failed to write, reaches no agent, on every store."""

import asyncio

import pytest
from agent_framework import Agent

from agentexperience.core import Settings, Timeouts, tool_succeeded
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.maf import ChatReflector, use_experience
from agentexperience.maf.testing import ScriptedClient, call

REQUEST, PARAPHRASE = "the refund is stuck", "my money back never arrived"
TOPICS = {"refund": ["money back"], "stuck": ["never arrived"]}
PATIENT = {"recall": 60, "vectors": 60, "hint": 60, "finalize": 60, "background": 60}


async def shown(mine, task, thread):
    """Return the block, and the hint after a failed call."""
    run = mine.run("triage", task=task)
    await run.start(thread=thread)
    run.record_call("refund", {"force": True}, error="exit 3")
    hint = await run.hint()
    await run.finish()
    return run.block, hint


@pytest.mark.pgvector
@pytest.mark.parametrize(
    ("task", "before"),
    [(REQUEST, [True, False]), (PARAPHRASE, [True, False]), ("export the figures", [False, True])],
    ids=["words", "meaning", "hint"],
)
async def test_a_revoked_lesson_and_its_copy_reach_no_warm_reader(
    open_memory, identity, mine, learn, task, before
):
    settings = Settings(timeouts=Timeouts(**PATIENT))
    reader = open_memory(settings, embedder=ScriptedEmbedder(TOPICS)).acting_as(identity)
    ids, thread = [await learn(mine, REQUEST, fix=True) for _ in range(2)], {}
    await reader.index.rebuild()
    texts = await shown(reader, task, thread)
    assert ["Fix: refund" in text for text in texts] == before
    [held] = [id for id in ids if str(id) in "".join(texts)]

    await mine.lifecycle.revoke(ids[0], reason="wrong")
    await reader.index.rebuild()

    assert await shown(reader, task, {}) == ("", "")
    block, hint = await shown(reader, task, thread)
    assert (f"Withdrawn: experience {held}," in block, "Fix:" in block, hint) == (True, False, "")


class Silent(ScriptedClient):
    async def get_response(self, *args, **kwargs):
        await asyncio.Event().wait()


def refund() -> str:
    return "ok"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [(ConnectionError(), "ModelCallFailed"), (None, "TimedOut"), ("not JSON", "Unparseable")],
)
async def test_a_bad_reflector_quarantines_the_record_and_spares_the_agent(
    open_memory, identity, mine, events, reply, reason
):
    client, seconds = (ScriptedClient([reply]), 60) if reply else (Silent([]), 0.01)
    settings = Settings(timeouts=Timeouts(model_reflect=seconds, **PATIENT))
    memory = open_memory(settings, reflector=ChatReflector(client), detail="full", on_event=events.append)
    agent = Agent(ScriptedClient([call("refund"), "Done."]), name="triage", tools=[refund])
    use_experience(agent, memory, identity=identity, verify=tool_succeeded("refund"))

    assert (await agent.run(REQUEST)).text == "Done."
    await memory.close()

    assert [each.status for each in (await mine.lessons()).items] == ["Quarantined"]
    assert [reason in event.reason for event in events if event.failed] == [True]
    assert (await mine.recall(REQUEST)).block == ""
