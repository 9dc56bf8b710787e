"""How often recall gives the right lesson, or none, on four labelled sets, with default settings.

Settings were tuned on each set's even-numbered queries. The odd-numbered ones are held out.
"""

import asyncio
import json
import os
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from agentexperience.core import Embedder, Identity, Memory, RecallOutcome, Scope
from agentexperience.vectors import LocalEmbedder
from tools.bench import corpus
from tools.bench.harness import Bench, header, row

HALVES = {"held out": slice(1, None, 2), "tuning": slice(0, None, 2)}


class Answer(NamedTuple):
    label: str | None
    """None if nothing stored is right."""
    lessons: tuple[tuple[int, str], ...]
    """Each lesson's place among the stored texts, and its label."""


async def answers(url: str, path: Path, embedder: Embedder | None) -> list[Answer]:
    """Learn a set's texts, each with steps of its own, and recall with its queries."""
    data = json.loads(await asyncio.to_thread(path.read_bytes))
    scope = Scope("bench", "relevance", path.stem, team=embedder.model_id if embedder else None)
    async with Memory(url, embedder=embedder) as memory:
        mine = memory.acting_as(Identity(principal="bench", scope=scope))
        runs = [mine.run("task", task=each["text"], verify=corpus.VERIFY) for each in data["stored"]]
        for number, (run, each) in enumerate(zip(runs, data["stored"], strict=True)):
            corpus.act(run, number, each["text"])
        stored = await mine.finalize_all(runs)
        known = {each.id: (place, data["stored"][place]["label"]) for place, each in enumerate(stored)}
        given = []
        for query in data["queries"]:
            found = await mine.recall(query["text"])
            if found.outcome is not RecallOutcome.COMPLETED or (embedder and found.fallback):
                raise RuntimeError(f"a recall ended {found.outcome}: {found.reason or found.fallback}")
            given.append(Answer(query["label"], tuple(known[lesson.id] for lesson in found.lessons)))
    return given


def scores(given: Sequence[Answer]) -> tuple[float, float, float]:
    """Return: first lesson right, silent when nothing fits, and wrong lessons a request."""
    return (
        statistics.fmean(
            bool(a.lessons) and a.lessons[0][1] == a.label for a in given if a.label is not None
        ),
        statistics.fmean(not a.lessons for a in given if a.label is None),
        statistics.fmean(sum(label != a.label for _, label in a.lessons) for a in given),
    )


class Table:
    """Vectors from a JSON file that maps texts to them, for a model that fastembed cannot run."""

    def __init__(self, path: Path) -> None:
        self._vectors = {text.strip(): vector for text, vector in json.loads(path.read_bytes()).items()}
        self.model_id, self.dimension = path.stem, len(next(iter(self._vectors.values())))

    async def embed(self, texts: list[str]) -> list[list[float]]:
        return [self._vectors[text] for text in texts]


async def run(bench: Bench) -> None:
    folder = corpus.data_folder()
    if folder is None:
        raise SystemExit("set AGENTEXPERIENCE_FIXTURES to the folder that holds data/relevance")
    sets = sorted((folder / "relevance").glob("*.json"))
    tables = filter(None, os.environ.get("AGENTEXPERIENCE_BENCH_VECTORS", "").split(os.pathsep))
    embedders: list[Embedder | None] = [None, LocalEmbedder(), *(Table(Path(each)) for each in tables)]
    header(
        "recall by",
        "queries",
        "first lesson right",
        "silent when nothing fits",
        "wrong lessons a request",
        "stores agree",
    )
    with ExitStack() as stack:
        shared = stack.enter_context(bench.server.database()) if bench.server else None
        for embedder in embedders:
            given = [await answers(":memory:", path, embedder) for path in sets]
            agree = "not measured"
            if shared is not None:
                theirs = [each for path in sets for each in await answers(shared.app_url, path, embedder)]
                ours = [each for one in given for each in one]
                agree = f"{statistics.fmean(a == b for a, b in zip(ours, theirs, strict=True)):.1%}"
            for name, half in HALVES.items():
                columns = zip(*(scores(one[half]) for one in given), strict=True)
                means = (f"{statistics.fmean(column):.3f}" for column in columns)
                row(f"text and {embedder.model_id}" if embedder else "text", name, *means, agree)
