"""Classifiers of format 1. They share one config and one parameter record, and are not calibrated."""

import numpy as np

from jaxnets.serialization.contents import Arrays, Contents
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_PATHS = {
    "labels": "task/labels",
    "symbols/names": "encoder/vocabulary/tokens",
    "symbols/rules": "encoder/vocabulary/tokenizer",
    "symbols": None,
    "pairs": "encoder/ngrams/bigram_codes",
    "mean": "encoder/scaler/mean",
    "inverse_deviation": "encoder/scaler/inverse_deviation",
    "relevance": "tables/ngram_weights",
}
_PARAM_PATHS = ("vectors", "recurrent", "filters", "head")
_NEW_PARAM_PATHS_BY_MODEL = {
    "ngrams": {"head/0/W": "coefficients", "head/0/b": "bias"},
    "cnn": {"head/0/W": "head/W", "head/0/b": "head/b"},
    "rnn": {"head/0/W": "head/W", "head/0/b": "head/b"},
    "mlp": {},
}
_KEPT_CONFIG_FIELDS_BY_MODEL = {
    "ngrams": ("dropout",),
    "cnn": ("hidden", "widths", "dim", "dropout"),
    "rnn": ("hidden", "cell", "dim", "dropout"),
    "mlp": ("hidden", "dim", "activation", "dropout"),
}


def _migrate_params(arrays: Arrays, settings: Settings) -> Arrays:
    new_paths = _NEW_PARAM_PATHS_BY_MODEL[settings["model"]]
    return {new_paths.get(path, path): array for path, array in arrays.items()}


def _migrate_config(config: Settings) -> Settings:
    input_size_name = "vocabulary_size" if config["text"] else "number_count"
    if config["model"] == "ngrams":
        input_size_name = "ngram_count"
    kept_fields = {name: config[name] for name in _KEPT_CONFIG_FIELDS_BY_MODEL[config["model"]]}
    return kept_fields | {"output_size": config["classes"], input_size_name: config["inputs"]}


def migrate(contents: Contents) -> None:
    info = contents.info
    old_config = info["config"]
    info["architecture"] = old_config["model"]
    info["config"] = _migrate_config(old_config)

    kind = "text" if old_config["text"] else "number"
    default_fields = ["text"] if old_config["text"] else []
    fields = info["layout"]["fields"] or default_fields
    info["layout"] = {"label": info["layout"]["label"], "kinds": dict.fromkeys(fields, kind)}

    if old_config["model"] == "ngrams":
        contents.set_value("encoder/ngrams/word_count", len(info["symbols"]["names"]))
    for old_path, new_path in _NEW_PATHS.items():
        contents.move(old_path, new_path)
    contents.arrays["task/calibration/prior_logits"] = np.zeros(old_config["classes"], np.float32)

    if info["settings"].get("freeze"):
        info["config"]["freeze"] = True
        contents.move("vectors", "tables/vectors")
    contents.arrays = _migrate_params(contents.arrays, old_config)
    for path in (*_PARAM_PATHS, "coefficients", "bias"):
        contents.move(path, f"params/{path}")


def _migrate_settings(settings: Settings) -> Settings:
    return settings | _migrate_config(settings) | {"task": "classes", "calibrated": False}


CHECKPOINT_MIGRATION = CheckpointMigration(migrate_params=_migrate_params, migrate_settings=_migrate_settings)
