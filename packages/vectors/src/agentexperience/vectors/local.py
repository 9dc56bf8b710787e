"""An embedder that runs in this process, and needs no key."""

import asyncio
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from agentexperience.core.errors import MissingPackageError, UsageError
from agentexperience.core.text import is_blank, storable

if TYPE_CHECKING:
    import numpy as np
    from fastembed import TextEmbedding
    from numpy.typing import NDArray

DEFAULT_MODEL, _DEFAULT_DIMENSION = "Xenova/all-MiniLM-L6-v2", 384
_STEP = 8
_MAX_CHARACTERS = 8192  # The tokenizer would work through all of a text before cutting it.


class LocalEmbedder:
    """Embeds with an ONNX model, on worker threads. Making one does no I/O.

    `model` is a name that fastembed knows, a Hugging Face repository with `onnx/model.onnx`, or a folder: a
    `Path`, or text that is absolute or starts with "." or "~". A folder's `model_id` defaults to its name.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        model_id: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        threads: int = 1,
    ) -> None:
        if find_spec("fastembed") is None:
            raise MissingPackageError("The local embedder", "local")
        if is_blank(os.fspath(model)):
            raise UsageError("the model is blank: give its name or its folder")
        if threads < 1:
            raise UsageError("threads must be at least 1")
        named = isinstance(model, str) and not (model.startswith((".", "~")) or Path(model).is_absolute())
        self._source: str | Path = os.fspath(model) if named else Path(model).expanduser().absolute()
        self.model_id = model_id or (self._source.name if isinstance(self._source, Path) else self._source)
        self._dimension = _DEFAULT_DIMENSION if model == DEFAULT_MODEL else None
        self._cache_dir = None if cache_dir is None else Path(cache_dir).expanduser()
        self._threads = threads
        self._lock = threading.Lock()
        self._loading: Future[TextEmbedding] | None = None
        # A look-up is one text. With a thread of their own, look-ups never queue behind a batch.
        self._lookups = ThreadPoolExecutor(1, "agentexperience-lookup")
        self._batches = ThreadPoolExecutor(1, "agentexperience-batch")

    @property
    def dimension(self) -> int:
        if self._dimension is None:
            raise UsageError("this model's dimension is unknown until it has loaded: await embedder.load()")
        return self._dimension

    async def load(self) -> None:
        """Download the model unless it is cached, and open it. After a failure, the next call tries again."""
        await self._model()

    async def embed(self, texts: list[str], /) -> list[NDArray[np.float32]]:
        model, loop = await self._model(), asyncio.get_running_loop()
        lane = self._lookups if len(texts) == 1 else self._batches
        # Texts of similar length need less padding in one batch.
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        vectors: dict[int, NDArray[np.float32]] = {}
        for start in range(0, len(order), _STEP):  # Between steps, other batches get a turn.
            step = order[start : start + _STEP]
            made = await loop.run_in_executor(lane, _infer, model, [texts[at] for at in step])
            vectors.update(zip(step, made, strict=True))
        # The default model reads Latin script only, and finds all texts in another one alike.
        blind = self._source == DEFAULT_MODEL
        return [vectors[at] * (not blind or _mostly_latin(text)) for at, text in enumerate(texts)]

    async def _model(self) -> TextEmbedding:
        with self._lock:
            loading = self._loading
            if loading is None or (loading.done() and loading.exception()):
                loading = self._loading = Future()
                loading.set_running_or_notify_cancel()  # From here on, no caller can cancel it.
                threading.Thread(target=self._open, args=(loading,), name="agentexperience-load").start()
        return loading.result() if loading.done() else await asyncio.wrap_future(loading)

    def _open(self, loading: Future[TextEmbedding]) -> None:
        try:
            from agentexperience.vectors.models import open_model

            model = open_model(self._source, self._cache_dir, self._threads)
            [first] = _infer(model, ["ready"])  # The first inference is slow, and gives the real width.
            self._dimension = len(first)
        except Exception as error:
            loading.set_exception(error)
        else:
            loading.set_result(model)


def _mostly_latin(text: str) -> bool:
    letters = list(filter(str.isalpha, text[:1000]))
    return 4 * sum(letter > "\u024f" for letter in letters) <= len(letters)


def _infer(model: TextEmbedding, texts: list[str]) -> list[NDArray[np.float32]]:
    return [each.astype("float32") for each in model.embed([storable(t[:_MAX_CHARACTERS]) for t in texts])]
