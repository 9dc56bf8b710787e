"""Keyed turns, late verdicts and hints."""

from agentexperience.core import Memory, ScopedMemory, Settings, Timeouts
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, Bench, Filled, add_turn, header

_PATIENT = Settings(timeouts=Timeouts(join=60, hint=60))
_TURNS = 5
_LOG = " ".join(f"step {n} wrote part-{n * 7919:x}.bin" for n in range(700))


async def run(bench: Bench) -> None:
    header()
    for where in await loading.shared(bench):
        async with Memory(where.url, settings=_PATIENT) as memory:
            await _measure(bench, where, memory.acting_as(IDENTITY))


async def _measure(bench: Bench, where: Filled, mine: ScopedMemory) -> None:
    requests = corpus.queries()

    async def settle(number: int) -> None:
        if (settled := await mine.settle(f"plain-{number}", passed=True)).outcome != "Validated":
            raise RuntimeError(f"a run was not settled: {settled}")

    async def hint(_: int) -> None:
        run = mine.run("task", task="")
        run.record_call("unlock", {"force": True}, error="exit 75")
        if not await run.hint():
            raise RuntimeError("a known failure got no hint")

    repeat = max(bench.repeat // 25, 1) * 5
    await bench.time(
        "keyed turn of two calls",
        where,
        lambda n: add_turn(mine, f"plain-{n // _TURNS}", requests[n % len(requests)]),
        repeat * _TURNS,
    )
    await bench.time(f"settle {_TURNS} turns", where, settle, min(repeat, (repeat * _TURNS + 20) // 6))
    await bench.time(
        f"keyed turn with a secret and {len(_LOG) // 1000} KB of output",
        where,
        lambda n: add_turn(mine, f"secret-{n // _TURNS}", "log in with password=hunter22", _LOG),
        repeat,
    )
    await bench.time("hint", where, hint)
    await bench.time("list the open runs", where, lambda _: mine.open_runs(), repeat)
    await bench.time("look for overdue runs", where, lambda _: mine.sweep(), repeat)
