"""The real OpenAI client, whose service keeps the thread, against an in-process Responses API."""

import json
import re
from collections import Counter

import httpx2
import pytest
from agent_framework import Agent, AgentSession
from agent_framework.exceptions import ChatClientException
from agent_framework.openai import OpenAIChatClient
from openai import AsyncOpenAI

from agentexperience.core import Memory
from agentexperience.core.block.frame import BEGIN, HINT_BEGIN
from agentexperience.core.block.thread import ThreadPolicy
from agentexperience.core.settings import Settings


class Service:
    """Answers with `strategies` as calls of release_lock, and then with text."""

    def __init__(self, *strategies):
        self.strategies = list(strategies)
        self.requests = []

    def __call__(self, request):
        body = json.loads(request.content)
        self.requests.append(body)
        number = len(self.requests)
        text = {"type": "output_text", "text": "Noted.", "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
        if self.strategies:
            arguments = json.dumps({"strategy": self.strategies.pop(0)})
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            item |= {"name": "release_lock", "arguments": arguments}
        reply = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": "mock"}
        reply |= {"status": "completed", "output": [item]}
        if not body.get("stream"):
            return httpx2.Response(200, json=reply)
        events = [{"type": "response.output_text.delta", "delta": "Noted.", "content_index": 0}]
        if item["type"] == "function_call":
            events = [
                {"type": "response.output_item.added", "item": item | {"arguments": ""}},
                {"type": "response.function_call_arguments.delta", "delta": item["arguments"]},
            ]
        events.append({"type": "response.completed", "response": reply})
        lines = (json.dumps({"output_index": 0, "item_id": item["id"], **event}) for event in events)
        stream = "".join(f"data: {line}\n\n" for line in lines)
        return httpx2.Response(200, text=stream, headers={"content-type": "text/event-stream"})

    def agent(self, world, store=None, **options):
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self))
        client = OpenAIChatClient(model="mock", async_client=AsyncOpenAI(api_key="unused", http_client=http))
        tools = world.bare([]).default_options["tools"]
        return world.wire(Agent(client, tools=tools, default_options={"store": store}), **options)

    def sent(self, opening=BEGIN):
        """For each request, its texts that begin with `opening`."""
        return [
            [
                part["text"]
                for item in body["input"]
                for part in item.get("content", ())
                if part["text"].startswith(opening)
            ]
            for body in self.requests
        ]


def saved(session):
    return AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))


@pytest.mark.parametrize(
    ("budget", "lessons"),
    [(ThreadPolicy(), [10]), (ThreadPolicy(max_deliveries=4), [4]), (ThreadPolicy(max_bytes=2000), [3, 4])],
)
async def test_thirty_turns_get_no_lesson_twice_and_stay_in_budget(world, ask, budget, lessons):
    requests = [
        " ".join(f"{word}{n}" for word in ["ledger", "invoice", "vendor", "region"] * 3) for n in range(10)
    ]
    for number, request in enumerate(requests):
        await world.learner(world.fix(), task_id=f"task-{number}").run(request)
    service = Service()
    async with Memory(
        str(world.path),
        settings=Settings(thread=budget, timeouts=world.patient.timeouts),
        on_event=world.events.append,
    ) as memory:
        agent = service.agent(world, memory=memory)
        session = agent.create_session()
        for request in requests * 3:
            await ask(agent, request, session=session)
            session = saved(session)

    chain = [body.get("previous_response_id") for body in service.requests]
    assert chain == [None, *(f"resp_{number}" for number in range(1, 30))]
    everything = "".join(block for blocks in service.sent() for block in blocks)
    counts = Counter(re.findall(r"RECORD \d: (task-\d)", everything))
    assert (set(counts.values()), world.failures) == ({1}, [])
    assert len(counts) in lessons
    assert len(everything.encode()) <= budget.max_bytes


