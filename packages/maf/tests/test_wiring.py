import asyncio
import copy
import subprocess
import sys
from contextvars import ContextVar
from pathlib import Path

import pytest
from agent_framework import Agent, BaseChatClient, RawAgent

from agentexperience.core import Identity, Scope
from agentexperience.core.errors import UsageError
from agentexperience.maf.testing import ScriptedClient, block_in


def test_an_agent_that_would_never_call_memory_is_refused_by_type(world):
    class Plain(BaseChatClient):
        def _inner_get_response(self, **kwargs):
            raise NotImplementedError

    for agent, name in [(RawAgent(ScriptedClient([])), "RawAgent"), (Agent(Plain()), "Plain"), (1, "int")]:
        with pytest.raises(UsageError, match=f"^{name} does not run"):
            world.wire(agent)


def test_wiring_twice_is_refused(world):
    with pytest.raises(UsageError, match="already has a memory"):
        world.wire(world.agent([]))


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("memory", "lessons.db", "must be a Memory"),
        ("identity", None, "must be an Identity"),
        ("identity", lambda request: None, "no arguments, or"),
        ("verify", "run_tests", "must be a verifier"),
        ("task_id", " ", "task_id must be text"),
        ("task", 7, "task must be text"),
        ("role", "tool", "role must be"),
        ("metadata", {" ": "x"}, "metadata key"),
    ],
)
def test_a_bad_option_is_refused_and_leaves_the_agent_alone(world, option, value, message):
    agent = world.bare([])
    with pytest.raises(UsageError, match=message):
        world.wire(agent, **{option: value})
    assert (type(agent), agent.middleware or [], agent.context_providers) == (Agent, [], [])


async def test_a_development_identity_is_refused_in_production(world, monkeypatch):
    identity = Identity.for_development("support")
    monkeypatch.setenv("AGENTEXPERIENCE_ENVIRONMENT", "Production")
    with pytest.raises(UsageError, match="development identity"):
        world.wire(world.bare([]), identity=identity)

    response = await world.wire(world.bare(["Hi."]), identity=lambda: identity).run("Hello")
    assert (response.text, world.runs, len(world.failures)) == ("Hi.", [], 1)


async def test_resolvers_may_be_sync_or_async_and_take_the_agent_and_session(world):
    async def task_id(agent: OnlyForTypeCheckers, session):  # noqa: F821
        return f"{agent.name}-{session.state['desk']}"

    agent = world.wire(
        world.bare(["Hi."]), identity=lambda: world.identity, task_id=task_id, task=lambda: "Mine"
    )
    session = agent.create_session()
    session.state["desk"] = "north"
    await agent.run("Hello", session=session)
    assert [(run.task_id, run.task) for run in world.runs] == [("triage-north", "Mine")]


@pytest.mark.parametrize(
    ("resolver", "reported"), [(lambda: None, 0), (lambda: 1 / 0, 1), (lambda: "acme", 1)]
)
async def test_without_an_identity_the_agent_runs_without_memory(world, ask, resolver, reported):
    await world.learn()
    agent = world.wire(world.bare(["Hi."]), identity=resolver)
    assert (await ask(agent, world.request)).text == "Hi."
    assert (block_in(agent.client.requests[0]), world.runs, len(world.failures)) == ("", [], reported)


@pytest.mark.parametrize("stream", [False, True])
async def test_resolvers_see_the_variables_of_the_call_and_not_of_the_reader(world, stream):
    await world.learn()
    who = ContextVar("who")
    agent = world.wire(
        world.bare(lambda messages: "lesson" if block_in(messages) else "none"), identity=who.get
    )
    pending = []
    for identity in (world.identity, Identity(principal="svc", scope=Scope("other", "support", "refunds"))):
        who.set(identity)
        result = agent.run(world.request, stream=stream)
        pending.append(result.get_final_response() if stream else result)
    assert [response.text for response in await asyncio.gather(*pending)] == ["lesson", "none"]


async def test_a_copy_of_a_wired_agent_runs_itself(world):
    clone = copy.copy(world.agent(["Original."]))
    clone.client = ScriptedClient(["Copy."])
    await clone.run("Hello")
    assert [run.result for run in world.runs] == ["Copy."]


def test_the_demo_learns_and_leaves_no_file(tmp_path):
    demo = Path(__file__).parents[3] / "examples" / "demo.py"
    done = subprocess.run(
        [sys.executable, demo], cwd=tmp_path, capture_output=True, encoding="utf-8", check=True
    )
    first, second = done.stdout.split("\nRun 2: ")
    assert "scripted" in first
    assert "Failed calls: 2" in first
    assert "Failed calls: 0" in second
    assert 'Fix: release_lock(strategy="drain")' in second
    assert (done.stderr, list(tmp_path.iterdir())) == ("", [])
