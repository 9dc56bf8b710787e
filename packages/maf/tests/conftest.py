"""A real agent on a scripted model, wired to a real SQLite file."""

from typing import Literal

import pytest
from agent_framework import Agent

from agentexperience.core import Identity, Memory, Scope, Settings, Timeouts, check, tool_succeeded
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient, call


def release_lock(strategy: Literal["force", "drain"]) -> str:
    return "released" if strategy == "drain" else "exit=3"


class World:
    request = "The refund is stuck behind a database lock on the payments table, please release it"
    identity = Identity(principal="svc", scope=Scope("acme", "support", "refunds"))
    # A busy machine must not look like a slow store.
    patient = Settings(timeouts=Timeouts(recall=20, join=20, hint=20, finalize=30, resolve=30, background=30))

    def __init__(self, path):
        self.path = path
        self.events = []
        self.runs = []
        self.memory = Memory(str(path), settings=self.patient, on_event=self.events.append)
        self.mine = self.memory.acting_as(self.identity)

    def bare(self, turns, *, tools=(), name="triage", **options):
        return Agent(ScriptedClient(turns), name=name, tools=[release_lock, *tools], **options)

    def wire(self, agent, **options):
        """By default the verifier notes each finished run and gives no verdict."""

        async def note(run):
            self.runs.append(run)

        options = {"identity": self.identity, "verify": check("seen", note), **options}
        return use_experience(agent, options.pop("memory", self.memory), **options)

    def agent(self, turns, **options):
        return self.wire(self.bare(turns, **options))

    def learner(self, turns, **options):
        return self.wire(self.bare(turns), verify=tool_succeeded("release_lock"), **options)

    @staticmethod
    def fix():
        return [call("release_lock", strategy="force"), call("release_lock", strategy="drain"), "Done."]

    async def learn(self):
        await self.learner(self.fix()).run(self.request)

    async def records(self):
        return [await self.mine.get(item.id) for item in (await self.mine.lessons()).items]

    def outcomes(self, index=-1):
        """Each call of a finished run, and whether it succeeded."""
        return [(made.tool, made.error is None) for made in self.runs[index].calls]

    @property
    def failures(self):
        return [event for event in self.events if event.failed]


@pytest.fixture
async def world(tmp_path):
    world = World(tmp_path / "lessons.db")
    async with world.memory:
        yield world


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def ask(request):
    """Run an agent to its end, once in each mode."""

    async def ask(agent, messages, **options):
        if request.param:
            return await agent.run(messages, stream=True, **options).get_final_response()
        return await agent.run(messages, **options)

    return ask
