"""The base class of everything that an `evaluate` function returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable


@runtime_checkable
class _ArrayLike(Protocol):
    """A NumPy or JAX array or scalar, recognized without importing either library."""

    def tolist(self) -> object: ...


def _convert_to_builtin(value: object) -> object:
    """Recursively convert dataclasses, mappings and arrays to `dict`, `list` and scalars."""
    if isinstance(value, Mapping):
        return {key: _convert_to_builtin(item) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: _convert_to_builtin(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(item) for item in value]
    if isinstance(value, _ArrayLike):
        return value.tolist()
    return value


@dataclass(frozen=True)
class Result(Mapping[str, Any]):
    """A frozen dataclass of metrics that is also a read-only mapping from their names.

    >>> @dataclass(frozen=True)
    ... class Accuracy(Result):
    ...     correct: int
    ...     total: int
    ...     derived_keys = ("accuracy",)
    ...
    ...     @property
    ...     def accuracy(self) -> float:
    ...         return self.correct / self.total
    >>> result = Accuracy(3, 4)
    >>> result.correct, result["accuracy"], result.to_dict()
    (3, 0.75, {'correct': 3, 'total': 4, 'accuracy': 0.75})
    """

    derived_keys: ClassVar[tuple[str, ...]] = ()
    """Names of the properties that are keys, in addition to the fields."""

    def _list_keys(self) -> list[str]:
        return [*(field.name for field in fields(self)), *self.derived_keys]

    def __iter__(self) -> Iterator[str]:
        return iter(self._list_keys())

    def __len__(self) -> int:
        return len(self._list_keys())

    def __getitem__(self, name: str) -> Any:
        if name not in self._list_keys():
            raise KeyError(f"{name!r} is not one of {', '.join(self._list_keys())}")
        return getattr(self, name)

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as JSON-serializable built-in types, under the keys that `--json` prints."""
        return {name: _convert_to_builtin(value) for name, value in self.items()}
