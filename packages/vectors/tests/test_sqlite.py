"""The SQLite vector index, and the matrices that it keeps in memory."""

import asyncio
import math
import sqlite3
import subprocess
import sys
import threading
from array import array
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core import Identity, Memory, UsageError, tool_succeeded
from agentexperience.core.ports import Access
from agentexperience.core.record.ids import as_id
from agentexperience.core.record.index import ContractSearch
from agentexperience.core.record.vectors import (
    BACKGROUND_SAMPLE,
    Embedding,
    Fallback,
    Neighbours,
    VectorQuery,
    Write,
)
from agentexperience.sqlite import SqliteStore
from agentexperience.vectors import index_for, matrix
from agentexperience.vectors.matrix import Matrix
from agentexperience.vectors.sqlite import SqliteVectors

pytestmark = pytest.mark.anyio

WORDS = ["refund", "invoice", "parcel"]
WRITER = """
import asyncio, sys
from agentexperience.core import Identity, Memory
class Embedder:
    model_id, dimension = sys.argv[2], 2
    async def embed(self, texts):
        return [[1, 0]] * len(texts)
async def main():
    async with Memory(sys.argv[1], embedder=Embedder()) as memory:
        await memory.acting_as(Identity.for_development("test")).index.rebuild()
asyncio.run(main())
"""


class Scene:
    """A scope with one record for each of `WORDS`."""

    def __init__(self, path, store, name="test"):
        self.path, self.store, self.index = path, store, index_for(store)
        self.identity = Identity.for_development(name)
        self.access = Access(self.identity.authorization, self.identity.scope)
        self.ids = []

    async def learn(self):
        async with Memory(self.path) as memory:
            for word in WORDS:
                mine = memory.acting_as(self.identity)
                async with mine.run("t", task=word, verify=tool_succeeded(word), recall=False) as run:
                    run.record_call(word, {}, result="ok")
                self.ids.append(run.stored.id)
        return self

    async def put(self, *vectors, model="m", revision=1, ids=None):
        embeddings = [
            Embedding(id=id, revision=revision, model_id=model, content_hash="h", vector=array("f", vector))
            for id, vector in zip(ids or self.ids, vectors, strict=False)
        ]
        return await self.index.write(self.access, embeddings)

    async def near(self, *vector, model="m", limit=8, **options):
        query = VectorQuery(model_id=model, vector=array("f", vector), limit=limit, **options)
        return await self.index.nearest(self.access, query)

    async def hits(self, *vector, **options):
        near = await self.near(*vector, **options)
        return [(self.ids.index(head.id), round(cosine, 3)) for cosine, head in near.nearest]

    async def search(self, *vector, model="m", **filters):
        query = VectorQuery(model_id=model, vector=array("f", vector), limit=51)
        return await self.index.search(self.access, query, ContractSearch(text="", **filters))

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(script)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def scene(tmp_path):
    store = SqliteStore(tmp_path / "lessons.db")
    yield await Scene(tmp_path / "lessons.db", store).learn()
    await store.close()


async def test_nearest_gives_cosines_whatever_the_lengths(scene):
    await scene.put([0, 1e-30], [3e30, 4e30], [2, 0])

    near = await scene.near(5, 0, limit=2, also=[scene.ids[0], as_id("1" * 32)])

    assert await scene.hits(5, 0, limit=2) == [(2, 1.0), (1, 0.6)]
    assert (near.cosines, near.sampled) == ({scene.ids[0]: 0.0}, 3)
    assert near.background == pytest.approx(1.6 / 3)
    assert await scene.hits(5, 0, limit=1, skip_lessons=[near.nearest[0][1].lesson]) == [(1, 0.6)]


async def test_a_write_needs_the_record_in_scope_and_at_its_revision(scene):
    other = await Scene(scene.path, scene.store, "other").learn()

    assert await scene.put([1, 0], revision=0) == [Write("Stale", 1)]
    assert await scene.put([1, 0], ids=other.ids) == [Write("Missing")]
    assert await scene.near(1, 0) == Neighbours()
    assert await scene.put([1, 0]) == [Write("Written", 1)]
    assert await other.near(1, 0, also=scene.ids) == Neighbours()
    assert await other.index.remove(other.access, scene.ids) == 0
    assert await scene.index.remove(scene.access, scene.ids) == 1


