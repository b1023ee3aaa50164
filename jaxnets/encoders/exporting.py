"""Writing a model as a directory that sentence-transformers loads."""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from jaxnets.encoders.families import FAMILIES, export_params
from jaxnets.encoders.networks import bi_encoder, static
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath, write_atomically
lazy from jaxnets.encoders.model import PretrainedModel

_MODULE_PATHS = {"Transformer": "", "StaticEmbedding": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}


def check_export_directory(directory: StrPath) -> None:
    """Raise `InputError` unless `directory` is new or empty, and its parent exists."""
    path = Path(directory).resolve()
    if not path.parent.is_dir():
        raise InputError(f"can't write {directory}: there is no directory {path.parent}")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"can't write {directory}: it exists and is not an empty directory")


def _describe_modules(model: PretrainedModel) -> list[dict[str, object]]:
    names = ["StaticEmbedding"] if model.architecture is static else ["Transformer", "Pooling"]
    if model.config.normalize:
        names.append("Normalize")
    return [
        {"idx": index, "name": str(index), "path": _MODULE_PATHS[name], "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(names)
    ]


def _build_json_files(model: PretrainedModel) -> dict[str, str]:
    """Return the checkpoint's own files, with the settings that a plain transformers checkpoint lacks."""
    values = {name: json.loads(text) for name, text in model.files.items()}
    settings = values.setdefault("config_sentence_transformers.json", {})
    settings["prompts"] = (settings.get("prompts") or {}) | model.preprocessor.prompts
    if "dtype" in values.get("config.json", {}) or "torch_dtype" in values.get("config.json", {}):
        values["config.json"] |= {"dtype": "float32", "torch_dtype": "float32"}
    if model.architecture in (bi_encoder, static):
        values["modules.json"] = _describe_modules(model)
    if model.architecture is bi_encoder:
        pooling = {"word_embedding_dimension": model.config.hidden, "pooling_mode": model.config.pooling}
        values.setdefault("1_Pooling/config.json", pooling)
        values.setdefault("sentence_bert_config.json", {"max_seq_length": model.max_length})
        values["sentence_bert_config.json"].pop("do_lower_case", None)  # the tokenizer has any lowercasing already
    tokenizer_file = {"tokenizer.json": model.preprocessor.tokenizer_json}
    return tokenizer_file | {name: json.dumps(value, indent=2) for name, value in values.items()}


def build_tensors(model: PretrainedModel) -> dict[str, np.ndarray]:
    """Return the model's parameters under their names in a checkpoint."""
    if model.architecture is static:
        return {"embeddings": np.asarray(model.params.token_embeddings)}
    return export_params(FAMILIES[json.loads(model.files["config.json"])["model_type"]], model.params)


def export_model(model: PretrainedModel, directory: StrPath) -> None:
    """Write `model` to the new or empty `directory`, which one rename puts in place when it is complete."""
    check_export_directory(directory)
    target = Path(directory).resolve()
    files = {name: text.encode() for name, text in _build_json_files(model).items()}
    files["model.safetensors"] = save(build_tensors(model), metadata={"format": "pt"})
    with tempfile.TemporaryDirectory(prefix=".jaxnets-", dir=target.parent) as temp_directory:
        staging_directory = Path(temp_directory, "model")
        for name, data in files.items():
            path = staging_directory / name
            if not path.resolve().is_relative_to(staging_directory):
                raise InputError(f"{model.name} lists a file outside its directory: {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path, model.file_mode) as temp_path:
                temp_path.write_bytes(data)
        staging_directory.replace(target)
