"""Start-up beside importing LangGraph's store: the CPU time of new processes, with bytecode cached."""

import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from tools.bench.harness import Bench, header, row

_PEER_SCRIPT = Path(__file__).with_name("peer_scripts") / "langgraph_store.py"
_PEER = "import langgraph.store.base"
_MEMORY = "from agentexperience.core import Memory"
_ROUNDS = 15


async def run(bench: Bench) -> None:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONDONTWRITEBYTECODE" and not name.startswith("AGENTEXPERIENCE_")
    } | {"PYTHONPYCACHEPREFIX": str(bench.scratch / "bytecode")}
    commands = _commands(bench.scratch)
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(1 + min(bench.repeat, _ROUNDS)):  # They take turns, and the first round only compiles.
        for name, command in commands.items():
            times[name].append(_cpu_ms(command, bench.scratch, environment))
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    header("A new process", "median CPU ms", "÷ LangGraph's")
    for name, median in medians.items():
        row(f"`{name}`", f"{median:.0f}", f"{median / medians[_PEER]:.2f}")


def _commands(folder: Path) -> dict[str, list[str]]:
    """The peer has an environment of its own, on our interpreter. Its lightest store module is imported."""
    script = ["--script", str(_PEER_SCRIPT)]
    subprocess.run(["uv", "sync", "--quiet", "--python", sys.executable, *script], check=True)
    peer = subprocess.check_output(["uv", "python", "find", *script], text=True).strip()
    command = str(Path(sys.executable).with_name("agentexperience"))
    (folder / "runs.json").write_text('{"verified": true, "messages": [{"role": "user", "content": "lock"}]}')
    subprocess.run(
        [command, "import", "runs.json", "--db=first.db"], cwd=folder, check=True, capture_output=True
    )
    ours = ("pass", "import agentexperience.core", _MEMORY, f'{_MEMORY}; Memory("lessons.db")')
    return {
        _PEER: [peer, "-c", _PEER],
        **{code: [sys.executable, "-c", code] for code in ours},
        "agentexperience --help": [command, "--help"],
        "agentexperience recall lock": [command, "recall", "lock", "--db=first.db"],
    }


def _cpu_ms(command: list[str], folder: Path, environment: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000
