"""The command, from starting its process to its exit."""

import asyncio
import json
import sys
import time
from pathlib import Path

from tools.bench import corpus
from tools.bench.harness import Bench, Filled, header

_IMPORTED = 3_000


async def run(bench: Bench) -> None:
    header()
    async for where in bench.filled():
        await _measure(bench, where)
    if folder := corpus.data_folder():
        runs = _many_runs(folder / "tau-airline-runs.json", bench.scratch / "runs.jsonl")
        started = time.perf_counter()
        fields = ("--messages", "traj", "--verified", "reward")
        await command("import", str(runs), *fields, "--db", str(bench.scratch / "import.db"))
        print(f"\nimport: {_IMPORTED / (time.perf_counter() - started):,.0f} airline runs a second")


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


def _many_runs(source: Path, target: Path) -> Path:
    """Repeat the runs, each with its own request, so that none is skipped as stored already."""
    runs = json.loads(source.read_bytes())
    with target.open("w") as file:
        for number in range(_IMPORTED):
            each = runs[number % len(runs)]
            first = next(message for message in each["traj"] if message["role"] == "user")
            opening = first | {"content": f"{first['content']} {corpus.requests(_IMPORTED)[number]}"}
            print(
                json.dumps(each | {"traj": [opening if m is first else m for m in each["traj"]]}), file=file
            )
    return target
