"""Joining rows of features to a click log, and labelling them with debiased click rates."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxnets.clicks.log import Log, Pairs
from jaxnets.clicks.propensities import (
    compute_click_labels,
    estimate_propensities,
    extend_propensities,
    parse_propensities,
)
from jaxnets.data.arrow import factorize
from jaxnets.data.numbers import is_number
from jaxnets.errors import InputError, warn_input
from jaxnets.ranking.dataset import Rows
from jaxnets.ranking.options import PropensitySource, TrainOptions
lazy from jaxnets.clicks.model import ClickModel, load

_RAW_CLICKS = "none"


class ClickedRows(NamedTuple):
    """The rows that a log shows.

    Attributes:
        rows: Those rows, whose labels are their click rates.
        log: The log.
        pair_indices: Each row's index into `log.pairs`.
        counts: The numbers of rows and of pairs that the other side lacks.
    """

    rows: Rows
    log: Log
    pair_indices: np.ndarray
    counts: dict[str, int]


def is_model_path(propensities: PropensitySource | None) -> bool:
    """Return whether the option `propensities` names a stored click model."""
    if isinstance(propensities, str):
        is_numbers = is_number(propensities.split(",")[0]) and not Path(propensities).is_file()
        return propensities != _RAW_CLICKS and not is_numbers
    return isinstance(propensities, os.PathLike)


def _compute_examination(log: Log, options: TrainOptions) -> np.ndarray | None:
    """Return each result's examination probability, or `None` to leave it to `compute_click_labels`."""
    source = options.propensities
    if options.click_model is not None:  # the labels only select the best epoch, so they need no warning
        return estimate_propensities(log).propensities[log.ranks]
    if source is None:
        return None
    if isinstance(source, str) and source == _RAW_CLICKS:
        return np.ones(len(log.clicks))
    if is_model_path(source):
        source = load(source)  # ty: ignore[invalid-argument-type]
    if isinstance(source, ClickModel):
        return source.examination(log)
    propensities = parse_propensities(source)  # ty: ignore[invalid-argument-type]
    return extend_propensities(propensities / propensities[0], log.rank_count)[log.ranks]


def _collect_pairs(rows: Rows) -> Pairs:
    """Return a pair for each row."""
    queries, documents = (factorize([pa.array(names)]) for names in zip(*rows.list_ids(), strict=True))
    return Pairs(queries.values.to_pylist(), documents.values.to_pylist(), queries.codes, documents.codes)


def join_clicks(rows: Rows, log: Log, options: TrainOptions) -> ClickedRows:
    """Label the rows that `log` shows, and report what either side lacks."""
    row_pairs = _collect_pairs(rows)
    pair_indices = row_pairs.find_in(log.pairs).pairs
    is_pair_shown = log.sum_by_pair(log.is_shown) > 0
    shown_rows = np.flatnonzero((pair_indices >= 0) & is_pair_shown[pair_indices])
    if not len(shown_rows):
        raise InputError(
            f"no row's query and document are in the log: it has {log.pairs.list_names()[0]}, "
            f"and the rows have {row_pairs.list_names()[0]}"
        )
    pair_indices = pair_indices[shown_rows]
    unshown_row_count = len(rows) - len(shown_rows)
    featureless_pair_count = int(is_pair_shown.sum()) - len(np.unique(pair_indices))
    if unshown_row_count or featureless_pair_count:
        warn_input(
            f"left out {unshown_row_count:,} rows that the log never shows, "
            f"and {featureless_pair_count:,} pairs in the log that have no features"
        )

    labels = compute_click_labels(log, _compute_examination(log, options), options.max_weight)
    rows = rows.take(shown_rows)
    rows = replace(rows, lists=replace(rows.lists, labels=labels[pair_indices]))
    counts = {"rows_never_shown": unshown_row_count, "shown_without_features": featureless_pair_count}
    return ClickedRows(rows, log, pair_indices, counts)
