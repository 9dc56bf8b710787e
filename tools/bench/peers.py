"""Recall and learning beside other libraries, each in a process and an environment of its own.

AGENTEXPERIENCE_PEER_PYTHON names the peers' Python. LangGraph's SQLite store needs one whose `sqlite3` can
load extensions, such as Debian's or conda-forge's.
"""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from agentexperience.core import Memory, ScopedMemory
from tools import testdb
from tools.bench import corpus, loading, vectors
from tools.bench.harness import (
    IDENTITY,
    PATIENT,
    STORE_NAMES,
    Bench,
    Contender,
    header,
    learn,
    race,
    recall,
    row,
    timed,
)

_SCRIPTS = Path(__file__).with_name("peer_scripts")
_PYTHON = os.environ.get("AGENTEXPERIENCE_PEER_PYTHON", sys.executable)
_NO_TELEMETRY = {
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_PORT, _LANGGRAPH, _MEM0 = "the .NET library's Python port", "LangGraph's store", "mem0"
_LANGGRAPH_SQLITE = "LangGraph's SQLite store"
_ROWS = (
    ("PostgreSQL, text", _PORT),
    ("PostgreSQL, text, long requests", _PORT),
    ("PostgreSQL, text", _LANGGRAPH),
    ("PostgreSQL, text", _MEM0),
    ("PostgreSQL, with vectors", _LANGGRAPH),
    ("PostgreSQL, with vectors", _MEM0),
    ("SQLite, text", _LANGGRAPH_SQLITE),
    ("SQLite, with vectors", _LANGGRAPH_SQLITE),
    ("Learning a five-call run on PostgreSQL", _PORT),
)


class Peer:
    """A process that answers each line with a line of JSON. It times its own work."""

    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self._name, self._input, self._output = name, process.stdin, process.stdout

    async def answer(self) -> Any:
        if not (line := await self._output.readline()):
            raise RuntimeError(f"{self._name} ended early")
        return json.loads(line)

    async def ask(self, texts: Sequence[str]) -> list[Any]:
        self._input.write("".join(f"{text}\n" for text in texts).encode())
        return [await self.answer() for _ in texts]

    async def __call__(self, texts: Sequence[str]) -> list[float]:
        answers = await self.ask(texts)
        if len(answers) > 5 and not any(e.get("hits") or e.get("ids") or e.get("id") for e in answers):
            raise RuntimeError(f"{self._name} found nothing, so its time would mean nothing")
        return [each["ms"] for each in answers]


async def run(bench: Bench) -> None:
    if (data := corpus.data_folder()) is None:
        sys.exit("peers needs the public requests and the port's driver: set AGENTEXPERIENCE_FIXTURES")
    if "sqlite" in bench.stores and not _loads_extensions():
        sys.exit(f"{_PYTHON} cannot load SQLite extensions: name another in AGENTEXPERIENCE_PEER_PYTHON")
    for size in bench.sizes or [10_000]:
        async with AsyncExitStack() as stack:
            results = await _compare(bench, stack, size, data.parent / "tools/port_peer.py")
        header(f"At {size:,} records", "against", "our median ms", "their median ms", "theirs ÷ ours")
        for ours, theirs in _ROWS:
            for medians in results:
                if ours in medians:
                    mine, other = medians[ours], medians[theirs]
                    row(ours, theirs, f"{mine:.2f}", f"{other:.2f}", f"{other / mine:.1f}×")
        print()


async def _compare(bench: Bench, stack: AsyncExitStack, size: int, port: Path) -> list[dict[str, float]]:
    folder = Path(mkdtemp(dir=bench.scratch))
    embedder = await vectors.for_corpus(size)
    _write_workload(folder, size, embedder)

    async def start(script: Path, *arguments: str) -> Peer:
        return await stack.enter_async_context(_started(folder, script, *arguments))

    async def opened(url: str, embedder: vectors.Precomputed | None = None) -> ScopedMemory:
        return (await stack.enter_async_context(Memory(url, embedder=embedder, settings=PATIENT))).acting_as(
            IDENTITY
        )

    async def loaded(script: str, store: str) -> Peer:
        if store == "sqlite":
            peer = await start(_SCRIPTS / script, str(folder), str(folder / "peer.db"))
            await peer.answer()
            await peer.ask(["load"])
            return peer
        assert bench.server
        database = bench.cleanup.enter_context(bench.server.empty_database())
        peer = await start(_SCRIPTS / script, str(folder), database.superuser_url)
        await _load_postgres(peer, database)
        return peer

    wanted = {
        _LANGGRAPH: ("langgraph_store.py", "postgres"),
        _MEM0: ("mem0_pgvector.py", "postgres"),
        _LANGGRAPH_SQLITE: ("langgraph_store.py", "sqlite"),
    }
    plans = [loading.Plan(store, size) for store in bench.stores]
    plans += [loading.Plan("postgres", size, vectors=False)] * ("postgres" in bench.stores)
    async with asyncio.TaskGroup() as group:
        filling = group.create_task(loading.load(bench, plans))
        peers = {
            name: group.create_task(loaded(*how)) for name, how in wanted.items() if how[1] in bench.stores
        }
    stores = dict(zip(plans, filling.result(), strict=True))

    short: dict[str, Contender] = {name: task.result() for name, task in peers.items()}
    for store in bench.stores:
        name, url = STORE_NAMES[store], stores[loading.Plan(store, size)].url
        short[f"{name}, text"] = timed(partial(recall, await opened(url)))
        short[f"{name}, with vectors"] = timed(partial(recall, await opened(url, embedder)))
    queries = corpus.shuffled(corpus.queries())
    if "postgres" not in bench.stores:
        return [await race(short, queries, bench.repeat)]

    # The port has the same records, without the tables and triggers of ours that would slow its writes.
    url, theirs = stores[loading.Plan("postgres", size)].url, stores[plans[-1]].postgres
    assert theirs
    await testdb.execute(theirs.owner_url, "DROP SCHEMA agent_experience_python CASCADE")
    short[_PORT] = await start(port, "recall", theirs.app_url, "bench/bench/bench")
    long = {"PostgreSQL, text, long requests": timed(partial(recall, await opened(url))), _PORT: short[_PORT]}
    learning: dict[str, Contender] = {
        "Learning a five-call run on PostgreSQL": timed(partial(learn, await opened(url))),
        _PORT: await start(port, "learn", theirs.app_url, "bench/bench/bench"),
    }
    await learning[_PORT](queries[-1:])  # It has started, and takes no time from the others.
    return [
        await race(short, queries, bench.repeat),
        await race(long, corpus.shuffled(corpus.long_queries()), bench.repeat),
        await race(learning, queries, bench.repeat),
    ]


def _loads_extensions() -> bool:
    probe = "import sqlite3; sqlite3.Connection.enable_load_extension"
    return subprocess.run([_PYTHON, "-c", probe], capture_output=True).returncode == 0


def _write_workload(folder: Path, size: int, embedder: vectors.Precomputed) -> None:
    stored = corpus.requests(size)
    texts = stored + corpus.queries()
    (folder / "texts.json").write_text(json.dumps({"stored": stored, "all": texts}))
    np.array([embedder.table[text] for text in texts], np.float32).tofile(folder / "vectors.f32")


@asynccontextmanager
async def _started(folder: Path, script: Path, *arguments: str) -> AsyncIterator[Peer]:
    process = await asyncio.create_subprocess_exec(
        *("uv", "run", "--quiet", "--python", _PYTHON, "--script", str(script), *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=os.environ | _NO_TELEMETRY | {"MEM0_DIR": str(folder / "mem0")},
    )
    try:
        yield Peer(script.name, process)
    finally:
        await process.communicate(b"")


async def _load_postgres(peer: Peer, database: testdb.Db) -> None:
    """Have the peer load its records, and build its HNSW indexes afterwards, as ours are."""
    execute = partial(testdb.execute, database.superuser_url)
    await peer.answer()
    indexes = await loading.hnsw_indexes(database)
    for name, _ in indexes:
        await execute(f'DROP INDEX "{name}"')
    await peer.ask(["load"])
    await loading.roomy(database)
    for _, definition in indexes:
        await execute(definition)
    await execute("VACUUM ANALYZE")
