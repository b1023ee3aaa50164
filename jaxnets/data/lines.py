"""Line-based formats with a varying number of fields (LETOR, Yandex), split by Arrow one block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.compute import MatchSubstringOptions

from jaxnets.data.arrow import call_kernel, split_lines, split_strings, to_numpy
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.resources import map_in_threads

_COMMENT_OR_BLANK = MatchSubstringOptions("^(#|[,;]*$)")


@dataclass(frozen=True)
class SplitLines:
    """The fields of some lines of the file `name`. Line `i` has `values[offsets[i] : offsets[i + 1]]`."""

    name: str
    line_numbers: np.ndarray
    values: pa.Array
    offsets: np.ndarray

    @classmethod
    def from_lines(cls, name: str, line_numbers: np.ndarray, lines: pa.Array, delimiter: str) -> Self:
        """Split `lines` at `delimiter`. A space stands for any run of white space."""
        fields = split_strings(lines, delimiter)
        return cls(name, line_numbers, fields.values, to_numpy(fields.offsets))

    def make_error(self, index: int, cause: str) -> InputError:
        """Return an error that quotes `values[index]` and names its line."""
        line_number = self.line_numbers[np.searchsorted(self.offsets, index, "right") - 1]
        return InputError(f"{self.name}, line {line_number}: {quote_excerpt(self.values[int(index)].as_py())} {cause}")

    def check(self, is_valid: np.ndarray, indices: np.ndarray, cause: str) -> None:
        """Raise for the first of `values[indices]` that is not valid."""
        if not is_valid.all():
            raise self.make_error(indices[is_valid.argmin()], cause)

    def cast(self, strings: pa.Array, data_type: pa.DataType, indices: np.ndarray, cause: str) -> np.ndarray:
        """Parse `strings`, which come from `values[indices]`, and raise for the first that is invalid."""
        try:
            return to_numpy(strings.cast(data_type))
        except pa.ArrowInvalid:
            if len(strings) == 1:
                raise self.make_error(indices[0], cause) from None
        # Arrow does not say which string failed, so bisect.
        middle = len(strings) // 2
        halves = slice(middle), slice(middle, None)
        return np.concatenate([self.cast(strings[half], data_type, indices[half], cause) for half in halves])


def enumerate_blocks(blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Pair each block of whole lines with the number of its first line."""
    line_number = 1
    for block in blocks:
        yield line_number, block
        line_number += block.count("\n")


def map_line_blocks[Result](
    function: Callable[[np.ndarray, pa.Array], Result], blocks: Iterable[str]
) -> Iterator[Result]:
    """Call `function(line_numbers, lines)` for each block of whole lines, on several threads.

    The lines are stripped. Blank lines and `#` comments are left out.
    """

    def process_block(numbered_block: tuple[int, str]) -> Result:
        first_line_number, block = numbered_block
        lines = call_kernel("utf8_trim_whitespace", split_lines(block.replace("\ufeff", "")))
        has_content = ~to_numpy(call_kernel("match_substring_regex", lines, options=_COMMENT_OR_BLANK))
        return function(first_line_number + np.flatnonzero(has_content), lines.filter(has_content))

    return map_in_threads(process_block, enumerate_blocks(blocks))
