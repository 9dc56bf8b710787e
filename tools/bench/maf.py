"""What wiring adds to a MAF invocation on a scripted model, beside one recall and one learn."""

import itertools
import random
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence

from agent_framework import Agent, Content, Message

from agentexperience.core import Memory, ScopedMemory
from agentexperience.maf import use_experience
from agentexperience.maf.testing import ScriptedClient
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, STORE_NAMES, Bench, header, recall, row

_ALLOWED_MS, _ALLOWED_MS_A_CALL = 0.5, 0.05
_CALLS = (1, 5, 20)
_WARM_UP = 20


async def run(bench: Bench) -> None:
    header("store", "records", "calls", "unwired ms", "wired", "recall", "learn", "the rest", "allowed")
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=PATIENT) as memory:
            for calls in _CALLS:
                bare, wired, recalled, learned = await _measure(memory, calls, bench.repeat)
                rest = wired - bare - recalled - learned
                figures = bare, wired, recalled, learned, rest, _ALLOWED_MS + _ALLOWED_MS_A_CALL * calls
                row(STORE_NAMES[where.store], f"{where.size:,}", str(calls), *(f"{ms:.2f}" for ms in figures))


async def _measure(memory: Memory, calls: int, repeat: int) -> list[float]:
    """Return four medians. The steps take turns in random order, and each draws a request of its own."""
    mine = memory.acting_as(IDENTITY)
    wired = use_experience(_agent(calls), memory, identity=IDENTITY, verify=corpus.VERIFY)
    steps: list[Callable[[str], Awaitable[object]]] = [
        _agent(calls).run,
        wired.run,
        lambda text: recall(mine, text),
        lambda text: _learn(mine, text, calls),
    ]
    chance, times = random.Random(calls), [list[float]() for _ in steps]
    texts = itertools.cycle(chance.sample(corpus.queries(), len(corpus.queries())))
    for _ in range(_WARM_UP + repeat):
        for at in chance.sample(range(len(steps)), len(steps)):
            text, started = next(texts), time.perf_counter()
            await steps[at](text)
            times[at].append((time.perf_counter() - started) * 1000)
    return [statistics.median(each[_WARM_UP:]) for each in times]


async def _learn(mine: ScopedMemory, text: str, calls: int) -> None:
    """Learn the run that the agent makes, without the framework."""
    run = mine.run("direct", task=text, verify=corpus.VERIFY, recall=False)
    await run.start()
    for step in range(calls):
        run.record_call("confirm", {"step": step}, result="done")
    if (ended := await run.finish(result="done")).outcome != "Validated":
        raise RuntimeError(f"a run was not stored: {ended}")


def _agent(calls: int) -> Agent:
    async def confirm(step: int) -> str:
        return "done"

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
