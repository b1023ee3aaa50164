"""Matchers of format 1. All architectures shared one config, and kept their layers in one dictionary."""

from jaxnets.serialization.contents import Arrays, Contents, join_path
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_PATHS = {
    "words": "lexicon/words",
    "idf": "lexicon/idf",
    "vectors": "lexicon/vectors",
    "config/model": "architecture",
    "config/loss": "settings/loss",
    "config/negatives": "settings/negatives",
    "config/tuned": "config/tuned_count",
}
_CONFIG_FIELDS = {
    "dssm": ("hidden", "dropout"),
    "cdssm": ("hidden", "dropout"),
    "drmm": ("hidden", "dim"),
    "knrm": ("dim", "tuned_count"),
    "matchpyramid": ("hidden", "dropout", "dim", "tuned_count"),
    "duet": ("hidden", "dropout"),
}
_NEW_PARAM_PATHS = {
    "dssm": {"layers/hashed": "hidden", "layers/semantic": "semantic"},
    "cdssm": {"layers/letters/W": "trigram_embeddings", "layers/filters": "filters", "layers/semantic": "semantic"},
    "drmm": {"layers/histogram": "hidden", "layers/score": "output", "layers/gate": "gate"},
    "knrm": {"layers/score": "output", "changes": "vector_offsets"},
    "matchpyramid": {
        "layers/filters": "filters",
        "layers/hidden": "hidden",
        "layers/score": "output",
        "changes": "vector_offsets",
    },
    "duet": {
        "layers/places": "local_hidden",
        "layers/local": "local_output",
        "layers/letters/W": "trigram_embeddings",
        "layers/query": "query_filters",
        "layers/filters": "document_filters",
        "layers/semantic": "query_semantic",
        "layers/score": "distributed_output",
    },
}


def _move_params(contents: Contents, architecture: str, parent_path: str) -> None:
    for old_path, new_path in _NEW_PARAM_PATHS[architecture].items():
        contents.move(old_path, join_path(parent_path, new_path))


def migrate(contents: Contents) -> None:
    for old_path, new_path in _NEW_PATHS.items():
        contents.move(old_path, new_path)
    architecture = contents.info["architecture"]
    contents.info["config"] = {name: contents.info["config"][name] for name in _CONFIG_FIELDS[architecture]}
    _move_params(contents, architecture, "params")


def _migrate_params(arrays: Arrays, settings: Settings) -> Arrays:
    contents = Contents("matcher", arrays=arrays)
    _move_params(contents, settings["model"], "")
    return contents.arrays


def _migrate_settings(settings: Settings) -> Settings:
    # Duet ignored pretrained vectors, so its parameters have no weights for them.
    return settings | {"tuned_count": settings["tuned"], "pretrained_dim": 0}


CHECKPOINT_MIGRATION = CheckpointMigration(_migrate_params, _migrate_settings)
