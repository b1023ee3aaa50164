"""Reading a Hugging Face checkpoint with its pooling, normalization, prompts and length limit. It imports no JAX."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jaxnets.data import hub
from jaxnets.encoders.families import FAMILIES, Family, select_tensors
from jaxnets.encoders.options import POOLING_MODES
from jaxnets.encoders.tokenization import Preprocessor
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath

type Json = Mapping[str, Any]

_JSON_FILES = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "1_Pooling/config.json",
)
_DEFAULT_FIELDS = {"position_offset": 0, "activation": "gelu", "epsilon": 1e-12}
_FINGERPRINT_FIELDS = ("heads", "position_offset", "activation", "epsilon", "pooling", "normalize", "output")
_FINGERPRINT_LENGTH = 16
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize", "StaticEmbedding")
_LEGACY_POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_DOCUMENT_PROMPT_NAMES = ("document", "passage", "corpus")
# E5 was trained with these prefixes, but only its model card says so.
_E5_NAME = re.compile(r"\be5-(small|base|large)(-v2|-unsupervised)?$")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A pretrained model as plain values.

    Attributes:
        name: The name on the Hugging Face Hub, or the absolute path.
        revision: The commit on the Hub, or None for a local directory.
        files: The text of the JSON files other than the tokenizer, by relative path.
        preprocessor: The tokenizer, the prompts and the length limit.
        family: The kind of transformer, or None for static embeddings.
        has_head: Whether the model is a cross-encoder.
        config_fields: The fields of the network's `Config`.
        tensors: The result of `select_tensors`, or only "embeddings" for static embeddings.
    """

    name: str
    revision: str | None
    files: dict[str, str]
    preprocessor: Preprocessor
    family: Family | None
    has_head: bool
    config_fields: dict[str, Any]
    tensors: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Directory:
    """A model directory, with the text of its JSON files."""

    path: Path
    name: str
    revision: str | None
    files: dict[str, str]

    def parse(self, file_name: str) -> Any:
        """Return the value of a JSON file, or an empty dictionary if there is no such file."""
        try:
            return json.loads(self.files.get(file_name, "{}"))
        except ValueError as error:
            raise InputError(f"{self.path / file_name} is not valid JSON: {error}") from error

    def make_unsupported_error(self, feature: str, alternatives: str = "") -> InputError:
        hint = f"; the supported ones are {alternatives}" if alternatives else ""
        return InputError(f"{self.name} has {feature}, which is not supported{hint}")


def _read_directory(directory: Path, name: str, revision: str | None) -> _Directory:
    paths = {file_name: directory / file_name for file_name in _JSON_FILES}
    paths["tokenizer.json"] = hub.find_static_module(directory) / "tokenizer.json"
    files = {
        file_name: path.read_text("utf-8-sig", errors="replace") for file_name, path in paths.items() if path.is_file()
    }
    if "config.json" not in files and "modules.json" not in files:
        raise InputError(f"{name} is not a Hugging Face model: it has no config.json")
    return _Directory(directory, name, revision, files)


def _list_modules(directory: _Directory) -> list[str]:
    """Return the class names in sentence-transformers' pipeline."""
    modules = [module["type"].rpartition(".")[-1] for module in directory.parse("modules.json")]
    for module in modules:
        if module not in _SUPPORTED_MODULES:
            raise directory.make_unsupported_error(f"the module {module!r}", ", ".join(_SUPPORTED_MODULES))
    return modules


def _read_prompts(directory: _Directory) -> dict[str, str]:
    settings = directory.parse("config_sentence_transformers.json")
    declared = {name: text for name, text in (settings.get("prompts") or {}).items() if text}
    if not declared and _E5_NAME.search(directory.name):
        return dict(_E5_PROMPTS)
    prompts = {
        "query": declared.get("query"),
        "document": next((declared[name] for name in _DOCUMENT_PROMPT_NAMES if name in declared), None),
        "default": declared.get(settings.get("default_prompt_name")),
    }
    return {name: text for name, text in prompts.items() if text is not None}


def _read_pooling_mode(directory: _Directory, modules: list[str]) -> str:
    if "Pooling" not in modules:
        return "mean"
    if "1_Pooling/config.json" not in directory.files:
        raise InputError(f"{directory.name} has no 1_Pooling/config.json, which its modules.json requires")
    settings = directory.parse("1_Pooling/config.json")
    if not settings.get("include_prompt", True):
        raise directory.make_unsupported_error("pooling that excludes the prompt")
    legacy_modes = [key.removeprefix("pooling_mode_") for key in settings if "_mode_" in key and settings[key]]
    modes = settings.get("pooling_mode") or [_LEGACY_POOLING_MODES.get(mode, mode) for mode in legacy_modes]
    mode = modes if isinstance(modes, str) else "+".join(modes)
    if mode not in POOLING_MODES:
        raise directory.make_unsupported_error(f"the pooling mode {mode!r}", ", ".join(POOLING_MODES))
    return mode


