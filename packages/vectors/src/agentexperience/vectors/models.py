"""Finding an ONNX model's files and opening them with fastembed. All of it blocks."""

import json
import threading
from contextlib import suppress
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from agentexperience.core.errors import ExperienceError

_TOKENIZER = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_POOLING = "1_Pooling/config.json"
_one_at_a_time = threading.Lock()  # fastembed's registry and the hub's progress bars are process-wide.


class ModelError(ExperienceError):
    """A local model could not be downloaded or opened."""


class DownloadError(ModelError):
    """A model is not cached, and could not be fetched."""


def open_model(source: str | Path, cache_dir: Path | None, threads: int) -> TextEmbedding:
    with _one_at_a_time:
        known = {each["model"].lower(): each for each in TextEmbedding.list_supported_models()}
        if isinstance(source, Path):
            name, folder = None, source
        elif (listed := known.get(source.lower())) and (repository := listed["sources"]["hf"]):
            files = [listed["model_file"], *listed["additional_files"]]
            name, folder = source, _fetch(repository, files, cache_dir)
        else:
            name, folder = None, _fetch(source, [_WEIGHTS[0]], cache_dir)
        try:
            name = name or _register(folder)
            return TextEmbedding(name, str(folder), threads, specific_model_path=str(folder))
        except ModelError:
            raise
        except Exception as error:
            raise ModelError(f"the model in {folder} could not be opened ({type(error).__name__})") from error


def _fetch(repository: str, weights: list[str], cache_dir: Path | None) -> Path:
    """Download here, since fastembed would draw bars, log, and sleep between its retries."""

    def snapshot(*, cached: bool) -> Path:
        wanted = [*_TOKENIZER, _POOLING, *weights]
        return Path(
            snapshot_download(repository, allow_patterns=wanted, cache_dir=cache_dir, local_files_only=cached)
        )

    were_shown = not are_progress_bars_disabled()
    disable_progress_bars()
    try:
        with suppress(FileNotFoundError):
            folder = snapshot(cached=True)
            if all((folder / name).is_file() for name in (*_TOKENIZER, *weights)):
                return folder
        return snapshot(cached=False)
    except Exception as error:
        raise DownloadError(
            f"the model {repository} could not be downloaded ({type(error).__name__}): "
            "check its name and the network, or give a folder as a Path"
        ) from error
    finally:
        if were_shown:
            enable_progress_bars()


def _register(folder: Path) -> str:
    """Describe a sentence-transformers export to fastembed, once, and return its name there."""
    weights = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise ModelError(f"{folder} holds neither {' nor '.join(_WEIGHTS)}")
    first_token = (folder / _POOLING).is_file() and _read(folder / _POOLING).get("pooling_mode_cls_token")
    pooling = PoolingType.CLS if first_token else PoolingType.MEAN
    width = _read(folder / "config.json").get("hidden_size", 0)
    name = f"agentexperience/{pooling.value}/{width}/{weights}"
    if all(each["model"] != name for each in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), width, weights)
    return name


def _read(path: Path) -> dict[str, int]:
    settings: dict[str, int] = json.loads(path.read_bytes())
    return settings
