import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest
from agent_framework import Content, FunctionTool, Message, tool

from agentexperience.core.errors import UsageError
from agentexperience.maf.testing import call

WORKER = """
import asyncio, json, sys
from typing import Literal
from agent_framework import Agent, AgentSession, Content, Message, tool
from agentexperience.core import Identity, Memory, Scope, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, call

def release_lock(strategy: Literal["force", "drain"]) -> str:
    return "released" if strategy == "drain" else "exit=3"

@tool(approval_mode="always_require")
def refund() -> str:
    return "refunded"

async def main(path, request, saved):
    fix = [call("release_lock", strategy="force"), call("release_lock", strategy="drain"), call("refund")]
    identity = Identity(principal="svc", scope=Scope("acme", "support", "refunds"))
    async with Memory(path, on_event=lambda event: event.failed and print(event, file=sys.stderr)) as memory:
        for key in (None, "ticket-7"):
            agent = Agent(ScriptedClient(["Done."] if saved else fix), tools=[release_lock, refund])
            verify = tool_succeeded("refund")
            use_experience(agent, memory, identity=identity, verify=verify, key=key, task_id=key or "plain")
            if saved:
                state, asked = json.loads(saved.pop(0))
                approval = Content.from_dict(asked).to_function_approval_response(True)
                await agent.run(Message("user", [approval]), session=AgentSession.from_dict(state))
            else:
                session = agent.create_session()
                (asked,) = (await agent.run(request, session=session)).user_input_requests
                print(json.dumps([session.to_dict(), asked.to_dict()]))

asyncio.run(main(*sys.argv[1:], sys.stdin.readlines()))
"""


@tool(approval_mode="always_require")
def refund(method: Literal["card", "credit"]) -> str:
    return "refunded"


def calls_of(record):
    return [
        (made.tool_name, made.error is None) for each in record.payload.attempts for made in each.tool_calls
    ]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


async def test_an_approval_resumed_in_another_process_is_one_run_with_or_without_a_key(world):
    saved = python("-c", WORKER, world.path, world.request, input="")
    assert ([len(json.loads(line)) for line in saved.splitlines()], await world.records()) == ([2, 2], [])
    python("-c", WORKER, world.path, world.request, input=saved)
    calls = [("release_lock", False), ("release_lock", True), ("refund", True)]
    assert sorted(
        (r.task_id, r.status, r.payload.task_summary, calls_of(r)) for r in await world.records()
    ) == [(task_id, "Validated", world.request, calls) for task_id in ("plain", "ticket-7")]


@pytest.mark.parametrize("replayed", [False, True], ids=["session", "replayed transcript"])
async def test_a_keyed_conversation_is_one_run_whose_request_is_its_opening(world, ask, replayed):
    force, drain, _ = world.fix()
    turns = ["Which table?", force, "It failed.", drain, "Done.", "Bye."]
    agent = world.wire(world.bare(turns), key=lambda: "ticket-7", verify=None)
    session, transcript = None if replayed else agent.create_session(), []
    for said in (world.request, "payments", "retry", "thanks"):
        transcript.append(Message("user", [said]))
        transcript += (await ask(agent, list(transcript) if replayed else said, session=session)).messages
    assert await world.records() == []

    await world.mine.settle("ticket-7", passed=True)
    (record,) = await world.records()
    assert record.payload.task_summary == f"{world.request}\n→ payments\n→ retry"
    assert (calls_of(record), world.failures) == ([("release_lock", False), ("release_lock", True)], [])
    assert 'Fix: release_lock(strategy="drain")' in (await world.mine.recall(world.request)).block


async def test_a_keyed_run_that_waits_for_approval_without_a_session_keeps_its_calls(world, ask):
    turns = [call("release_lock", strategy="force"), call("refund", method="credit")]
    await ask(world.wire(world.bare(turns, tools=[refund]), key="ticket-7"), world.request)
    await world.mine.settle("ticket-7", passed=False)
    (record,) = await world.records()
    assert (calls_of(record), world.runs, world.failures) == ([("release_lock", False)], [], [])


async def test_a_keyed_run_continues_from_a_replayed_transcript_after_a_tool_that_the_host_ran(world, ask):
    locate = FunctionTool(name="locate", description="Runs in the browser.", input_model={"type": "object"})
    asked = call("locate")
    turns = [call("release_lock", strategy="force"), asked, "Done."]
    agent = world.wire(world.bare(turns, tools=[locate]), key="ticket-7", verify=None)
    paused = await ask(agent, world.request)
    answer = Message("tool", [Content.from_function_result(asked.call_id, result="Oslo")])
    await ask(agent, [world.request, *paused.messages, answer])
    await world.mine.settle("ticket-7", passed=True)
    (record,) = await world.records()
    assert (record.payload.task_summary, world.failures) == (world.request, [])
    assert calls_of(record) == [("release_lock", False), ("locate", True)]


async def test_a_key_of_none_leaves_each_invocation_a_run(world):
    await world.learner(world.fix(), key=lambda: None).run(world.request)
    assert (len(await world.records()), (await world.mine.settle("None", passed=True)).id) == (1, None)


async def test_a_bad_key_is_refused_at_wiring_and_reported_from_a_resolver(world):
    with pytest.raises(UsageError, match="key"):
        world.learner([], key=" ")
    response = await world.learner(world.fix(), key=lambda: 7).run(world.request)
    assert (response.text, len(world.failures), await world.records()) == ("Done.", 1, [])


def test_the_support_example_learns_from_a_late_verdict_and_leaves_no_file(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "support_agent.py"
    output = python(example, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)})
    first, second = output.split("Another process settled ticket-7: Validated")
    assert "scripted" in first
    assert (first.count("Error:"), second.count("Error:")) == (1, 0)
    assert 'Fix: refund(method="credit")' in second
    assert list(tmp_path.iterdir()) == []
