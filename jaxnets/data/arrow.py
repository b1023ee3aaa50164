"""Typed wrappers of the Arrow kernels that the readers share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.compute import FunctionOptions, SplitPatternOptions, call_function


class Factorized(NamedTuple):
    """A column in which row `i` holds `values[codes[i]]`. The values are distinct, in order of first use."""

    values: pa.Array
    codes: np.ndarray


def call_kernel(name: str, *arguments: object, options: FunctionOptions | None = None) -> pa.Array:
    """Run an Arrow kernel by name. Arrow generates its wrappers at import, so type checkers can't see them."""
    return call_function(name, list(arguments), options)


def to_numpy(array: pa.Array) -> np.ndarray:
    """Convert an Arrow array, without a copy where its layout allows. The result may be read-only."""
    return array.to_numpy(zero_copy_only=False)


def factorize(chunks: Iterable[pa.Array]) -> Factorized:
    """Encode the concatenation of `chunks` as int32 codes. A null is a value like any other."""
    arrays = [chunk.cast(pa.large_string()) if chunk.type == pa.string() else chunk for chunk in chunks]
    column = pa.chunked_array(arrays or [pa.array([], pa.large_string())])
    if not len(column):
        return Factorized(column.combine_chunks(), np.empty(0, np.int32))
    encoded = column.dictionary_encode(null_encoding="encode").chunks
    return Factorized(encoded[-1].dictionary, np.concatenate([to_numpy(chunk.indices) for chunk in encoded]))


def split_strings(strings: pa.Array, delimiter: str, max_splits: int | None = None) -> pa.ListArray:
    """Split each string. A space as `delimiter` stands for any run of white space."""
    if delimiter == " ":
        return call_kernel("ascii_split_whitespace", strings)
    return call_kernel("split_pattern", strings, options=SplitPatternOptions(delimiter, max_splits=max_splits))


def split_lines(text: str) -> pa.StringArray:
    r"""Return `text.split("\n")` as an Arrow array."""
    return split_strings(pa.array([text]), "\n").values
