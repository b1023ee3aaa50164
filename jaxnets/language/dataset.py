"""Text as one stream of token ids, and its validation split."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxnets.data.ragged import EOS_ID

_VALIDATION_FRACTION = 0.05
_MAX_VALIDATION_TOKENS = 200_000
_MIN_VALIDATION_TOKENS = 100  # with fewer, the loss is too noisy to select an epoch


class ValidationText(NamedTuple):
    """A stream of ids, with a mask of those that count as targets. None means all of them."""

    ids: np.ndarray
    target_mask: np.ndarray | None = None


def hold_out_tail(ids: np.ndarray) -> tuple[np.ndarray, ValidationText | None]:
    """Split off the last 5% of a stream for validation, masking its lines that also occur in the rest.

    Args:
        ids: A stream that starts with `EOS_ID` and has one after each line.

    Returns:
        The training stream and the validation text. If too few targets would be left, all of `ids` and None.
    """
    size = min(int(_VALIDATION_FRACTION * len(ids)), _MAX_VALIDATION_TOKENS)
    exact_split = len(ids) - 1 - size
    line_ends = np.flatnonzero(ids == EOS_ID)
    split = int(line_ends[line_ends.searchsorted(exact_split)])
    if len(ids) - split <= size // 2:  # the lines are very long, so split inside one
        split = exact_split

    validation_lines = np.split(ids[split + 1 :], line_ends[line_ends > split][:-1] - split)
    novel_lines = {line.tobytes() for line in validation_lines}
    for start, end in pairwise(line_ends[line_ends <= split].tolist()):
        novel_lines.discard(ids[start + 1 : end + 1].tobytes())
    is_novel = [line.tobytes() in novel_lines for line in validation_lines]
    target_mask = np.repeat([False, *is_novel], [1, *map(len, validation_lines)])
    if target_mask.sum() < _MIN_VALIDATION_TOKENS:
        return ids, None
    return ids[: split + 1], ValidationText(ids[split:], target_mask)
