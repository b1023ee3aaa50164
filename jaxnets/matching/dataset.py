"""A matcher's data: a table of pairs, or qrels with a run; and its validation split."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxnets.data.formats.trec import Qrels, read_qrels
from jaxnets.data.schema import Column, Schema
from jaxnets.data.sources import as_paths
from jaxnets.data.table import read_table
from jaxnets.errors import InputError, warn_input
from jaxnets.matching.options import PairOptions, Source, TrainOptions, warn_unused_options
from jaxnets.matching.pairs import Pairs
from jaxnets.matching.runs import JudgedRun, read_candidates
from jaxnets.training.run import Run
from jaxnets.training.splitting import hold_out_queries

_HEADER_HINT = (
    "Set `query_column`, `document_column` or `label` to use another. "
    "Without a header, every line must be a query, a document and a number, separated by tabs"
)
_TABLE_OPTIONS = ("format", "query_column", "document_column", "label")
_COLLECTION_OPTIONS = ("query_field", "query_id", "field", "id")


class Split(NamedTuple):
    """The data of a training run.

    Attributes:
        training: The pairs to train on.
        validation: The pairs that select the best epoch. There may be none.
        judged_run: For training on qrels, the first stage's results for the validation queries, if there are any.
    """

    training: Pairs
    validation: Pairs
    judged_run: JudgedRun | None = None


def _make_schema(options: PairOptions, *, has_labels: bool) -> Schema:
    query = Column("query", aliases=("question",), override=options.query_column, option="query_column")
    document = Column(
        "document",
        aliases=("passage", "answer", "sentence", "text"),
        override=options.document_column,
        option="document_column",
    )
    label = Column(
        "label",
        "number",
        aliases=("relevance", "grade", "rel"),
        guesses=("score", "target"),
        override=options.label,
        option="label",
    )
    if not has_labels:  # a column of numbers still shows that a file has no header
        label = replace(label, guesses=(), optional=True, missing="keep")
    return Schema([query, document, label], positional=("query", "document", "label"), hint=_HEADER_HINT)


def read_pairs(data: Source, options: PairOptions, *, has_labels: bool, outputs: tuple[Path, ...] = ()) -> Pairs:
    """Read a table, or tuples `(query, document[, label])`. Files among `outputs` are skipped in a directory."""
    schema = _make_schema(options, has_labels=has_labels)
    table = read_table(data, schema, encoding=options.encoding, format=options.format, outputs=outputs)
    texts = zip(table.to_list("query"), table.to_list("document"), strict=True)
    pairs = Pairs.from_texts(texts, table.to_numpy("label") if has_labels else None)
    pairs.check_lengths(table.get_location)
    empty_rows = np.flatnonzero((pairs.queries.lengths == 0) | (pairs.documents.lengths == 0))
    if has_labels and len(empty_rows):
        warn_input(
            f"in {len(empty_rows):,} of {len(pairs):,} labelled rows the query or the document has no words, "
            f"such as in {table.get_location(int(empty_rows[0]))}"
        )
    return pairs


def _check_labels(pairs: Pairs) -> None:
    if not len(pairs):
        raise InputError("there are no pairs to train on")
    if len(np.unique(pairs.lists.normalized_labels)) < 2:
        raise InputError("every row has the same label; add irrelevant documents, or train on qrels with `run`")


def _hold_out(pairs: Pairs, seed: int) -> Split:
    """Hold out a tenth of the queries. Queries with the same words stay on the same side."""
    keys = [token_ids.tobytes() for token_ids in pairs.queries]
    validation_mask = hold_out_queries(pairs.lists.query_indices, pairs.lists.compute_rankable_mask(), seed, keys)
    return Split(pairs.take(~validation_mask), pairs.take(validation_mask))


def _read_table_split(data: Source, run: Run[TrainOptions]) -> Split:
    options = run.options
    warn_unused_options(options, _COLLECTION_OPTIONS, "without `run`")
    pairs = read_pairs(data, options, has_labels=True, outputs=run.output_paths)
    _check_labels(pairs)
    if options.valid is None:
        return _hold_out(pairs, run.seed)
    return Split(pairs, read_pairs(options.valid, options, has_labels=True, outputs=run.output_paths))


def _read_all_qrels(source: Source, encoding: str) -> Qrels:
    """Merge the qrels of one or more files. For a pair that is judged twice, the later file wins."""
    merged: Qrels = {}
    for part in as_paths(source) or [source]:
        for query, grades in read_qrels(part, encoding).items():
            merged.setdefault(query, {}).update(grades)
    return merged


def _read_qrels_split(qrels: Source, run: Run[TrainOptions]) -> Split:
    options = run.options
    warn_unused_options(options, _TABLE_OPTIONS, "with `run`")
    candidates = read_candidates(options.run, options.queries, options.documents, options, run.output_paths)
    judged_run = JudgedRun.from_qrels(_read_all_qrels(qrels, options.encoding), candidates)
    pairs = judged_run.to_pairs()
    _check_labels(pairs)
    if options.valid is None:
        split = _hold_out(pairs, run.seed)
    else:
        judged_run = JudgedRun.from_qrels(_read_all_qrels(options.valid, options.encoding), candidates)
        split = Split(pairs, judged_run.to_pairs())
    return split._replace(judged_run=judged_run.select_queries(split.validation))


def read_split(data: Source, run: Run[TrainOptions]) -> Split:
    """Read the training data and the validation data of a run."""
    return _read_table_split(data, run) if run.options.run is None else _read_qrels_split(data, run)
