"""Word vectors on the Hugging Face Hub."""

import glob
import json
from pathlib import Path

import numpy as np

from jaxnets.data import hub
from jaxnets.embeddings.model import WordVectors
from jaxnets.errors import InputError

_VECTOR_FILE_PATTERNS = ("model.bin", "vectors.*", "*.vec", "*.vec.gz")
"""In order of preference. fastText's own repositories use the first."""
_STATIC_MODEL_PATTERN = "model.safetensors"
_WORD_TOKENIZERS = ("WordLevel", "WordPiece")
_CONTINUATION_PREFIX = "##"


def download_vectors(url: str) -> Path:
    """Return the cached vector file of `hf://OWNER/NAME[@REVISION][/FILE]`, or a static model's directory."""
    parts = url.removeprefix(hub.HUB_PREFIX).split("/", 2)
    name = "/".join(parts[:2])
    file_name = "".join(parts[2:])
    if ".." in file_name.split("/") or file_name.startswith("/"):
        raise InputError(f"{url}: the file must be inside the repository")
    patterns = [glob.escape(file_name)] if file_name else _VECTOR_FILE_PATTERNS
    # Asking for a static model's table too lets the cache answer for one without the network.
    requested_patterns = patterns if file_name else [*patterns, _STATIC_MODEL_PATTERN, f"*/{_STATIC_MODEL_PATTERN}"]
    directory = hub.download_model(name, patterns=requested_patterns).directory
    for pattern in patterns:
        paths = sorted(path for path in directory.glob(pattern) if path.is_file())
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise InputError(f"{url} has several vector files ({names}); name one, as in {url}/{paths[0].name}")
        if paths:
            return paths[0]
    if file_name:
        raise InputError(f"{name} has no file {file_name}")
    if not (hub.find_static_module(directory) / _STATIC_MODEL_PATTERN).exists():
        raise InputError(f"{url} has none of {', '.join(patterns)}; name its vector file, as in {url}/FILE")
    return hub.download_model(name).directory


def read_static_model(directory: Path) -> WordVectors:
    """Return the whole words of a static (model2vec) embedding model."""
    table = hub.read_static_table(directory)
    tokenizer_path = hub.find_static_module(directory) / "tokenizer.json"
    try:
        tokenizer = json.loads(tokenizer_path.read_bytes())
        if tokenizer["model"]["type"] not in _WORD_TOKENIZERS:
            raise InputError(f"{tokenizer_path}: its tokens are not words; use this model as an encoder")
        special_tokens = {token["content"] for token in tokenizer.get("added_tokens", []) if token["special"]}
        row_by_word = {
            token: row
            for token, row in sorted(tokenizer["model"]["vocab"].items(), key=lambda item: item[1])
            if token not in special_tokens and not token.startswith(_CONTINUATION_PREFIX)
        }
        return WordVectors.from_arrays(row_by_word, table[np.fromiter(row_by_word.values(), int)])
    except (OSError, LookupError, json.JSONDecodeError) as error:
        raise InputError(f"{tokenizer_path} is missing or damaged: {error}") from error
