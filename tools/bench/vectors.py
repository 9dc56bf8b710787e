"""Vectors that are computed once and kept on disk, so that no benchmark times a model."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentexperience.core import Settings
from agentexperience.core.capture.prepare import prepare_request
from agentexperience.core.recall.closeness import UNRELATED
from agentexperience.core.recall.terms import embedded_text
from agentexperience.vectors.local import LocalEmbedder
from tools.bench import corpus

type Floats = NDArray[np.float32]

MODEL, DIMENSION = "Xenova/all-MiniLM-L6-v2", 384
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentexperience")

_FILE = CACHE / f"{MODEL.replace('/', '--')}.npz"
_BORROWED = 0.4
"""Puts a made-up request at a cosine of about 0.95 from the one that it extends."""


class NoModelError(Exception):
    """Some vectors are not cached, and the model cannot be loaded."""


class Precomputed:
    """An embedder that looks its texts up."""

    model_id, dimension = MODEL, DIMENSION

    def __init__(self, table: Mapping[str, Floats]) -> None:
        self.table = table

    async def embed(self, texts: list[str], /) -> list[Floats]:
        return [self.table[text] for text in texts]


async def precomputed(texts: Iterable[str]) -> dict[str, Floats]:
    """Return a table that holds at least `texts`, embedding those that the cache lacks."""
    table = _read()
    if missing := sorted(set(texts) - table.keys(), key=len):
        try:
            made = await LocalEmbedder(MODEL).embed(missing)
        except Exception as error:
            raise NoModelError(f"{MODEL} could not embed: {error}") from error
        table.update(zip(missing, np.array(list(made), np.float32), strict=True))
        _write(table)
    return table


async def for_corpus(count: int) -> Precomputed:
    """Cover every query, and `count` requests. A made-up request's vector is a mix of its sources'."""
    sourced, policy = corpus.sourced_requests(count), Settings().prepare
    asked = [
        embedded_text(prepare_request(each, policy)) for each in corpus.queries() + corpus.long_queries()
    ]
    sources = (source for _, *both in sourced for source in both)
    table = await precomputed([*sources, *corpus.queries(), *asked, *UNRELATED])
    for text, extended, other in sourced:
        if text not in table:
            mixed = table[extended] + _BORROWED * table[other]
            table[text] = mixed / np.linalg.norm(mixed)
    return Precomputed(table)


def _read() -> dict[str, Floats]:
    if not _FILE.exists():
        return {}
    with np.load(_FILE) as kept:
        return dict(zip(json.loads(kept["texts"].tobytes()), kept["vectors"], strict=True))


def _write(table: Mapping[str, Floats]) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = _FILE.with_suffix(f".{os.getpid()}.npz")
    texts = np.frombuffer(json.dumps(list(table)).encode(), np.uint8)
    np.savez(partial, texts=texts, vectors=np.array(list(table.values()), np.float32))
    partial.replace(_FILE)
