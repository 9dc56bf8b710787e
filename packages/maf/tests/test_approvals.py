import json
from typing import Literal

from agent_framework import AgentSession, Content, FunctionTool, Message, ToolApprovalMiddleware, tool

from agentexperience.core import Identity, Scope, tool_succeeded
from agentexperience.maf.testing import block_in, call


@tool(approval_mode="always_require")
def refund(method: Literal["card", "credit"]) -> str:
    return "refunded" if method == "credit" else "Error: card expired"


def answer(response, approved=True):
    return Message(
        "user", [ask.to_function_approval_response(approved) for ask in response.user_input_requests]
    )


async def test_a_paused_run_continues_from_a_saved_session(world, ask):
    await world.learn()
    first = world.agent(
        [call("release_lock", strategy="force"), call("refund", method="credit")], tools=[refund]
    )
    session = first.create_session()
    paused = await ask(first, world.request, session=session)
    assert world.runs == []

    session = AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
    second = world.agent(["Done."], tools=[refund])
    await ask(second, answer(paused), session=session)
    assert [(run.task, run.ending) for run in world.runs] == [(world.request, "Completed")]
    assert world.outcomes() == [("release_lock", False), ("refund", True)]
    request = second.client.requests[0]
    assert [message.text for message in request[:2]] == [block_in(first.client.requests[0]), world.request]
    assert (request[-1].role, session.state["agentexperience"], world.failures) == (
        "tool",
        {"paused": []},
        [],
    )


async def test_a_fix_across_two_pauses_names_its_values(world, ask):
    turns = [call("refund", method="card"), call("refund", method="credit"), "Done."]
    agent = world.wire(world.bare(turns, tools=[refund]), verify=tool_succeeded("refund"))
    session = agent.create_session()
    response = await ask(agent, world.request, session=session)
    while response.user_input_requests:
        response = await ask(agent, answer(response), session=session)
    assert len(await world.records()) == 1
    assert 'Fix: refund(method="credit")' in (await world.mine.recall(world.request)).block


async def test_a_rejected_call_is_a_failed_call(world, ask):
    agent = world.agent([call("refund", method="credit"), "Sorry."], tools=[refund])
    session = agent.create_session()
    await ask(agent, answer(await ask(agent, "Go", session=session), False), session=session)
    assert (world.outcomes(), world.runs[0].calls[0].arguments) == ([("refund", False)], {"method": "credit"})


async def test_a_tool_that_the_host_runs_is_recorded_from_its_answer(world, ask):
    locate = FunctionTool(name="locate", description="Runs in the browser.", input_model={"type": "object"})
    asked = call("locate")
    agent = world.agent([asked, "Done."], tools=[locate])
    session = agent.create_session()
    await ask(agent, "Go", session=session)
    await ask(
        agent, Message("tool", [Content.from_function_result(asked.call_id, result="Oslo")]), session=session
    )
    assert [(run.task, [(made.tool, made.result) for made in run.calls]) for run in world.runs] == [
        ("Go", [("locate", "Oslo")])
    ]


async def test_auto_approval_is_one_run_with_one_block(world, ask):
    await world.learn()
    approving = ToolApprovalMiddleware(auto_approval_rules=[lambda call: True])
    agent = world.agent([call("refund", method="credit"), "Done."], tools=[refund], middleware=[approving])
    await ask(agent, world.request, session=agent.create_session())
    assert (len(world.runs), world.outcomes()) == (1, [("refund", True)])
    for request in agent.client.requests:
        assert [message.text for message in request if message.role == "user"] == [
            block_in(request),
            world.request,
        ]


async def test_another_scope_does_not_inherit_a_paused_run(world):
    await world.learn()
    identities = iter([world.identity, Identity(principal="svc", scope=Scope("other", "support", "refunds"))])
    turns = [call("release_lock", strategy="force"), call("refund", method="credit"), "Done."]
    agent = world.wire(world.bare(turns, tools=[refund]), identity=lambda: next(identities))
    session = agent.create_session()
    await agent.run(answer(await agent.run(world.request, session=session)), session=session)
    assert (world.outcomes(), block_in(agent.client.requests[-1])) == ([("refund", True)], "")


async def test_a_pause_without_a_session_is_reported_and_never_verified(world):
    await world.agent([call("refund", method="credit")], tools=[refund]).run("Go")
    assert (world.runs, ["session" in event.reason for event in world.failures]) == ([], [True])
