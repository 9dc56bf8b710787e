"""The command, from starting its process to its exit."""

import asyncio
import sys
from pathlib import Path

from tools.bench import corpus
from tools.bench.harness import Bench, Filled, header


async def run(bench: Bench) -> None:
    header()
    async for where in bench.filled():
        await _measure(bench, where)


async def command(*arguments: str) -> None:
    program = Path(sys.executable).with_name("agentexperience")
    process = await asyncio.create_subprocess_exec(
        program, *arguments, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    _, errors = await process.communicate()
    if process.returncode:
        raise RuntimeError(errors.decode())


async def _measure(bench: Bench, where: Filled) -> None:
    target = ("--db", where.url, "--scope", "bench/bench/bench")
    await bench.time("--help", where, lambda _: command("--help"), repeat=5)
    await bench.time("recall", where, lambda n: command("recall", corpus.queries()[n], *target), repeat=5)
    await bench.time("lessons", where, lambda _: command("lessons", *target), repeat=5)
    await bench.time("benefit", where, lambda _: command("benefit", *target), repeat=5)
    file = str(bench.scratch / "measured.md")
    await bench.time("export", where, lambda _: command("export", file, *target), repeat=5)
