"""Click models of format 1. They have no correction of the position bias."""

from jaxnets.serialization.contents import Arrays, Contents
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_PARAM_PATHS = {
    "attraction": "attraction",
    "ranks": "examination/rank_logits",
    "after": "examination/last_click_logits",
    "going_on": "examination/continuation_logits",
    "satisfaction": "examination/satisfaction",
    "traits": "examination/embeddings",
    "places": "examination/embeddings/ranks",
    "cell": "examination/recurrent",
    "out": "examination/output",
}
_NEW_CONFIG_NAMES = {"queries": "query_count", "pairs": "pair_count", "ranks": "rank_count"}


def migrate(contents: Contents) -> None:
    # Format 1 uses one name for both a list in the JSON and an array.
    for old_name, new_prefix in {"queries": "pairs/query", "documents": "pairs/document"}.items():
        contents.set_value(f"{new_prefix}_names", contents.info.pop(old_name))
        contents.move(old_name, f"{new_prefix}_indices")
    for old_path, new_path in _NEW_PARAM_PATHS.items():
        contents.move(old_path, f"params/{new_path}")
    contents.move("config/model", "architecture")
    contents.info["config"] = _migrate_settings(contents.info["config"])


def _migrate_params(arrays: Arrays, settings: Settings) -> Arrays:
    contents = Contents("checkpoint", arrays=dict(arrays))
    for old_path, new_path in _NEW_PARAM_PATHS.items():
        contents.move(old_path, new_path)
    return contents.arrays


def _migrate_settings(settings: Settings) -> Settings:
    return {_NEW_CONFIG_NAMES.get(name, name): value for name, value in settings.items()}


CHECKPOINT_MIGRATION = CheckpointMigration(_migrate_params, _migrate_settings)