@pytest.mark.parametrize("key", [None, "ticket-7"])
async def test_a_revoked_lesson_gets_one_withdrawal_notice(world, ask, key):
    await world.learn()
    (record,) = await world.records()
    service = Service()
    agent = service.agent(world, key=key)
    session = agent.create_session()
    for turn in range(4):
        if turn == 2:
            await world.mine.lifecycle.revoke(record.id, reason="wrong")
        await ask(agent, world.request, session=session)
    (lesson,), nothing, (notice,), later = service.sent()
    assert ("Fix:" in lesson, nothing, later, world.failures) == (True, [], [], [])
    assert (f"Withdrawn: experience {record.id}" in notice, "Fix:" in notice) == (True, False)


async def test_a_short_follow_up_is_looked_up_with_the_redacted_request_before_it(world):
    service = Service()
    agent = service.agent(world)
    session = agent.create_session()
    await agent.run(f"{world.request} password=hunter2hunter2", session=session)
    assert "hunter2" not in json.dumps(session.to_dict())
    await world.learn()
    await agent.run("Yes", session=saved(session))
    assert ([len(blocks) for blocks in service.sent()], world.runs[-1].task) == ([0, 1], "Yes")


async def test_a_new_thread_in_an_old_session_gets_the_lesson_again(world):
    await world.learn()
    service = Service()
    agent = service.agent(world)
    session = agent.create_session()
    for _ in range(2):
        await agent.run(world.request, session=session)
        session.service_session_id = None
    assert [len(blocks) for blocks in service.sent()] == [1, 1]


async def test_local_history_carries_one_block_in_every_request(world, ask):
    await world.learn()
    service = Service("drain")
    agent = service.agent(world, store=False)
    session = agent.create_session()
    for _ in range(3):
        await ask(agent, world.request, session=session)
    assert [len(blocks) for blocks in service.sent()] == [1] * 4


@pytest.mark.parametrize(("store", "hints"), [(None, [0, 1, 0]), (False, [0, 1, 1])])
async def test_a_hint_follows_the_output_and_a_thread_is_sent_it_once(world, ask, store, hints):
    await world.learn()
    service = Service("force", "drain")
    agent = service.agent(world, store=store)
    await ask(agent, "Prepare the warehouse inventory", session=agent.create_session())
    assert [len(each) for each in service.sent(HINT_BEGIN)] == hints
    output, hint = service.requests[1]["input"][-2:]
    assert (output["type"], hint["role"], world.failures) == ("function_call_output", "user", [])


@pytest.mark.parametrize(("failing", "again"), [(1, True), (2, False)])
async def test_after_an_error_a_lesson_is_sent_again_only_if_the_thread_lacks_it(world, ask, failing, again):
    class Failing(Service):
        def __call__(self, request):
            reply = super().__call__(request)
            return httpx2.Response(400, json={}) if len(self.requests) == failing else reply

    await world.learn()
    service = Failing("drain")
    agent = service.agent(world)
    session = agent.create_session()
    with pytest.raises(ChatClientException):
        await ask(agent, world.request, session=session)
    await ask(agent, world.request, session=session)
    assert ("previous_response_id" not in service.requests[-1], bool(service.sent()[-1])) == (again, again)


@pytest.mark.parametrize("related", [True, False], ids=["block", "hint"])
@pytest.mark.parametrize("rate", [1e-12, 1])
async def test_a_held_out_thread_is_sent_no_block_and_no_hint(world, ask, related, rate):
    await world.learn()
    service = Service("force", "drain")
    async with Memory(world.path, holdout=rate, settings=world.patient) as memory:
        agent = service.agent(world, memory=memory)
        await ask(agent, world.request if related else "Count the stock", session=agent.create_session())

    assert any(service.sent() + service.sent(HINT_BEGIN)) == (rate < 1)
    found = await world.mine.benefit.estimate()
    assert (found.treatment.runs, found.holdout.runs) == (rate < 1, rate == 1)
