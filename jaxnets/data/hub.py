"""Models on the Hugging Face Hub. Only data files are read, so no remote code can run."""

import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import ml_dtypes  # noqa: F401 (registers bfloat16 with NumPy, which safetensors needs to read such tensors)
import numpy as np
from safetensors import SafetensorError, safe_open
lazy import httpx2
lazy import huggingface_hub
lazy import huggingface_hub.errors as hub_errors
lazy from huggingface_hub.utils import disable_progress_bars

from jaxnets.errors import InputError, quote_excerpt

HUB_PREFIX = "hf://"

_MODEL_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?", re.ASCII)
_WEIGHT_PATTERN = "model*.safetensors"
_STATIC_MODULE = "0_StaticEmbedding"
_ALLOWED_PATTERNS = ["*.json", _WEIGHT_PATTERN, f"{_STATIC_MODULE}/{_WEIGHT_PATTERN}"]
_EXPORT_PATTERNS = ["onnx/*", "openvino/*"]


class Snapshot(NamedTuple):
    """A model's files in the local cache, its name on the Hub, and the commit that they come from."""

    directory: Path
    name: str
    revision: str


def is_hub_url(source: object) -> bool:
    """Return whether `source` is a string of the form `hf://OWNER/NAME`."""
    return isinstance(source, str) and source.startswith(HUB_PREFIX)


def is_model_name(name: str) -> bool:
    """Return whether `name` has the form `OWNER/NAME` or `OWNER/NAME@REVISION`."""
    return _MODEL_NAME.fullmatch(name) is not None


def _fetch_snapshot(name: str, revision: str | None, patterns: Sequence[str], *, local_files_only: bool) -> Snapshot:
    directory = huggingface_hub.snapshot_download(
        name,
        revision=revision,
        allow_patterns=[*patterns] or _ALLOWED_PATTERNS,
        ignore_patterns=_EXPORT_PATTERNS,
        local_files_only=local_files_only,
    )
    return Snapshot(Path(directory), name, Path(directory).name)


def _is_complete(directory: Path, patterns: Sequence[str]) -> bool:
    if patterns:
        return any(path for pattern in patterns for path in directory.glob(pattern))
    return any(directory.rglob(_WEIGHT_PATTERN)) and any(directory.rglob("tokenizer.json"))


def download_model(
    url: str, *, revision: str | None = None, progress: bool = False, patterns: Sequence[str] = ()
) -> Snapshot:
    """Return a model's files from the Hugging Face cache, or download them if they are not cached.

    Args:
        url: `OWNER/NAME`, optionally with the prefix `hf://` and the suffix `@REVISION`.
        revision: A branch, tag or commit. By default, the cached or else the current main branch.
        progress: Whether to show the download's progress on standard error.
        patterns: Globs of the files to download. By default, the JSON and safetensors files of an encoder.

    Raises:
        InputError: If the model does not exist, or is not cached and can't be downloaded.
    """
    match = _MODEL_NAME.fullmatch(url.removeprefix(HUB_PREFIX))
    if match is None:
        raise InputError(f"{quote_excerpt(url)} is not a model name of the form OWNER/NAME")
    name = match["name"]
    revision = revision or match["revision"]
    with suppress(hub_errors.LocalEntryNotFoundError, hub_errors.HFValidationError):
        snapshot = _fetch_snapshot(name, revision, patterns, local_files_only=True)
        if _is_complete(snapshot.directory, patterns):
            return snapshot
    try:
        with nullcontext() if progress else disable_progress_bars():
            return _fetch_snapshot(name, revision, patterns, local_files_only=False)
    except hub_errors.RevisionNotFoundError as error:
        raise InputError(f"{name} has no revision {revision}") from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise InputError(
            f"{name} is neither a local path nor a model on the Hugging Face Hub that you can read"
        ) from error
    except (OSError, httpx2.HTTPError) as error:
        raise InputError(
            f"{name} is not in the Hugging Face cache and can't be downloaded ({type(error).__name__}); "
            "check the name and the network, or pass a directory that holds the model"
        ) from error


def find_static_module(directory: Path) -> Path:
    """Return the directory with a static model's table and tokenizer, which sentence-transformers may nest."""
    module_directory = directory / _STATIC_MODULE
    return module_directory if module_directory.is_dir() else directory


def read_tensors(directory: Path) -> dict[str, np.ndarray]:
    """Read the tensors of a model directory, whose weights may be sharded."""
    single_file = directory / "model.safetensors"
    paths = [single_file] if single_file.exists() else sorted(directory.glob("model-*.safetensors"))
    if not paths:
        raise InputError(f"{directory} has no model.safetensors; other weight formats can run code, and are not read")
    tensors = {}
    for path in paths:
        try:
            with safe_open(path, framework="numpy") as file:
                tensors |= {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is truncated or damaged: {error}") from error
    return tensors


def read_static_table(directory: Path) -> np.ndarray:
    """Read the token embeddings of a static (model2vec) model, as float32 of shape `[vocabulary_size, dim]`."""
    tensors = read_tensors(find_static_module(directory))
    table = tensors.get("embeddings", tensors.get("embedding.weight"))
    if table is None:
        raise InputError(f"{directory} is not a static embedding model: it has no tensor 'embeddings'")
    table = table.astype(np.float32, copy=False)
    if "mapping" in tensors:  # a quantized vocabulary, whose tokens share rows
        table = table[tensors["mapping"]]
    if "weights" in tensors:
        table = table * tensors["weights"][:, None].astype(np.float32)
    return table
