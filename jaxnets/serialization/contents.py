"""What a stored file holds: JSON values and arrays, both addressed by paths such as `scaler/mean`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

SEPARATOR = "/"

type Arrays = dict[str, np.ndarray]


@dataclass
class Contents:
    """The contents of a stored file. Migrations edit them in place."""

    kind: str
    info: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold."""
    arrays: Arrays = field(default_factory=dict)
    """When a file is read with `mapped=True`, these are `VerifiedArray`s."""
    format_version: int = 0
    """Of the file that was read, before migration."""

    def select_arrays(self, path: str) -> Arrays:
        """Return the arrays below `path`, named relative to it. The array at `path` itself has the empty name."""
        return {
            name.removeprefix(path).removeprefix(SEPARATOR): array
            for name, array in self.arrays.items()
            if name == path or name.startswith(path + SEPARATOR)
        }

    def move(self, old_path: str, new_path: str | None) -> None:
        """Move whatever JSON value and arrays lie at or below `old_path` to `new_path`, or drop them for `None`."""
        selected = self.select_arrays(old_path)
        for name in selected:
            del self.arrays[join_path(old_path, name)]
        if new_path is not None:
            self.arrays |= {join_path(new_path, name): array for name, array in selected.items()}

        *parent_keys, key = old_path.split(SEPARATOR)
        parent = self.info
        for parent_key in parent_keys:
            parent = parent.get(parent_key) or {}
        if key not in parent:
            return
        value = parent.pop(key)
        if new_path is not None:
            self.set_value(new_path, value)

    def set_value(self, path: str, value: object) -> None:
        """Set the JSON value at `path`, creating its parents."""
        *parent_keys, key = path.split(SEPARATOR)
        parent = self.info
        for parent_key in parent_keys:
            parent = parent.setdefault(parent_key, {})
        parent[key] = value


def join_path(*parts: object) -> str:
    return SEPARATOR.join(filter(None, map(str, parts)))


def expect_array(arrays: Arrays, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return `arrays[name]`. Within `read_file`, another shape or type is reported as damage."""
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype}{list(array.shape)}, not {np.dtype(dtype)}{list(shape)}")
    return array
