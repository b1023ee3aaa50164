"""Rankers of format 1."""

from jaxnets.serialization.contents import Contents
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration, Settings

_NEW_PATHS = {
    "config/features": "config/feature_count",
    "config/loss": "settings/loss",
    "median": "scaler/median",
    "spread": "scaler/spread",
    "mean": "scaler/mean",
    "scale": "scaler/scale",
}


def migrate(contents: Contents) -> None:
    hidden_layer_count = len(contents.info["config"]["hidden"])
    for old_path, new_path in _NEW_PATHS.items():
        contents.move(old_path, new_path)
    for layer in range(hidden_layer_count + 1):
        contents.move(str(layer), f"params/{layer}")
    contents.info["architecture"] = "mlp" if hidden_layer_count else "linear"
    if not hidden_layer_count:
        contents.move("config/hidden", None)
        contents.move("config/dropout", None)


def _migrate_settings(settings: Settings) -> Settings:
    renamed = {"feature_count" if name == "features" else name: value for name, value in settings.items()}
    return renamed | {"model": "mlp" if settings["hidden"] else "linear"}


CHECKPOINT_MIGRATION = CheckpointMigration(migrate_settings=_migrate_settings)
