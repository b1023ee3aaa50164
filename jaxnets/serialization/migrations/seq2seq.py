"""Encoder-decoders of format 1. They have no copy mechanism."""

from jaxnets.serialization.contents import Contents
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_CONFIG_FIELDS = {"sources": "source_vocabulary_size", "targets": "target_vocabulary_size"}
_NEW_UNITS_FIELDS = {"names": "tokens", "rules": "tokenizer"}


def migrate_units(contents: Contents, path: str) -> None:
    """Rename the fields of the vocabulary at `path`."""
    for old_name, new_name in _NEW_UNITS_FIELDS.items():
        contents.move(f"{path}/{old_name}", f"{path}/{new_name}")


def migrate_network(contents: Contents) -> None:
    """Migrate the config, and the arrays, all of which are parameters."""
    for old_name, new_name in _NEW_CONFIG_FIELDS.items():
        contents.move(f"config/{old_name}", f"config/{new_name}")
    contents.arrays = {f"params/{name}": array for name, array in contents.arrays.items()}


def migrate(contents: Contents) -> None:
    migrate_network(contents)
    migrate_units(contents, "source_units")
    migrate_units(contents, "target_units")
    contents.move("growth", "length_limit")
    contents.set_value("columns", dict(zip(("source", "target"), contents.info["columns"], strict=True)))


def _migrate_settings(settings: Settings) -> Settings:
    return {_NEW_CONFIG_FIELDS.get(name, name): value for name, value in settings.items()} | {"copy": False}


CHECKPOINT_MIGRATION = CheckpointMigration(migrate_settings=_migrate_settings)
