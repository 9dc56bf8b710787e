import asyncio
import subprocess
import sys
import threading

import numpy as np
import pytest

from agentexperience.core import Identity, Memory, MissingPackageError, UsageError
from agentexperience.vectors import LocalEmbedder, local

if sys.version_info >= (3, 15):
    pytest.importorskip("fastembed", reason="onnxruntime has no build for Python 3.15")

from agentexperience.vectors import models


class Model:
    """Stands in for fastembed's. Opening it and embedding a batch wait for `go`."""

    def __init__(self):
        self.opened, self.faults, self.go = 0, [], threading.Event()

    def open(self, *arguments):
        self.opened += 1
        assert self.go.wait(30)
        if self.faults:
            raise self.faults.pop()
        return self

    def embed(self, texts):
        assert len(texts) == 1 or self.go.wait(30)
        return [np.array([len(text), 1.0]) for text in texts]


@pytest.fixture
def model(monkeypatch):
    model = Model()
    monkeypatch.setattr(models, "open_model", model.open)
    yield model
    model.go.set()


def test_making_one_imports_no_model_library():
    code = "import sys, agentexperience.vectors as v; v.LocalEmbedder(); sys.exit('fastembed' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_missing_package_is_named_at_once(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(MissingPackageError, match=r"\[local\]"):
        LocalEmbedder()


async def test_a_cancelled_caller_neither_cancels_nor_repeats_the_load(model):
    embedder = LocalEmbedder("other/model")
    first = asyncio.create_task(embedder.load())
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    with pytest.raises(UsageError, match="load"):
        _ = embedder.dimension
    model.go.set()
    await embedder.load()

    assert (model.opened, embedder.dimension) == (1, 2)


async def test_a_failed_load_is_tried_again(model):
    model.go.set()
    model.faults.append(OSError())
    embedder = LocalEmbedder()
    with pytest.raises(OSError):
        await embedder.load()

    assert (await embedder.embed(["abc"]))[0].tolist() == [3, 1]


async def test_a_look_up_passes_a_batch_and_the_batch_keeps_its_order(model):
    embedder = LocalEmbedder()
    model.go.set()
    await embedder.load()
    model.go.clear()
    batch = asyncio.create_task(embedder.embed(["x" * size for size in range(20, 0, -1)]))
    await asyncio.sleep(0)
    await embedder.embed(["abc"])
    assert not batch.done()
    model.go.set()

    assert [each[0] for each in await batch] == list(range(20, 0, -1))


async def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(models.ModelError, match=r"model\.onnx"):
        await LocalEmbedder(tmp_path).load()


async def test_the_real_model_finds_a_paraphrase_quietly_and_loads_from_its_folder(capfd):
    embedder = LocalEmbedder()
    try:
        await embedder.load()
    except models.DownloadError as error:
        pytest.skip(str(error))
    async with Memory(":memory:", embedder=embedder) as memory:
        mine = memory.acting_as(Identity.for_development("support"))
        async with mine.run("triage", task="I forgot my password and cannot log in") as run:
            run.record_call("reset", {}, result="ok")
            run.verdict(True)
        await mine.index.rebuild()
        near = await mine.recall("Unable to sign in, I lost my passwd")
        far = await mine.recall("Book a flight to Lisbon")
    copy = LocalEmbedder(models._fetch(local.DEFAULT_MODEL, ["onnx/model.onnx"], None))

    assert [(lesson.id, lesson.shared_terms) for lesson in near.lessons] == [(run.stored.id, ())]
    assert (far.lessons, far.fallback) == ((), None)
    assert np.allclose(await copy.embed(["refund"]), await embedder.embed(["refund"]))
    assert capfd.readouterr() == ("", "")
