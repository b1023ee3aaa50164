"""Language models of format 1. They have no query log."""

from jaxnets.serialization.contents import Contents
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_PATHS = {
    "config/symbols": "config/vocabulary_size",
    "symbols/names": "vocabulary/tokens",
    "symbols/rules": "vocabulary/tokenizer",
    "symbols": None,
    "vectors": "params/vectors",
    "recurrent": "params/recurrent",
    "projection": "params/projection",
    "output": "params/output",
    "bias": "params/bias",
}


def migrate(contents: Contents) -> None:
    for old_path, new_path in _NEW_PATHS.items():
        contents.move(old_path, new_path)


def _migrate_settings(settings: Settings) -> Settings:
    return {"vocabulary_size" if name == "symbols" else name: value for name, value in settings.items()}


CHECKPOINT_MIGRATION = CheckpointMigration(migrate_settings=_migrate_settings)
