"""What the peers' scripts share. They run in their own environments, so this imports nothing of ours."""

import json
import sys
import time
from array import array
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

DIMENSION = 384
TOP = 8


def workload(folder: str) -> tuple[list[str], dict[str, list[float]]]:
    """Return the texts to store, and the vector of each text that is stored or asked."""
    texts = json.loads(Path(folder, "texts.json").read_bytes())
    numbers = array("f", Path(folder, "vectors.f32").read_bytes())
    return texts["stored"], {
        text: numbers[at * DIMENSION : (at + 1) * DIMENSION].tolist() for at, text in enumerate(texts["all"])
    }


def batches(texts: list[str]) -> Iterator[list[tuple[int, str]]]:
    for start in range(0, len(texts), 250):
        yield list(enumerate(texts[start : start + 250], start))


async def serve(search: Callable[[str], Awaitable[int]]) -> None:
    """Say that loading is done, then answer each line with its search's time and number of hits."""
    print("{}", flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        hits = await search(line.removesuffix("\n"))
        print(json.dumps({"ms": (time.perf_counter() - started) * 1000, "hits": hits}), flush=True)