async def test_another_process_writes_and_replaces_vectors(scene):
    await scene.put([0, 1])
    assert await scene.hits(1, 0) == [(0, 0.0)]

    await asyncio.to_thread(subprocess.check_call, [sys.executable, "-c", WRITER, scene.path, "m"])
    assert await scene.hits(1, 0) == [(2, 1.0), (1, 1.0), (0, 1.0)]
    assert (await scene.near(1, 0)).background == pytest.approx(1)

    await asyncio.to_thread(subprocess.check_call, [sys.executable, "-c", WRITER, scene.path, "newer"])
    assert await scene.near(1, 0) == Neighbours(mismatch=Fallback.MODEL_MISMATCH)


@pytest.mark.parametrize("table", ["vectors", "copies"])
async def test_a_deletion_in_plain_sql_is_noticed(scene, table):
    await scene.put([1, 0], [0, 1])
    assert await scene.hits(1, 0, limit=1) == [(0, 1.0)]

    scene.execute(f"DELETE FROM {table} WHERE record = 1")

    assert await scene.hits(1, 0, limit=1) == [(1, 0.0)]
    assert (await scene.near(1, 0, also=scene.ids)).cosines == {scene.ids[1]: 0.0}


async def test_a_reader_further_behind_than_the_log_loads_afresh(scene):
    await scene.put([1, 0], [0, 1])
    await scene.near(1, 0)

    scene.execute(
        f"BEGIN; DELETE FROM vectors WHERE record = 1; {'UPDATE vectors SET scope = scope;' * 4200} END"
    )

    assert await scene.hits(1, 0) == [(1, 0.0)]


async def test_a_file_made_anew_is_not_taken_for_the_old_one(scene):
    await scene.put([1, 0])
    await scene.near(1, 0)
    await scene.store.close()
    scene.path.unlink()
    scene.ids.clear()
    await scene.learn()

    await scene.put([0, 1])

    assert await scene.hits(1, 0) == [(0, 0.0)]


async def test_zero_vectors_count_as_unrelated_and_come_last_in_the_contracts_search(scene):
    await scene.put([0, 0], [-1, 0], [1, 0])

    found = (await scene.search(1, 0)).records

    assert await scene.hits(1, 0) == [(2, 1.0), (0, 0.0), (1, -1.0)]
    assert [cosine for _, cosine in await scene.hits(0, 0)] == [0, 0, 0]
    assert [record.id for record, _ in found] == scene.ids[::-1]
    assert [distance for _, distance in found] == pytest.approx([0, 2, math.nan], nan_ok=True)
    assert (await scene.search(1, 0, min_confidence=0.99)).records == ()


@pytest.mark.parametrize("method", ["near", "search"])
async def test_vectors_of_another_model_or_width_are_never_compared(scene, method):
    ask, wide = getattr(scene, method), [1] * 3072
    assert (await ask(*wide)).mismatch is None
    await scene.put(wide)

    assert (await ask(*wide, model="other")).mismatch is Fallback.MODEL_MISMATCH
    assert (await ask(1, 0)).mismatch is Fallback.DIMENSION_MISMATCH
    assert (await ask(*wide)).mismatch is None


async def test_indexable_pages_in_id_order_and_says_what_is_stored(scene):
    first, second, third = sorted(scene.ids)
    await scene.put([1, 0], ids=[second])

    page = await scene.index.indexable(scene.access, after=first, limit=5)
    chosen = await scene.index.indexable(
        scene.access, after=None, limit=1, ids=[third, as_id("0" * 31 + "1"), first]
    )

    assert [(each.id, each.model_id, each.dimension) for each in page] == [
        (second, "m", 2),
        (third, None, None),
    ]
    assert [(each.id, each.request) for each in chosen] == [(first, WORDS[scene.ids.index(first)])]


@pytest.fixture
def loads(monkeypatch):
    """Counts the matrices that are loaded, each of which waits for `proceed`."""

    class Watched(Matrix):
        count, started, proceed = 0, threading.Event(), threading.Event()

        def __init__(self, dimension):
            Watched.count += 1
            self.started.set()
            assert self.proceed.wait(10)
            super().__init__(dimension)

    monkeypatch.setattr("agentexperience.vectors.mirror.Matrix", Watched)
    return Watched


