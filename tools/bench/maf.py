"""A MAF invocation of five tool calls on a scripted model, with and without memory."""

from collections.abc import Sequence

from agent_framework import Agent, Content, Message

from agentexperience.core import Memory
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient
from tools.bench import corpus
from tools.bench.harness import IDENTITY, Bench, Filled, header


async def run(bench: Bench) -> None:
    header()
    async for where in bench.filled():
        await _measure(bench, where, "unwired invocation", _agent())
        async with Memory(where.url) as memory:
            agent = _agent()
            use_experience(agent, memory, identity=IDENTITY, verify=corpus.VERIFY)
            await _measure(bench, where, "wired invocation", agent)


async def _measure(bench: Bench, where: Filled, name: str, agent: Agent) -> None:
    texts = corpus.queries()[250:500]
    await bench.time(name, where, lambda number: agent.run(texts[number % len(texts)]))


def _agent() -> Agent:
    async def confirm(step: int) -> str:
        return "done"

    def reply(messages: Sequence[Message]) -> list[Content]:
        if messages[-1].role == "tool":
            return [Content.from_text("done")]
        return [Content.from_function_call(f"call-{n}", "confirm", arguments={"step": n}) for n in range(5)]

    return Agent(ScriptedClient(reply), name="bench", tools=[confirm])
