"""Matching the features of an input to those of a ranker.

SVMlight files number their features from 0 or from 1, and leave out the zeros. An array has no numbers at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnets.errors import InputError, quote_excerpt, warn_input


class FeatureLayout(NamedTuple):
    """A ranker's features.

    Attributes:
        columns: Their names.
        is_positional: Whether they came from an array, whose columns are named from 1.
    """

    columns: Sequence[str]
    is_positional: bool = False

    @property
    def indices(self) -> np.ndarray | None:
        """The names as SVMlight indices, or `None` if any is not a number."""
        if not all(name.isdecimal() for name in self.columns):
            return None
        return np.array([int(name) for name in self.columns])


def _select_columns(features: np.ndarray, indices: np.ndarray, expected_indices: np.ndarray) -> np.ndarray:
    """Return the columns for `expected_indices`, with zeros for the absent ones. `indices` are ascending."""
    if np.array_equal(indices, expected_indices):
        return features
    is_present = np.isin(expected_indices, indices)
    selected = np.zeros((len(features), len(expected_indices)), np.float32)
    selected[:, is_present] = features[:, indices.searchsorted(expected_indices[is_present])]
    return selected


def _count_unknown(indices: np.ndarray, expected_indices: np.ndarray) -> int:
    return len(np.setdiff1d(indices, expected_indices))


def _choose_shift(indices: np.ndarray, expected: np.ndarray, zero_based: bool | None, is_positional: bool) -> int:
    """Return what to add to a file's indices to get the ranker's."""
    expected_base = 0 if 0 in expected else 1
    if zero_based is not None:
        return expected_base - (0 if zero_based else 1)
    if is_positional:
        if 0 in indices:
            return 1
        if len(indices) and indices.max() < expected.max():
            warn_input(
                f"the file has neither feature 0 nor feature {expected.max()}, so its indices may start at 0 or at 1; "
                "they are read as starting at 1. Set `zero_based` to choose"
            )
        return 0
    if (0 in indices) == (0 in expected):
        return 0
    # Only one side has a feature 0. Either the bases differ, or that feature is always zero on the other side.
    shift = 1 if 0 in indices else -1
    return shift if _count_unknown(indices + shift, expected) < _count_unknown(indices, expected) else 0


def align_numbered_features(
    features: np.ndarray, indices: np.ndarray, layout: FeatureLayout, zero_based: bool | None
) -> np.ndarray:
    """Arrange the features of an SVMlight file as a ranker takes them.

    Args:
        features: The values, of shape `[row_count, len(indices)]`.
        indices: The file's feature indices, in ascending order.
        layout: The ranker's features.
        zero_based: Whether the file's indices start at 0, or `None` to detect that.
    """
    expected = layout.indices
    if expected is not None:
        indices = indices.astype(np.int64)
        indices = indices + _choose_shift(indices, expected, zero_based, layout.is_positional)
    if expected is None or (len(indices) and not np.isin(indices, expected).any()):
        names = quote_excerpt(", ".join(layout.columns), 100)
        raise InputError(f"none of the ranker's features is there; they are {names}")
    unknown = np.setdiff1d(indices, expected)
    if len(unknown):
        warn_input(f"left out {len(unknown):,} features that training never saw, such as {unknown[0]}")
    return _select_columns(features, indices, expected)


def align_array(features: np.ndarray, layout: FeatureLayout) -> np.ndarray:
    """Arrange an array's columns as a ranker takes them. It may also have those that an SVMlight file left out."""
    width = features.shape[1]
    if width == len(layout.columns):
        return features
    expected = layout.indices
    if expected is not None and not layout.is_positional:
        # The array fits a base if it has every feature of the ranker's, and only zeros in its other columns.
        nonzero_columns = np.flatnonzero(features.any(axis=0))
        bases = [
            base
            for base in (0, 1)
            if base <= expected.min() and expected.max() < width + base
            if not _count_unknown(nonzero_columns + base, expected)
        ]
        if len(bases) == 1 or width == expected.max():
            return _select_columns(features, np.arange(width) + (bases[0] if bases else 1), expected)
    raise InputError(f"the ranker takes {len(layout.columns):,} features, not {width:,}")
