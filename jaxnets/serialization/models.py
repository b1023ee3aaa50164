"""The one `save` and `load` for every model.

A model is a dataclass, and the names of its fields are the keys of its file. Records (dataclasses and named tuples)
nest, arrays become tensors named by their path, and the rest becomes JSON. Loading follows the fields' annotations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from typing import Any, ClassVar, TypeAliasType, Union, get_args, get_origin

import numpy as np

from jaxnets.outputs import DEFAULT_MODE, StrPath, compute_output_mode
from jaxnets.serialization.contents import SEPARATOR, Arrays, Contents, join_path
from jaxnets.serialization.files import read_file, write_file

_JSON_SCALARS = (str, int, float, type(None), np.generic)
_FILE_MODE_FIELD = "file_mode"


class StoredModel:
    """A mixin that gives a dataclass `save`.

    A subclass declares the field `file_mode: int = DEFAULT_MODE`: the widest permissions that its file may get. That
    is not stored. Training derives it from the inputs' permissions, and loading from the file's.
    """

    KIND: ClassVar[str]
    """The kind in the file's header."""

    def save(self, path: StrPath) -> None:
        """Store the model in one file, atomically. Nothing but a jaxnets model is replaced."""
        save(self, path)

    def get_stored_fields(self) -> dict[str, Any]:
        """Return the values to store, by field name. Override it for a field that needs converting."""
        return {name: getattr(self, name) for name in _get_annotations(type(self)) if name != _FILE_MODE_FIELD}

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        """Return the constructor's arguments, given the decoded `values`. The inverse of `get_stored_fields`."""
        return values


def _is_record_class(candidate: object) -> bool:
    return isinstance(candidate, type) and (is_dataclass(candidate) or hasattr(candidate, "_fields"))


def _get_annotations(record_class: type) -> dict[str, Any]:
    if is_dataclass(record_class):
        return {member.name: member.type for member in fields(record_class) if member.init}
    return record_class.__annotations__


def _list_required_fields(record_class: type) -> set[str]:
    if is_dataclass(record_class):
        return {member.name for member in fields(record_class) if member.default is member.default_factory is MISSING}
    return set(record_class._fields) - set(record_class._field_defaults)  # ty: ignore[missing-attribute]


def _encode_value(value: Any, path: str, arrays: Arrays) -> Any:
    """Return `value` as JSON. Each array in it goes to `arrays`, and leaves a null behind."""
    if isinstance(value, _JSON_SCALARS):
        return value
    if hasattr(value, "__array__"):
        if value.dtype == object:
            return value.tolist()
        arrays[path] = value
        return None
    if _is_record_class(type(value)):
        value = {name: getattr(value, name) for name in _get_annotations(type(value))}
    if isinstance(value, Mapping):
        return {key: _encode_value(item, join_path(path, key), arrays) for key, item in value.items()}
    if all(issubclass(item_type, _JSON_SCALARS) for item_type in set(map(type, value))):
        return list(value)
    return [_encode_value(item, join_path(path, index), arrays) for index, item in enumerate(value)]


def _list_members(annotation: Any) -> list[Any]:
    """Return the alternatives of a union, through any type aliases."""
    if isinstance(annotation, TypeAliasType):
        return _list_members(annotation.__value__)
    if get_origin(annotation) is Union:
        return [member for argument in get_args(annotation) for member in _list_members(argument)]
    return [annotation]


class _Decoder:
    """Rebuilds values from a file's JSON and arrays."""

    def __init__(self, contents: Contents) -> None:
        self._arrays = contents.arrays
        self._children: dict[str, set[str]] = {}
        for name in contents.arrays:
            keys = name.split(SEPARATOR)
            for depth, key in enumerate(keys):
                self._children.setdefault(join_path(*keys[:depth]), set()).add(key)

    def _list_keys(self, value: Any, path: str) -> set[str]:
        return set(value if isinstance(value, dict) else ()) | self._children.get(path, set())

    def decode_fields(self, record_class: type, value: dict[str, Any] | None, path: str) -> dict[str, Any]:
        keys = self._list_keys(value, path)
        return {
            name: self.decode(annotation, (value or {}).get(name), join_path(path, name))
            for name, annotation in _get_annotations(record_class).items()
            if name in keys
        }

    def decode(self, annotation: Any, value: Any, path: str) -> Any:
        if path in self._arrays:
            return self._arrays[path]
        members = _list_members(annotation)
        keys = self._list_keys(value, path)
        for member in filter(_is_record_class, members):
            is_present = bool(keys) or value == {}
            if is_present and _list_required_fields(member) <= keys <= _get_annotations(member).keys():
                return member(**self.decode_fields(member, value, path))
        if value is None and not keys:
            return None
        if all(_is_record_class(member) or member is type(None) for member in members):
            raise ValueError(f"{path} has the unexpected fields {sorted(keys)}")
        for member in members:
            if isinstance(member, type) and issubclass(member, Enum):
                return member(value)
            if member is np.ndarray and isinstance(value, list):
                return np.array(value, object)
            if get_origin(member) in (dict, Mapping):
                return self._decode_mapping(get_args(member)[1], value or {}, path)
            if get_origin(member) in (list, tuple, Sequence) and isinstance(value, list):
                items = self._decode_items(get_args(member)[0], value, path)
                return tuple(items) if get_origin(member) is tuple else items
        return value

    def _decode_mapping(self, item_type: Any, value: dict[str, Any], path: str) -> dict[str, Any]:
        keys = [*value, *sorted(self._children.get(path, set()) - value.keys())]
        return {key: self.decode(item_type, value.get(key), join_path(path, key)) for key in keys}

    def _decode_items(self, item_type: Any, value: list[Any], path: str) -> list[Any]:
        if path not in self._children and not set(map(type, value)) & {dict, list}:
            return value
        return [self.decode(item_type, item, join_path(path, index)) for index, item in enumerate(value)]


def save(model: StoredModel, path: StrPath) -> None:
    """Store any model in one file, atomically."""
    contents = Contents(model.KIND)
    contents.info = _encode_value(model.get_stored_fields(), "", contents.arrays)
    write_file(path, contents, getattr(model, _FILE_MODE_FIELD, DEFAULT_MODE))


def load[Model: StoredModel](path: StrPath, *model_classes: type[Model], mapped: bool = False, **values: Any) -> Model:
    """Open a stored model of any format version.

    Args:
        path: The file.
        *model_classes: The classes that are accepted. The file's kind selects one.
        mapped: Whether arrays are `VerifiedArray`s, which are read from disk as they are used.
        **values: Fields that the file can't hold, such as a user's architecture.

    Returns:
        The model. A field that the file lacks gets its default.
    """
    class_by_kind = {model_class.KIND: model_class for model_class in model_classes}
    with read_file(path, *class_by_kind, mapped=mapped) as contents:
        model_class = class_by_kind[contents.kind]
        values = _Decoder(contents).decode_fields(model_class, contents.info, "") | values
        if _FILE_MODE_FIELD in _get_annotations(model_class):
            values[_FILE_MODE_FIELD] = compute_output_mode([path])
        return model_class(**model_class.restore_fields(values, contents))