def _read_score_activation(directory: _Directory, config: Json) -> str:
    """Return the activation of a cross-encoder's logit, from wherever its release of sentence-transformers put it."""
    class_path = (
        directory.parse("config_sentence_transformers.json").get("activation_fn")
        or config.get("sentence_transformers", {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or "Sigmoid"
    )
    return class_path.rpartition(".")[-1].lower()


def _read_transformer_fields(directory: _Directory, config: Json, family: Family) -> dict[str, Any]:
    """Return the fields of `transformer.Config`."""
    position_type = config.get("position_embedding_type") or "absolute"
    if position_type != "absolute":
        raise directory.make_unsupported_error(f"position embeddings of the type {position_type!r}")
    if config.get("is_decoder"):
        raise directory.make_unsupported_error("causal attention")
    fields = _DEFAULT_FIELDS | {field: config[key] for field, key in family.config_keys.items() if key in config}
    if "token_types" not in family.config_keys:
        fields["token_types"] = 0
    if family.positions_follow_padding:
        fields["position_offset"] = config["pad_token_id"] + 1
    if fields["activation"] not in ("gelu", "relu"):
        raise directory.make_unsupported_error(f"the activation {fields['activation']!r}", "gelu, relu")
    return fields


def _read_max_length(directory: _Directory, position_count: int) -> int:
    declared_length = directory.parse("sentence_bert_config.json").get("max_seq_length")
    tokenizer_length = directory.parse("tokenizer_config.json").get("model_max_length")
    return int(min(declared_length or tokenizer_length or position_count, position_count))


def _read_tokenizer_json(directory: _Directory) -> str:
    """Return the tokenizer's definition, with the lowercasing that sentence-transformers may add to it."""
    if "tokenizer.json" not in directory.files:
        raise InputError(f"{directory.name} has no tokenizer.json; a current transformers writes one when it saves")
    if not directory.parse("sentence_bert_config.json").get("do_lower_case"):
        return directory.files["tokenizer.json"]
    tokenizer = directory.parse("tokenizer.json")
    normalizers = [{"type": "Lowercase"}, *filter(None, [tokenizer["normalizer"]])]
    tokenizer["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    return json.dumps(tokenizer)


def _read_output_fields(directory: _Directory, config: Json, family: Family, modules: list[str]) -> dict[str, Any]:
    """Return the fields that a cross-encoder's or a bi-encoder's `Config` adds to the transformer's."""
    is_classifier = any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ())
    if "Pooling" in modules or not is_classifier:
        return {"pooling": _read_pooling_mode(directory, modules), "normalize": "Normalize" in modules}
    label_count = len(config.get("id2label") or range(config.get("num_labels", 2)))
    if label_count != 1:
        raise directory.make_unsupported_error(f"a head with {label_count} labels instead of one relevance score")
    return {"head_activation": family.head_activation, "output": _read_score_activation(directory, config)}


def _parse_checkpoint(directory: _Directory) -> Checkpoint:
    config = directory.parse("config.json")
    model_type = config.get("model_type")
    is_static = model_type == "model2vec" or "StaticEmbedding" in directory.files.get("modules.json", "")
    if not is_static and model_type not in FAMILIES:
        raise directory.make_unsupported_error(f"the architecture {model_type!r}", ", ".join([*FAMILIES, "model2vec"]))
    modules = _list_modules(directory)
    if is_static:
        family = None
        max_length = None
        table = hub.read_static_table(directory.path)
        tensors = {"embeddings": table}
        normalize = "Normalize" in modules if modules else bool(config.get("normalize"))
        fields = {"vocabulary_size": len(table), "hidden": table.shape[1], "normalize": normalize}
    else:
        family = FAMILIES[model_type]
        fields = _read_transformer_fields(directory, config, family)
        fields |= _read_output_fields(directory, config, family, modules)
        max_length = _read_max_length(directory, fields["max_positions"] - fields["position_offset"])
        tensors = select_tensors(family, hub.read_tensors(directory.path), has_head="output" in fields)
    preprocessor = Preprocessor(
        tokenizer_json=_read_tokenizer_json(directory),
        vocabulary_size=fields["vocabulary_size"],
        max_length=max_length,
        prompts=_read_prompts(directory),
        add_special_tokens=not is_static,
    )
    return Checkpoint(
        name=directory.name,
        revision=directory.revision,
        files={name: text for name, text in directory.files.items() if name != "tokenizer.json"},
        preprocessor=preprocessor,
        family=family,
        has_head="output" in fields,
        config_fields=fields,
        tensors=tensors,
    )


def _is_hub_name(source: StrPath, revision: str | None) -> bool:
    """Return whether `source` names a model on the Hub. `models/typo` does not, if there is a directory `models`."""
    if hub.is_hub_url(source):
        return True
    if not (isinstance(source, str) and hub.is_model_name(source)):
        return False
    return revision is not None or not Path(source).parent.exists()


def read_checkpoint(source: StrPath, revision: str | None = None, *, progress: bool = False) -> Checkpoint:
    """Read a model from the Hugging Face Hub or from a directory. `load` describes the arguments."""
    path = Path(source).expanduser().absolute()
    if _is_hub_name(source, revision):
        directory = _read_directory(*hub.download_model(str(source), revision=revision, progress=progress))
    elif path.is_dir():
        directory = _read_directory(path, str(path), None)
    else:
        raise InputError(
            f"{source}: no such file or directory; name a model on the Hugging Face Hub as hf://OWNER/NAME"
        )
    try:
        return _parse_checkpoint(directory)
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{directory.name} has a malformed configuration file: {error!r}") from error


def compute_fingerprint(tensors: Iterable[np.ndarray], config_fields: Json, preprocessor: Preprocessor) -> str:
    """Return a hexadecimal digest of what determines a model's outputs, whatever its name or file format."""
    checksums = sorted(zlib.crc32(np.ascontiguousarray(tensor)) for tensor in tensors)
    checksums.append(zlib.crc32(preprocessor.tokenizer_json.encode()))
    settings = [config_fields.get(name) for name in _FINGERPRINT_FIELDS]
    description = json.dumps([checksums, settings, preprocessor.max_length, preprocessor.prompts], sort_keys=True)
    return hashlib.sha256(description.encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def check_fingerprint(name: str, actual: str, expected: str) -> None:
    """Raise `InputError` unless the model `name` has the expected fingerprint."""
    if actual != expected:
        raise InputError(
            f"{name} has changed: its fingerprint is {actual}, not {expected}, "
            "so it does not match the stored embeddings; restore its weights, or encode the texts again"
        )
