"""`agentexperience import` on large JSON Lines files of airline runs. `--sizes` gives megabytes."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tools.bench import corpus
from tools.bench.harness import Bench, header, row

_MEGABYTES = (100, 1000)
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


async def run(bench: Bench) -> None:
    if (data := corpus.data_folder()) is None:
        print("The airline runs are missing: set AGENTEXPERIENCE_FIXTURES.", file=sys.stderr)
        return
    header("file MB", "runs", "runs a second", "runs a processor second", "peak memory MB")
    for megabytes in bench.sizes or _MEGABYTES:
        await asyncio.to_thread(_measure, data / "tau-airline-runs.json", bench.scratch / "import", megabytes)


def _measure(source: Path, folder: Path, megabytes: int) -> None:
    folder.mkdir()
    file = folder / "runs.jsonl"
    count = _write_runs(source, file, megabytes * 10**6)
    program = Path(sys.executable).with_name("agentexperience")
    options = ("--messages", "traj", "--verified", "reward", "--json", "--db", str(folder / "import.db"))
    started = time.perf_counter()
    with subprocess.Popen([program, "import", file, *options], stdout=subprocess.PIPE) as process:
        assert process.stdout
        report = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    shutil.rmtree(folder)
    if report["validated"] + report["quarantined"] != count:
        raise RuntimeError(f"not all {count} runs were stored: {report}")
    rates = count / seconds, count / (usage.ru_utime + usage.ru_stime)
    row(*(f"{each:,.0f}" for each in (megabytes, count, *rates, usage.ru_maxrss * _PEAK_UNIT / 10**6)))


def _write_runs(source: Path, target: Path, size: int) -> int:
    """Repeat the runs, each with its own request, so that none is skipped as stored already."""
    runs, requests = json.loads(source.read_bytes()), corpus.requests(10_000)
    count = written = 0
    with target.open("w") as file:
        while written < size:
            each, extra = runs[count % len(runs)], requests[(count + count // len(requests)) % len(requests)]
            first = next(message for message in each["traj"] if message["role"] == "user")
            opening = first | {"content": f"{first['content']} {extra} {count}"}
            messages = [opening if message is first else message for message in each["traj"]]
            written += file.write(json.dumps(each | {"traj": messages}) + "\n")
            count += 1
    return count
