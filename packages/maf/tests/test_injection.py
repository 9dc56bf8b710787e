import pytest
from agent_framework import Agent, ChatResponse, InMemoryHistoryProvider, Message

from agentexperience.core.block.frame import BEGIN, STAMP
from agentexperience.core.record.codec import record_to_json
from agentexperience.maf.testing import ScriptedClient, block_in, call


def one_call(messages):
    return "Done." if messages[-1].role == "tool" else call("release_lock", strategy="drain")


def count_blocks(request):
    return sum(message.text.count(BEGIN) for message in request)


@pytest.mark.parametrize("role", ["user", "system"])
async def test_the_next_run_gets_the_lesson_before_its_input(world, ask, role):
    await ask(world.learner(world.fix()), world.request)
    agent = world.wire(world.bare(["Hi."]), role=role)
    response = await ask(agent, ["Hello there.", world.request])
    block, *rest = agent.client.requests[0]
    assert (block.role, block.additional_properties[STAMP]) == (role, True)
    assert block.additional_properties["_attribution"]["source_id"] == "agentexperience"
    assert 'Fix: release_lock(strategy="drain")' in block.text
    assert ([message.text for message in rest], response.text) == (["Hello there.", world.request], "Hi.")


async def test_injection_can_be_turned_off(world):
    await world.learn()
    agent = world.learner(world.fix(), inject=False)
    await agent.run(world.request)
    assert (sum(map(count_blocks, agent.client.requests)), len(await world.records())) == (0, 2)


@pytest.mark.parametrize("per_call", [False, True])
@pytest.mark.parametrize("saves_context", [False, True])
async def test_each_history_set_up_carries_one_block_before_the_input(world, ask, per_call, saves_context):
    await world.learn()
    agent = world.agent(
        one_call,
        context_providers=[InMemoryHistoryProvider(store_context_messages=saves_context)],
        require_per_service_call_history_persistence=per_call,
    )
    session = agent.create_session()
    for turn in range(3):
        asked = ["Hello again.", f"{world.request} ({turn})"]
        await ask(agent, asked, session=session)
        for request in agent.client.requests[-2:]:
            assert count_blocks(request) == 1
            assert [m.text for m in request if m.role == "user"][-3:] == [block_in(request), *asked]
    assert world.failures == []


async def test_a_long_session_carries_one_block_and_the_same_instructions(world):
    await world.learn()
    history = InMemoryHistoryProvider(store_context_messages=True)
    agent = world.agent(lambda _: "Noted.", instructions="Be brief.", context_providers=[history])
    session = agent.create_session()
    for _ in range(30):
        await agent.run(world.request, session=session)
    requests = agent.client.requests
    assert [count_blocks(request) for request in requests] == [1] * 30
    assert {request[-2].text for request in requests} == {block_in(requests[0])}
    assert {options["instructions"] for options in agent.client.request_options} == {"Be brief."}

    await agent.run(
        "Translate this poem about autumn leaves and rivers into formal Portuguese", session=session
    )
    assert count_blocks(requests[-1]) == 0


@pytest.mark.parametrize("replay", ["messages", "copied messages", "one text"])
async def test_a_replayed_transcript_never_feeds_memory_its_own_block(world, replay):
    await world.learn()
    agent = world.learner(one_call)
    asked = world.request
    for _ in range(20):
        await agent.run(asked)
        seen = agent.client.requests[-2]
        asked = {
            "messages": [*seen, Message("user", [world.request])],
            "copied messages": [*(Message(m.role, [m.text]) for m in seen), Message("user", [world.request])],
            "one text": "\n".join(message.text for message in seen),
        }[replay]
    assert [count_blocks(request) for request in agent.client.requests] == [1] * 40
    records = await world.records()
    assert len(records) == 21
    assert not any("RECORD 1" in str(record_to_json(record)) for record in records)


async def test_receiving_a_lesson_stores_nothing_and_raises_no_confidence(world):
    await world.learn()
    before = await world.records()
    agent = world.learner(["I have fixed it."])
    await agent.run(world.request)
    assert (count_blocks(agent.client.requests[0]), await world.records()) == (1, before)


async def test_a_short_follow_up_is_looked_up_with_the_request_before_it(world):
    await world.learn()
    agent = world.agent(["Shall I?", "Done."])
    session = agent.create_session()
    await agent.run(world.request, session=session)
    await agent.run("Yes", session=session)
    assert (count_blocks(agent.client.requests[1]), world.runs[1].task) == (1, "Yes")


async def test_a_service_side_thread_is_sent_the_block_once(world):
    class Threaded(ScriptedClient):
        STORES_BY_DEFAULT = True

        async def _inner_get_response(self, **kwargs) -> ChatResponse:
            response = await super()._inner_get_response(**kwargs)
            response.conversation_id = f"response-{len(self.requests)}"
            return response

    await world.learn()
    agent = world.wire(Agent(Threaded(one_call), tools=world.bare([]).default_options["tools"]))
    session = agent.create_session()
    for _ in range(2):
        await agent.run(world.request, session=session)
    assert [count_blocks(request) for request in agent.client.requests] == [1, 0, 0, 0]
    assert world.outcomes() == [("release_lock", True)]
