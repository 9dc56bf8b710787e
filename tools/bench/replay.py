"""Replay real conversations, each against a memory of all the others: its first lesson, and its hints."""

import io
import json
import re
from collections import Counter
from typing import Any

from agentexperience.core import Embedder, Identity, Memory, ScopedMemory
from agentexperience.core.importer import import_runs
from agentexperience.vectors import LocalEmbedder
from tools.bench import corpus
from tools.bench.harness import Bench, header, row

type Entry = dict[str, Any]


class Remembering:
    """Embeds each text once, however many memories store it."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self.model_id, self.dimension = embedder, embedder.model_id, embedder.dimension
        self._known: dict[str, Any] = {}

    async def embed(self, texts: Any) -> list[Any]:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, await self._embedder.embed(new), strict=True))
        return [self._known[text] for text in texts]


def calls(entry: Entry) -> list[tuple[str, Any, str]]:
    asked = [call["function"] for message in entry["traj"] for call in message.get("tool_calls") or ()]
    results = [message["content"] for message in entry["traj"] if message["role"] == "tool"]
    return [
        (call["name"], json.loads(call["arguments"]), result)
        for call, result in zip(asked, results, strict=True)
    ]


def kind(tool: str, result: str) -> tuple[str, str] | None:
    """Label an error without the product's signature: this file's errors vary only in words with digits."""
    return (tool, re.sub(r"\S*\d\S*", "", result)) if result.startswith("Error") else None


def fixed(entry: Entry) -> set[tuple[str, str]]:
    made = calls(entry)
    return {
        error
        for at, (tool, _, result) in enumerate(made)
        if (error := kind(tool, result))
        and any(later == tool and not kind(later, answer) for later, _, answer in made[at:])
    }


async def first_lessons(mine: ScopedMemory, entry: Entry, counts: Counter[str]) -> None:
    turns = [message["content"] for message in entry["traj"] if message["role"] == "user"][:3]
    right = []
    for turn in turns:
        async with mine.run("replay", task=turn, key="conversation") as run:
            lessons = run.recalled.lessons if run.recalled else ()
            right.append(bool(lessons) and lessons[0].task_id == str(entry["task_id"]))
    counts.update(asked=1, one=right[0], three=right[-1])


async def hints(mine: ScopedMemory, entry: Entry, others: list[Entry], counts: Counter[str]) -> None:
    """Give each failed call a run of its own, so that no block or earlier hint stands in for it."""
    fixes = [(str(other["task_id"]), fixed(other)) for other in others if other["reward"]]
    for tool, arguments, result in calls(entry):
        if (error := kind(tool, result)) is None:
            continue
        run = mine.run("replay")
        run.record_call(tool, arguments, result=result)
        counts.update(failed=1, fixable=any(error in errors for _, errors in fixes))
        if await run.hint():
            record = await mine.get(run.pause()["exposures"][0]["experienceId"])
            assert record is not None
            same = any(task == record.task_id and error in errors for task, errors in fixes)
            counts.update(hinted=1, same=same)


async def replay(entries: list[Entry], embedder: Embedder | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for entry in entries:
        others = [other for other in entries if other is not entry]
        has_twin = any(other["reward"] and other["task_id"] == entry["task_id"] for other in others)
        async with Memory(":memory:", embedder=embedder) as memory:
            mine = memory.acting_as(Identity.for_development("replay"))
            log = io.BytesIO(json.dumps(others).encode())
            await import_runs(mine, log, messages="traj", verified="reward", task_id="task_id")
            if embedder is not None:
                await mine.index.rebuild()
            await hints(mine, entry, others, counts)
            if has_twin:
                await first_lessons(mine, entry, counts)
    return counts


async def run(bench: Bench) -> None:
    folder = corpus.data_folder()
    if folder is None:
        raise SystemExit("set AGENTEXPERIENCE_FIXTURES to the folder that holds data/tau-airline-runs.json")
    kept = ("task_id", "reward", "traj")
    logged = json.loads((folder / "tau-airline-runs.json").read_bytes())
    entries = [{name: entry[name] for name in kept} for entry in logged]
    header(
        "recall by",
        "same task first, turn one",
        "turn three",
        "failed calls",
        "fixed in another run",
        "hinted",
        "from the same error",
    )
    for embedder in (None, Remembering(LocalEmbedder())):
        counts = await replay(entries, embedder)
        row(
            "text and vectors" if embedder else "text",
            *(f"{counts[turn]} of {counts['asked']}" for turn in ("one", "three")),
            *(str(counts[name]) for name in ("failed", "fixable", "hinted", "same")),
        )
