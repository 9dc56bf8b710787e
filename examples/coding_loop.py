"""A coding loop with one `bash` tool and no framework. Needs bash, and no key, network or server."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from agentexperience.core import CatchAll, Identity, Memory, ScopedMemory, tool_succeeded

TEST = "python -m unittest discover -s tests"
GUESSES = (TEST, f"{TEST} -t tests", f"PYTHONPATH=src {TEST}")
TASKS = (
    ("billing", "Check that invoice totals still add up"),
    ("shipping", "Is the parcel weight module ready for release?"),
)


def make_project(folder: Path, module: str) -> None:
    """Write a project whose tests cannot import its code until `src` is on the path."""
    for name, text in {
        f"src/{module}.py": "def total(items):\n    return sum(items)\n",
        f"tests/test_{module}.py": (
            f"import unittest\nfrom {module} import total\n\n\nclass Total(unittest.TestCase):\n"
            "    def test_adds(self):\n        self.assertEqual(total([1, 2]), 3)\n"
        ),
    }.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)


def next_command(tried: list[str], hint: str) -> str:
    """Stand in for a model: take a hint's fix if it is one of the known commands, or else guess in order."""
    advised = [each for each in re.findall(r'^Fix: .*?command="(.*?)"', hint, re.M) if each in GUESSES]
    return next(command for command in (*advised, *GUESSES) if command not in tried)


async def work(mine: ScopedMemory, request: str, folder: Path) -> None:
    def bash(command: str) -> subprocess.CompletedProcess[str]:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        return subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env={"PATH": path},
            capture_output=True,
            text=True,
            timeout=60,
        )

    async with mine.run("run-the-tests", task=request, verify=tool_succeeded("unittest")) as run:
        print(run.block or "  No lesson matches this request.")
        shell = run.tool(bash)
        tried: list[str] = []
        hint = ""
        while True:
            tried.append(next_command(tried, hint))
            code = shell(tried[-1]).returncode
            print(f"  $ {tried[-1]} -> exit {code}")
            if code == 0:
                break
            if hint := await run.hint():  # With a real model, send this as a user message.
                print(f"\n{hint}")
    print(f"  Failed calls: {len(tried) - 1}. Stored as {run.stored.status if run.stored else 'nothing'}.")


async def main() -> None:
    print("The policy is scripted. The commands and the memory (SQLite, in memory) are real.")
    catch_all = [CatchAll("bash", names=["unittest", "pip", "git"])]
    async with Memory(":memory:", detail="full", catch_all=catch_all) as memory:
        mine = memory.acting_as(Identity.for_development("coding"))
        for number, (module, request) in enumerate(TASKS, 1):
            print(f"\nRun {number}: {request}")
            with tempfile.TemporaryDirectory() as folder:
                make_project(Path(folder), module)
                await work(mine, request, Path(folder))


if __name__ == "__main__":
    asyncio.run(main())
