"""The file format: safetensors, with JSON in the array `json` and block checksums in the array `checksums`."""

import json
import os
import zlib
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from jaxnets.errors import InputError
from jaxnets.outputs import DEFAULT_MODE, StrPath, check_writable, write_atomically
from jaxnets.serialization.checksums import VerifiedArray, compute_checksums, count_blocks
from jaxnets.serialization.contents import Arrays, Contents
from jaxnets.serialization.migrations import migrate_contents

FORMAT_VERSION = 2
_LENGTH_BYTES = 8  # safetensors starts with the length of its header
_SIGNATURE = b'{"__metadata__":{"jaxnets":'
_JSON_ARRAY = "json"  # not in the header, which is limited to 100 MB, as a vocabulary is not
_CHECKSUM_ARRAY = "checksums"
_CHUNK_ELEMENTS = 1 << 20
_DTYPE_KINDS = {"F": "f", "I": "i", "U": "u"}


def is_stored(path: StrPath) -> bool:
    """Return whether the file starts as a jaxnets model or checkpoint does."""
    if not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(_LENGTH_BYTES + len(_SIGNATURE))[_LENGTH_BYTES:] == _SIGNATURE
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def check_model_output(path: StrPath, input_paths: Iterable[StrPath] = ()) -> None:
    """Refuse a path where saving a model would fail, or would replace an input or anything but a model."""
    check_writable(path, input_paths)
    if Path(path).exists() and Path(path).stat().st_size and not is_stored(path):
        raise InputError(f"{path} exists and is not a jaxnets model; choose another output or remove it")


def check_result_output(path: StrPath, input_paths: Iterable[StrPath] = ()) -> None:
    """Refuse a path where writing anything but a model would fail, or would replace an input or a model."""
    check_writable(path, input_paths)
    if is_stored(path):
        raise InputError(f"{path} is a jaxnets model, which holds more than this output does; choose another")


def _compute_header_checksum(kind: str, arrays: Arrays) -> int:
    """Return a checksum of the kind, of each array's name, type and shape, and of the block checksums."""
    layout = [[name, array.dtype.name, array.shape] for name, array in sorted(arrays.items())]
    return zlib.crc32(arrays[_CHECKSUM_ARRAY].tobytes(), zlib.crc32(json.dumps([kind, layout]).encode()))


def _is_finite(array: np.ndarray) -> bool:
    """Check in chunks, since a mask of a whole table would add a quarter to its memory."""
    chunks = np.array_split(array.reshape(-1), array.size // _CHUNK_ELEMENTS + 1)
    return all(np.isfinite(chunk).all() for chunk in chunks)


def write_file(path: StrPath, contents: Contents, mode: int = DEFAULT_MODE) -> None:
    """Store `contents` at `path` atomically, with permissions no wider than `mode`."""
    check_model_output(path)
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}  # safetensors assumes it
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not _is_finite(array):
            raise InputError(f"{path} was not written: {name} holds numbers that are not finite")
    text = json.dumps(contents.info, allow_nan=False, default=np.generic.item)
    arrays[_JSON_ARRAY] = np.frombuffer(text.encode(), np.uint8)
    arrays[_CHECKSUM_ARRAY] = np.concatenate([compute_checksums(arrays[name]) for name in sorted(arrays)])
    header = {
        "format": FORMAT_VERSION,
        "kind": contents.kind,
        "checksum": _compute_header_checksum(contents.kind, arrays),
    }
    with write_atomically(path, mode) as temp_path:
        try:
            save_file(arrays, temp_path, metadata={"jaxnets": json.dumps(header)})
        except SafetensorError as error:
            raise InputError(f"can't write {path}: {error}") from error


def _parse_dtype(name: str) -> np.dtype:
    """Convert a safetensors type name such as F32."""
    if name == "BOOL":
        return np.dtype(bool)
    return np.dtype(f"<{_DTYPE_KINDS[name[0]]}{int(name[1:]) // 8}")


def _view_arrays(data: np.ndarray) -> tuple[dict, Arrays]:
    """Return the header and the arrays in the bytes of a file, without copying."""
    data_start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES].tobytes(), "little")
    entries = json.loads(data[_LENGTH_BYTES:data_start].tobytes())
    header = json.loads(entries.pop("__metadata__")["jaxnets"])
    arrays = {}
    for name, entry in entries.items():
        start, end = entry["data_offsets"]
        array = data[data_start + start : data_start + end]
        arrays[name] = array.view(_parse_dtype(entry["dtype"])).reshape(entry["shape"])
    return header, arrays


def _attach_checksums(path: StrPath, header: dict, arrays: Arrays) -> dict[str, VerifiedArray]:
    if header["checksum"] != _compute_header_checksum(header["kind"], arrays):
        raise ValueError("its header fails its checksum")
    checksums = arrays.pop(_CHECKSUM_ARRAY)
    verified = {}
    for name, array in sorted(arrays.items()):
        own_checksums, checksums = np.split(checksums, [count_blocks(array)])
        verified[name] = VerifiedArray(array, own_checksums, f"{path} is damaged: its array {name!r}")
    return verified


@contextmanager
def _report_damage(path: StrPath) -> Generator[None]:
    if not is_stored(path):
        raise InputError(f"{path}: {'not a jaxnets model' if Path(path).exists() else 'no such file'}")
    try:
        yield
    except InputError:
        raise
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error


def _open_file(path: StrPath, mapped: bool) -> Contents:
    """Return the file's contents as stored, with its JSON still among the arrays."""
    with safe_open(path, framework="numpy"):  # validates the header against the file's size
        data = np.asarray(np.memmap(path, mode="r")) if mapped else np.fromfile(path, np.uint8)
    header, arrays = _view_arrays(data)
    if header["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {header['format']}, from a newer jaxnets; upgrade to open it")
    if header["format"] < 1:
        raise ValueError(f"it has format {header['format']}")
    if header["format"] > 1:
        arrays = _attach_checksums(path, header, arrays)
    return Contents(header["kind"], {}, arrays, header["format"])  # ty: ignore[invalid-argument-type]


def read_kind(path: StrPath) -> str:
    """Return the kind of model that a stored file holds."""
    with _report_damage(path):
        return _open_file(path, mapped=True).kind


@contextmanager
def read_file(path: StrPath, *kinds: str, mapped: bool = False) -> Generator[Contents]:
    """Yield a stored file's contents, migrated to the current format.

    A missing or malformed part that the block meets is reported as damage.

    Args:
        path: The file.
        *kinds: The kinds that are accepted.
        mapped: Whether arrays are read from disk and verified as they are used, rather than at once.
    """
    with _report_damage(path):
        contents = _open_file(path, mapped and os.name == "posix")  # Windows can't replace a mapped file
        contents.info = json.loads(np.asarray(contents.arrays.pop(_JSON_ARRAY)).tobytes())
        if not mapped:
            contents.arrays = {name: np.asarray(array) for name, array in contents.arrays.items()}
        if contents.format_version < FORMAT_VERSION:
            migrate_contents(contents)
        if contents.kind not in kinds:
            raise InputError(f"{path} holds a jaxnets file of the kind {contents.kind!r}, not {kinds[0]!r}")
        yield contents
