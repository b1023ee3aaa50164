"""The saved state of an unfinished run, stored beside the model that the run will write."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
lazy import jax

from jaxnets.errors import InputError
from jaxnets.outputs import StrPath
from jaxnets.serialization import FORMAT_VERSION, Arrays, Contents, check_model_output, read_file, write_file
from jaxnets.serialization.migrations.checkpoint import CheckpointMigration

_KIND = "checkpoint"
_STEP_TOLERANCE = 1e-6  # for the rounding error of a position that is stored in epochs

type History = dict[str, list[float]]
type Settings = Mapping[str, Any]


def compute_digest(value: object) -> str:
    """Return the SHA-256 of bytes, of an array's bytes, of a JSON value, or of a pytree of arrays."""
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()
    if hasattr(value, "__array__") or isinstance(value, memoryview):
        return hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
    try:
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()
    except TypeError:
        return _compute_tree_digest(value)


def _compute_tree_digest(tree: object) -> str:
    digest = hashlib.sha256()
    for array in map(np.asarray, jax.tree.leaves(tree)):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _convert_to_json(value: object) -> object:
    """Convert a value that JSON can't hold. A function or another object is identified by its name."""
    if isinstance(value, np.generic):
        return value.item()
    return getattr(value, "__qualname__", type(value).__qualname__)


def normalize_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` as they are after a round trip through JSON."""
    return json.loads(json.dumps(dict(settings), default=_convert_to_json))


@dataclass(frozen=True)
class RunFingerprint:
    """What must be unchanged for a run to resume.

    Attributes:
        settings: The options and the config's fields.
        digests: A digest of each input, under the name that an error message gives it.
        released_digests: Those that can be compared with a checkpoint of format 1, under the names that it uses.
    """

    settings: Settings = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)
    released_digests: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Snapshot:
    """The state of a run after `step` of its steps."""

    step: int
    history: History
    arrays: Arrays


class Checkpoint:
    """The file `OUTPUT.checkpoint`.

    Attributes:
        path: The file.
        is_resuming: Whether it holds a run to continue.
        is_migrated: Whether that run was saved in an earlier format.
        saved_settings: That run's settings, or none.
    """

    def __init__(
        self, output: StrPath, input_paths: Iterable[StrPath], *, resume: bool, migration: CheckpointMigration
    ) -> None:
        self.path = Path(f"{os.fspath(output)}.checkpoint")
        self.is_resuming = self.path.exists()
        self.is_migrated = False
        self.saved_settings: dict[str, Any] = {}
        self._migration = migration
        check_model_output(self.path, input_paths)
        if self.is_resuming and not resume:
            raise InputError(f"{self.path} holds an unfinished run; pass `resume=True` to continue it, or delete it")
        if self.is_resuming:
            with read_file(self.path, _KIND, mapped=True) as contents:
                self.is_migrated = contents.format_version < FORMAT_VERSION
                self.saved_settings = contents.info["settings"]
            if self.is_migrated:
                try:
                    self.saved_settings = migration.migrate_settings(self.saved_settings)
                except KeyError as error:
                    raise self.make_error(f"it lacks the setting {error}, so another task wrote it") from error

    def make_error(self, cause: str) -> InputError:
        """Return the error that refuses to resume."""
        return InputError(f"can't resume from {self.path}: {cause}. Undo the change, or delete that file to restart")

    def check_settings(self, settings: Settings) -> None:
        """Refuse `settings` if one of them has another value in the checkpoint."""
        saved_settings = normalize_settings(self.saved_settings)
        changes = [
            f"`{name}` was {saved_settings[name]}, not {value}"
            for name, value in normalize_settings(settings).items()
            if saved_settings.get(name, value) != value
        ]
        if changes:
            raise self.make_error("; ".join(changes))

    def _check_digests(self, saved_digests: Mapping[str, str], fingerprint: RunFingerprint) -> None:
        digests = fingerprint.released_digests if self.is_migrated else fingerprint.digests
        names = digests if self.is_migrated else {**digests, **saved_digests}
        for name in names:
            if saved_digests.get(name) != digests.get(name):
                raise self.make_error(f"{name} has changed")

    def save(self, snapshot: Snapshot, fingerprint: RunFingerprint, step_count: int, mode: int) -> None:
        """Replace the file atomically, with permissions no wider than `mode`."""
        info = {
            "settings": normalize_settings(fingerprint.settings),
            "digests": dict(fingerprint.digests),
            "step": snapshot.step,
            "step_count": step_count,
            "history": snapshot.history,
        }
        write_file(self.path, Contents(_KIND, info, snapshot.arrays), mode)

    def load(self, fingerprint: RunFingerprint, step_count: int) -> Snapshot:
        """Return the saved state, positioned at the same fraction of a run of `step_count` steps.

        Raises:
            InputError: If the checkpoint belongs to a run with another `fingerprint`.
        """
        with read_file(self.path, _KIND) as contents:
            info = contents.info
            self._check_digests(info["digests"], fingerprint)
            self.check_settings(fingerprint.settings)
            if self.is_migrated:
                self._migration.migrate_arrays(contents)
            step = math.floor(info["step"] * step_count / info["step_count"] + _STEP_TOLERANCE)
            return Snapshot(step, info["history"], contents.arrays)
