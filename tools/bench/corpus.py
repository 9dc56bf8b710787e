"""Requests and runs to measure with."""

import functools
import itertools
import os
import random
from pathlib import Path

from agentexperience.core import Run, ScopedMemory, tool_succeeded

VERIFY = tool_succeeded("confirm")


def data_folder() -> Path | None:
    folder = os.environ.get("AGENTEXPERIENCE_FIXTURES")
    return Path(folder, "data") if folder else None


@functools.cache
def requests(count: int) -> list[str]:
    """Return requests to store. Past the public set's end, each is one of them with two words of another."""
    return [text for text, _, _ in sourced_requests(count)]


@functools.cache
def sourced_requests(count: int) -> list[tuple[str, str, str]]:
    """Return each request with the two that it was made from. A public one is its own source."""
    base = _lines("requests.txt", 10_000)
    chance = random.Random(1)
    made = [(text, text, text) for text in chance.sample(base, len(base))]
    for text in itertools.islice(itertools.cycle(base), max(count - len(base), 0)):
        other = chance.choice(base)
        words = other.split()
        made.append((" ".join([text, *chance.sample(words, min(2, len(words)))]), text, other))
    return made[:count]


@functools.cache
def queries() -> list[str]:
    return _lines("queries.txt", 1_000)


def shuffled(texts: list[str]) -> list[str]:
    """Mix the subjects, which the public set lists in order."""
    return random.Random(2).sample(texts, len(texts))


def long_queries() -> list[str]:
    """Return requests of about 500 characters."""
    short = queries()
    return [" ".join(short[at : at + 10]) for at in range(0, len(short), 10)]


def act(run: Run, number: int, text: str) -> None:
    """Record five calls, the second of which fails. Runs with different numbers have different steps."""
    tool = f"update_{_word(number)}"
    run.record_call("look_up", {"query": text}, result=text * 3)
    run.record_call(tool, {"force": True}, error="exit 3")
    run.record_call("read_state", {"id": number}, result=text * 3)
    run.record_call(tool, {"force": False}, result=text * 3)
    run.record_call("confirm", {}, result="done")


async def fill(mine: ScopedMemory, texts: list[str]) -> None:
    for start in range(0, len(texts), 500):
        runs = []
        for number, text in enumerate(texts[start : start + 500], start):
            runs.append(mine.run("task", task=text, verify=VERIFY, recall=False))
            act(runs[-1], number, text)
        await mine.finalize_all(runs)


def _lines(name: str, count: int) -> list[str]:
    if folder := data_folder():
        return (folder / name).read_text("utf-8").splitlines()
    # Without the public sets: made-up words, with the skew that real ones have.
    chance, words = random.Random(name), [_word(number) for number in range(700, 4_700)]
    weights = list(itertools.accumulate(1 / rank for rank in range(5, len(words) + 5)))
    return [
        " ".join(chance.choices(words, cum_weights=weights, k=chance.randint(3, 8))) for _ in range(count)
    ]


def _word(number: int) -> str:
    return "".join("bcdfgkmprt"[int(digit)] + "aou"[at % 3] for at, digit in enumerate(str(number)))
