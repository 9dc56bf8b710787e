"""The command, from starting its process to its exit."""

import asyncio
import json
import sys
from collections.abc import Callable
from pathlib import Path

from agentexperience.core import Memory, ScopedMemory
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, Bench, Filled, add_turn, fresh, header

_REPEAT = 3


async def run(bench: Bench) -> None:
    header()
    for where in await loading.shared(bench):
        async with Memory(where.url) as memory:
            await _measure(bench, where, memory.acting_as(IDENTITY))


async def command(*arguments: str) -> None:
    program = Path(sys.executable).with_name("agentexperience")
    process = await asyncio.create_subprocess_exec(
        program, *arguments, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    _, errors = await process.communicate()
    if process.returncode:
        raise RuntimeError(errors.decode())


async def _measure(bench: Bench, where: Filled, mine: ScopedMemory) -> None:
    async def time(name: str, arguments: Callable[[int], tuple[object, ...]] = lambda _: ()) -> None:
        target = ("--db", where.url, "--scope", "bench/bench/bench")
        await bench.time(
            name, where, lambda n: command(*name.split(), *map(str, arguments(n)), *target), _REPEAT
        )

    texts, why = corpus.queries(), ("--reason", "measured")
    best, *ids = await fresh(mine, 1 + 2 * _REPEAT)
    for n in range(_REPEAT):
        await add_turn(mine, f"command-{n}", texts[n])
        messages = [{"role": "user", "content": texts[n]}, {"role": "assistant", "content": "done"}]
        (bench.scratch / f"run-{n}.json").write_text(json.dumps([{"messages": messages, "passed": True}]))
    for name in ("--help", "lessons", "failures", "runs", "sweep", "benefit", "doctor", "grant list"):
        await time(name)
    await time("recall", lambda n: (texts[n],))
    await time("show", lambda n: (ids[n],))
    await time("history", lambda n: (ids[n],))
    await time("export", lambda _: (bench.scratch / "measured.md",))
    await time("import", lambda n: (bench.scratch / f"run-{n}.json", "--verified", "passed"))
    await time("settle", lambda n: (f"command-{n}", "--passed"))
    await time("grant issue", lambda n: (ids[n], "--to-team", "other", "--admin", "bench", *why))
    await time("reinforce", lambda n: (ids[n], *why))
    await time("supersede", lambda n: (ids[n], best, *why))
    await time("revoke", lambda n: (ids[-1 - n], *why))
    await time("erase", lambda n: (ids[n], "--yes"))