async def test_an_abandoned_load_serves_the_next_search_and_leaves_text_a_thread(scene, loads):
    await scene.put([1, 0])
    abandoned = asyncio.create_task(scene.near(1, 0))
    await asyncio.to_thread(loads.started.wait)
    abandoned.cancel()
    waiting = asyncio.create_task(scene.hits(1, 0))

    for _ in range(2):
        assert (await scene.store.postings(scene.access, ["refund"])).state.wordings == 3
    loads.proceed.set()

    assert (await waiting, loads.count) == ([(0, 1.0)], 1)


@pytest.mark.parametrize(("max_bytes", "expected"), [(1, 4), (1 << 20, 2)])
async def test_scopes_leave_memory_only_past_the_bound(scene, loads, max_bytes, expected):
    loads.proceed.set()
    other = await Scene(scene.path, scene.store, "other").learn()
    scene.index = other.index = SqliteVectors(scene.store, max_bytes=max_bytes)

    for each in scene, other, scene, other:
        await each.put([1, 0])
        assert await each.hits(1, 0) == [(0, 1.0)]

    assert loads.count == expected


async def test_what_is_written_during_clustering_is_kept(scene, monkeypatch):
    proceed = threading.Event()
    monkeypatch.setattr(matrix, "EXACT_UP_TO", 1)
    monkeypatch.setattr(Matrix, "cluster", lambda *_: proceed.wait(10))
    await scene.put([1, 0], [0, 1])
    for _ in range(8):
        await scene.near(1, 0)

    await scene.put([-1, 0], [0, 1], [1, 0])
    before = await scene.hits(1, 0)
    proceed.set()
    scene.index.mirror.clustering.join()

    assert await scene.hits(1, 0) == before == [(2, 1.0), (1, 0.0), (0, -1.0)]


@pytest.mark.parametrize("spread", [0.5, 100], ids=["clusters", "noise"])
def test_a_clustered_matrix_finds_what_an_exact_search_does_through_changes(spread):
    random = np.random.default_rng(1)
    data = random.normal(size=(200, 32))[random.integers(200, size=9100)]
    data += spread * random.normal(size=data.shape)
    data = (data / np.linalg.norm(data, axis=1, keepdims=True)).astype("<f4")
    rows = [(number, number % 2, vector.tobytes()) for number, vector in enumerate(data[:9000])]
    held = Matrix(32)
    held.update((), rows[:8000])
    assert held.wants_clustering

    held.cluster(lambda: True)
    held.update(range(500), rows[8000:])

    for skip, live in ((), np.arange(500, 9000)), ([0], np.arange(501, 9000, 2)):
        found = 0
        for query in data[9000:]:
            hits = held.nearest(query, 16, skip).keys()
            assert hits <= set(live.tolist())
            found += len(hits & set(live[np.argsort(-data[live] @ query)[:16]].tolist()))
        assert found >= 0.98 * 1600
    assert not held.wants_clustering
    newest = data[9000 - BACKGROUND_SAMPLE : 9000]
    assert held.background(data[0]) == pytest.approx((newest @ data[0]).mean(), abs=1e-6)


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 30)), st.lists(st.integers(0, 30), unique=True)), max_size=8)
)
def test_a_matrix_holds_each_records_latest_vector_and_samples_the_newest(changes):
    held, expected, random = Matrix(3), {}, np.random.default_rng(0)
    asked = np.array([1, 0, 0], np.float32)
    with patch("agentexperience.vectors.matrix.BACKGROUND_SAMPLE", 4):
        for gone, written in changes:
            vectors = {record: random.normal(size=3).astype("<f4") for record in written}
            held.update(gone | vectors.keys(), [(n, 0, vector.tobytes()) for n, vector in vectors.items()])
            expected = {record: cosine for record, cosine in expected.items() if record not in gone}
            expected |= {record: vector[0] / np.linalg.norm(vector) for record, vector in vectors.items()}

            assert held.cosines(asked, range(-1, 32)) == pytest.approx(expected, abs=1e-5)
            if newest := [expected[record] for record in sorted(expected)[-4:]]:
                assert held.background(asked) == pytest.approx(np.mean(newest), abs=1e-5)


def test_a_store_without_an_index_is_refused():
    with pytest.raises(UsageError, match="vector_index"):
        index_for(object())
