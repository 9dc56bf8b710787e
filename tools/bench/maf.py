"""What wiring adds to a MAF invocation on a scripted model, beyond one recall and one learn."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agent_framework import (
    Agent,
    Content,
    ContextProvider,
    Message,
    agent_middleware,
    chat_middleware,
    function_middleware,
)
from msgspec.structs import replace

from agentexperience.core import Memory, Run, ScopedMemory
from agentexperience.core.capture.schemas import from_function
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, STORE_NAMES, Bench, header, row

_ALLOWED_MS, _ALLOWED_MS_A_CALL = 0.5, 0.05
_CALLS = (1, 5, 20)
_LESSONS = 300
_WARM_UP = 20


async def run(bench: Bench) -> None:
    header(
        *("store", "records", "calls", "session", "unwired ms", "wired", "recall and learn"),
        *("the rest", "of it, empty hooks", "allowed"),
    )
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=PATIENT) as memory:
            for calls in _CALLS:
                for session in (False, True):
                    bare, hooked, wired, direct = await _measure(memory, calls, session, bench.repeat)
                    allowed = _ALLOWED_MS + _ALLOWED_MS_A_CALL * calls
                    figures = bare, wired, direct, wired - bare - direct, hooked - bare, allowed
                    names = (
                        STORE_NAMES[where.store],
                        f"{where.size:,}",
                        str(calls),
                        "yes" if session else "no",
                    )
                    row(*names, *(f"{ms:.2f}" for ms in figures))


async def _measure(memory: Memory, calls: int, session: bool, repeat: int) -> list[float]:
    """Return four medians. The steps take turns in random order."""
    # A scope whose lessons this agent has the tools to follow.
    identity = replace(IDENTITY, scope=replace(IDENTITY.scope, agent=f"maf-{time.time_ns()}"))
    mine, texts = memory.acting_as(identity), corpus.requests(_LESSONS)
    await mine.finalize_all(
        _act(mine.run(f"task-{n}", task=text, verify=corpus.VERIFY), calls) for n, text in enumerate(texts)
    )

    def invoking(agent: Agent) -> Callable[[str], Awaitable[object]]:
        return lambda text: agent.run(text, session=agent.create_session() if session else None)

    steps: list[Callable[[str], Awaitable[object]]] = [
        invoking(_agent(calls)),
        invoking(_with_empty_hooks(_agent(calls))),
        invoking(use_experience(_agent(calls), memory, identity=identity, verify=corpus.VERIFY)),
        lambda text: _direct(mine, text, calls),
    ]
    chance, times = random.Random(calls), [list[float]() for _ in steps]
    for _ in range(_WARM_UP + repeat):
        for at in chance.sample(range(len(steps)), len(steps)):
            text, started = chance.choice(texts), time.perf_counter()
            await steps[at](text)
            times[at].append((time.perf_counter() - started) * 1000)
    return [statistics.median(each[_WARM_UP:]) for each in times]


async def confirm(step: int) -> str:
    return "done"


_TOOLS = [from_function(confirm, None)]


def _act(run: Run, calls: int) -> Run:
    for step in range(calls):
        run.record_call("confirm", {"step": step}, result="done")
    return run


async def _direct(mine: ScopedMemory, text: str, calls: int) -> None:
    """Make the agent's run without the framework: one recall and one learn."""
    run = mine.run("bench", task=text, verify=corpus.VERIFY, tools=_TOOLS, tools_complete=True)
    await run.start()
    if (ended := await _act(run, calls).finish(result="done")).outcome != "Validated":
        raise RuntimeError(f"a run was not stored: {ended}")


def _with_empty_hooks(agent: Agent) -> Agent:
    """Give an agent one of each hook that wiring uses, so that the framework's own charge for them shows."""
    for kind in (agent_middleware, chat_middleware, function_middleware):

        async def hook(context: Any, call_next: Callable[[], Awaitable[None]]) -> None:
            await call_next()

        agent.middleware = [*(agent.middleware or ()), kind(hook)]
    agent.context_providers = [ContextProvider("empty")]
    return agent


def _agent(calls: int) -> Agent:
    def reply(messages: Sequence[Message]) -> list[Content]:
        client.requests.clear()  # Kept, they would slow the garbage collector.
        client.request_options.clear()
        if messages[-1].role == "tool":
            return [Content.from_text("done")]
        return [
            Content.from_function_call(f"call-{n}", "confirm", arguments={"step": n}) for n in range(calls)
        ]

    client = ScriptedClient(reply)
    return Agent(client, name="bench", tools=[confirm])
