import numpy as np
import pyarrow as pa
import pytest

from jaxnets.data.lines import SplitLines, map_line_blocks
from jaxnets.errors import InputError


def parse_integers(line_numbers, lines):
    fields = SplitLines.from_lines("a.txt", line_numbers, lines, " ")
    return fields.cast(fields.values, pa.int64(), np.arange(len(fields.values)), "is not an integer").tolist()


def test_blocks_are_parsed_in_order_without_comments():
    assert list(map_line_blocks(parse_integers, ["\ufeff1  2\n# note\n", ";;\n\t3\n"])) == [[1, 2], [3]]


def test_an_invalid_field_is_located():
    with pytest.raises(InputError, match=r"a\.txt, line 4: 'x' is not an integer"):
        list(map_line_blocks(parse_integers, ["1\n\n", "2 3\n4 x 5\n6\n"]))
