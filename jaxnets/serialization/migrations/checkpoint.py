"""Checkpoints of format 1.

Their step numbers and data digests depend on how their release built batches. They therefore resume at the same
fraction of the run, and only the digests that a task can still compute are compared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxnets.serialization.contents import Arrays, Contents, join_path

type Settings = dict[str, Any]


def _keep_params(arrays: Arrays, settings: Settings) -> Arrays:
    return arrays


def _keep_settings(settings: Settings) -> Settings:
    return settings


@dataclass(frozen=True)
class CheckpointMigration:
    """The part of the migration that depends on the task, which a checkpoint does not name.

    Attributes:
        migrate_params: Maps parameters, named by their format 1 paths, to the current paths. It also gets the
            format 1 settings. Arrays that the network no longer has are ignored.
        migrate_settings: Renames the keys of the format 1 settings, which include the config's fields.
    """

    migrate_params: Callable[[Arrays, Settings], Arrays] = _keep_params
    migrate_settings: Callable[[Settings], Settings] = _keep_settings

    def migrate_arrays(self, contents: Contents) -> None:
        """Migrate the current and the best parameters in place."""
        for path in ("params", "best"):
            if arrays := contents.select_arrays(path):
                contents.move(path, None)
                migrated = self.migrate_params(arrays, dict(contents.info["settings"]))
                contents.arrays |= {join_path(path, name): array for name, array in migrated.items()}


def migrate(contents: Contents) -> None:
    """Express the position in epochs, and drop the state that depends on the batch layout."""
    epochs = contents.info["history"].get("epoch") or [0]
    contents.info["step"] = epochs[-1]
    contents.info["step_count"] = contents.info["settings"]["epochs"]
    for path in ("optimizer", "carry", "steps", "best_loss"):
        contents.move(path, None)
