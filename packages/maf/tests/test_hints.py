import json

import pytest
from agent_framework import Content, InMemoryHistoryProvider

from agentexperience.core.block.frame import HINT_BEGIN
from agentexperience.maf.testing import block_in, call, hints_in

UNRELATED = "Prepare the quarterly warehouse inventory spreadsheet for auditors visiting next Tuesday"


def look() -> str:
    return "fine"


@pytest.mark.parametrize("per_call", [False, True])
@pytest.mark.parametrize("saves_context", [False, True])
async def test_a_hint_follows_the_results_for_the_rest_of_its_invocation(world, ask, per_call, saves_context):
    await world.learn()
    force, drain, _ = world.fix()
    agent = world.agent(
        [[force, call("look")], drain, "Done.", "Bye."],
        tools=[look],
        context_providers=[InMemoryHistoryProvider(store_context_messages=saves_context)],
        require_per_service_call_history_persistence=per_call,
    )
    session = agent.create_session()
    response = await ask(agent, UNRELATED, session=session)
    await ask(agent, "Thanks", session=session)

    requests = agent.client.requests
    assert [len(hints_in(request)) for request in requests] == [0, 1, 1, 0]
    assert [message.role for message in requests[1]] == ["user", "assistant", "tool", "user"]
    assert [message.text for message in requests[2][:4]] == [message.text for message in requests[1]]
    assert ('strategy="drain"' in requests[1][-1].text, block_in(requests[1])) == (True, "")
    assert HINT_BEGIN not in json.dumps([session.to_dict(), response.to_dict()])
    assert ([run.task for run in world.runs], world.failures) == ([UNRELATED, "Thanks"], [])


async def test_a_hint_keeps_its_place_when_the_model_reuses_a_call_id(world):
    await world.learn()
    turns = [
        Content.from_function_call(call_id="same", name="release_lock", arguments={"strategy": strategy})
        for strategy in ("drain", "force", "drain")
    ]
    agent = world.agent([*turns, "Done."])
    await agent.run(UNRELATED)
    assert [bool(hints_in([message])) for message in agent.client.requests[-1]].index(True) == 5


async def test_without_injection_there_is_no_hint(world, ask):
    await world.learn()
    agent = world.learner(world.fix(), inject=False)
    await ask(agent, UNRELATED)
    assert [hints_in(request) for request in agent.client.requests] == [[], [], []]


async def test_a_pasted_hint_is_neither_sent_again_nor_a_request(world):
    await world.learn()
    agent = world.agent([*world.fix(), "Hi."])
    await agent.run(UNRELATED)
    await agent.run([UNRELATED, *hints_in(agent.client.requests[-1])])
    assert [message.text for message in agent.client.requests[-1]] == [world.runs[-1].task] == [UNRELATED]
