"""Reading rows of features, each with a query, a label and optionally a document id."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from jaxnets.data.arrow import factorize
from jaxnets.data.formats import letor
from jaxnets.data.formats.trec import DOCUMENT_COLUMNS, escape_id
from jaxnets.data.schema import Column, Fields, Schema, normalize_column_name
from jaxnets.data.sources import Source, as_paths, read_sources
from jaxnets.data.table import Table, is_table, matches_schema, read_table
from jaxnets.data.units import normalize_spacing
from jaxnets.errors import InputError, warn_input
from jaxnets.metrics.lists import RankingLists
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.ranking.alignment import FeatureLayout, align_array, align_numbered_features
from jaxnets.ranking.options import ReadOptions, RowOptions

type RowSource = (
    Rows | StrPath | Sequence[StrPath] | Iterable[Mapping[str, object]] | pa.Table | tuple[ArrayLike, ...] | ArrayLike
)
"""`Rows`, one or more paths, a table in memory, `(features, labels, queries)`, or for prediction a matrix."""

_DETECTION_LINE_COUNT = 1000
_QUERY = Column("query_id", "id", aliases=("qid", "query"), guesses=("topic", "group"), option="query")
_LABEL = Column("label", "number", aliases=("relevance", "grade", "rel"), guesses=("score", "target"), option="label")
_DOCUMENT = Column("document", "id", aliases=DOCUMENT_COLUMNS, option="document", optional=True, missing="keep")


@dataclass(frozen=True, eq=False)
class Rows:
    """Query-document pairs with their features.

    Attributes:
        features: Float32 values of shape `[row_count, feature_count]`, with NaN where one is missing.
        columns: The features' names, or `None` for an array.
        lists: Each row's query and label.
        documents: Each row's document id. The empty string means that it has none.
        is_sparse: Whether the features are numbered and an absent one is 0, as in an SVMlight file.
    """

    features: np.ndarray
    columns: Sequence[str] | None
    lists: RankingLists
    documents: pa.Array
    is_sparse: bool = False

    def __len__(self) -> int:
        return len(self.features)

    @property
    def layout(self) -> FeatureLayout:
        """The features of a ranker that is trained on these rows."""
        if self.columns is None:
            return FeatureLayout([str(index + 1) for index in range(self.features.shape[1])], is_positional=True)
        return FeatureLayout(self.columns)

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by indices."""
        features = self.features[rows]
        return replace(self, features=features, lists=self.lists.take(rows), documents=self.documents.take(rows))

    def list_ids(self) -> list[tuple[str, str]]:
        """Return each row's query and document, escaped by `escape_id`."""
        documents = self.documents.to_pylist()
        if "" in documents:
            raise InputError(
                f"row {documents.index('') + 1} has no document id: end a LETOR line with '# docid = ID', "
                "or give a table the column 'document'"
            )
        # A LETOR file escapes a query's "#", which would start the comment.
        query_names = [escape_id(name.replace("%23", "#")) for name in self.lists.query_names]
        queries = [query_names[index] for index in self.lists.query_indices.tolist()]
        return list(zip(queries, map(escape_id, documents), strict=True))


def _make_lists(query_chunks: Iterable[pa.Array], labels: np.ndarray) -> RankingLists:
    names, indices = factorize(query_chunks)
    return RankingLists(names.to_pylist(), indices, labels)


def _merge_spellings(lists: RankingLists) -> RankingLists:
    """Merge the queries that differ only in spacing or Unicode composition, under their first spelling."""
    keys = [normalize_spacing(name) for name in lists.query_names]
    first_spellings = {}
    spellings = [first_spellings.setdefault(key, name) for key, name in zip(keys, lists.query_names, strict=True)]
    return _make_lists([pa.array(spellings, pa.large_string()).take(lists.query_indices)], lists.labels)


def _make_empty_strings(count: int) -> pa.Array:
    return pa.repeat(pa.scalar("", pa.large_string()), count)


def _convert_matrix(features: object) -> np.ndarray:
    """Check a dense or sparse matrix of features, and return it as float32."""
    to_dense = getattr(features, "toarray", None)
    try:
        matrix = np.asarray(features if to_dense is None else to_dense(), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected rows of numbers of one length: {error}") from None
    if matrix.ndim != 2:
        raise InputError(f"expected a row of features for each document, not the shape {matrix.shape}")
    is_too_large = (np.abs(matrix) > np.finfo(np.float32).max).any(axis=1)
    if is_too_large.any():
        raise InputError(f"row {is_too_large.argmax() + 1}: a feature is too large or not finite")
    return matrix.astype(np.float32)


def _convert_arrays(data: object) -> Rows:
    if not isinstance(data, tuple | list) or len(data) != 3:
        raise InputError("expected a path, a table, or (features, labels, queries)")
    features = _convert_matrix(data[0])
    labels = np.asarray(data[1])
    queries = np.asarray(data[2])
    if not labels.shape == queries.shape == (len(features),):
        raise InputError(f"{len(features):,} rows have {labels.size:,} labels and {queries.size:,} queries")
    table = read_table({"label": labels, "query_id": queries}, Schema([_QUERY, _LABEL]))
    lists = _make_lists([table["query_id"]], table.to_numpy("label"))
    return Rows(features, None, lists, _make_empty_strings(len(features)))


def _gather_columns(rows: Rows, columns: Sequence[str]) -> np.ndarray:
    """Return the features named `columns`, with a missing value for each that `rows` lacks."""
    index_by_key = {normalize_column_name(name): index for index, name in enumerate(rows.columns or ())}
    indices = np.array([index_by_key.get(normalize_column_name(name), -1) for name in columns])
    is_present = indices >= 0
    features = np.full((len(rows), len(columns)), 0 if rows.is_sparse else np.nan, np.float32)
    features[:, is_present] = rows.features[:, indices[is_present]]
    return features


def _concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Join the rows of several files. The result has every feature of any of them."""
    if len(parts) == 1:
        return parts[0]
    is_sparse = all(part.is_sparse for part in parts)
    names = {normalize_column_name(name): name for part in parts for name in part.columns or ()}
    columns = sorted(names.values(), key=int) if is_sparse else list(names.values())
    queries = [pa.array(part.lists.query_names, pa.large_string()).take(part.lists.query_indices) for part in parts]
    return Rows(
        features=np.concatenate([_gather_columns(part, columns) for part in parts]),
        columns=columns,
        lists=_make_lists(queries, np.concatenate([part.lists.labels for part in parts])),
        documents=pa.concat_arrays([part.documents.cast(pa.large_string()) for part in parts]),
        is_sparse=is_sparse,
    )


class RowReader:
    """Reads rows for one purpose.

    Args:
        options: The reading options.
        layout: A ranker's features, which the rows are aligned to.
        fields: Without `layout`, the features to read. By default, all are.
        needs_labels: Whether the rows must have labels. Otherwise they are all 0.
        needs_queries: Whether the rows must have queries.
        outputs: The run's own outputs, which are left out of a directory's files.
    """

    def __init__(
        self,
        options: RowOptions,
        *,
        layout: FeatureLayout | None = None,
        fields: Sequence[str] = (),
        needs_labels: bool = True,
        needs_queries: bool = True,
        outputs: Collection[StrPath] = (),
    ) -> None:
        self._options = options
        self._layout = layout
        self._fields = fields
        self._needs_labels = needs_labels
        self._needs_queries = needs_queries
        self._outputs = outputs
        self._group_count = 0  # queries without a `qid` are numbered across files

    def _make_schema(self) -> Schema:
        query = replace(_QUERY, override=self._options.query)
        label = replace(_LABEL, override=self._options.label)
        document = replace(_DOCUMENT, override=self._options.document)
        columns = []
        ignored_headers = []
        for column, is_needed in [
            (query, self._needs_queries),
            (label, self._needs_labels),
            (document, self._needs_queries),
        ]:
            if is_needed:
                columns.append(column)
            elif self._layout is None:  # a guess, such as "score", may be a feature
                ignored_headers += replace(column, guesses=()).headers
            else:
                ignored_headers += column.headers
        names = self._fields if self._layout is None else self._layout.columns
        fields = Fields("number", names, optional=self._layout is not None, missing="keep")
        return Schema(columns, fields, ignore=ignored_headers)

    def _is_letor(self, source: Source) -> bool:
        """A cell such as `16:9 monitor` looks like LETOR, so a header decides first."""
        if self._options.format is not None:
            return False
        schemas = [Schema([replace(_QUERY, override=self._options.query)])]
        if self._layout is not None and self._layout.indices is None:
            schemas.append(Schema([], Fields("number", self._layout.columns, optional=True)))
        encoding = self._options.encoding
        if matches_schema(source, schemas, encoding):
            return False
        return letor.is_letor(source.peek_lines(_DETECTION_LINE_COUNT, encoding))

    def _convert_table(self, table: Table) -> Rows:
        if len(table) and not table.fields:
            raise InputError(f"{table.get_location(0)}: there is no column of features")
        empty_strings = _make_empty_strings(len(table))
        labels = table.to_numpy("label") if self._needs_labels else np.zeros(len(table))
        lists = _merge_spellings(_make_lists([table["query_id"] if self._needs_queries else empty_strings], labels))
        documents = table["document"].fill_null("") if self._needs_queries else empty_strings
        return Rows(table.to_matrix(np.float32), list(table.fields), lists, documents)

    def _read_groups(self, parsed: letor.LetorRows, lists: RankingLists, name: str) -> RankingLists:
        """Take the queries from the file of group sizes, if no line has a `qid`."""
        has_no_query = len(lists.query_names) == 1
        sizes = letor.read_group_sizes(name, len(parsed.labels), self._options.encoding) if has_no_query else None
        if sizes is None:
            line_number = parsed.line_numbers[np.argmax(lists.query_indices == lists.query_names.index(""))]
            raise InputError(f"{name}, line {line_number}: there is no qid:, and no file {name}.query of group sizes")
        query_numbers = np.repeat(self._group_count + 1 + np.arange(len(sizes)), sizes)
        self._group_count += len(sizes)
        return _make_lists([pa.array(query_numbers).cast(pa.string())], lists.labels)

    def _read_letor(self, source: Source) -> Rows:
        parsed = letor.read_letor(source, self._options.encoding)
        is_unlabelled = np.isnan(parsed.labels)
        if self._needs_labels:
            if is_unlabelled.any():
                line_number = parsed.line_numbers[is_unlabelled.argmax()]
                raise InputError(f"{source.name}, line {line_number}: the line has no label")
            letor.warn_unused_sidecars(source.name)
        lists = _make_lists([parsed.queries], np.nan_to_num(parsed.labels))
        if self._needs_queries and "" in lists.query_names:
            lists = self._read_groups(parsed, lists, source.name)
        columns = list(map(str, parsed.feature_indices.tolist()))
        return Rows(parsed.features, columns, lists, parsed.documents, is_sparse=True)

    def _read_source(self, source: Source) -> Iterator[Rows]:
        if self._is_letor(source):
            yield self._read_letor(source)
            return
        options = self._options
        yield self._convert_table(
            read_table(source, self._make_schema(), encoding=options.encoding, format=options.format)
        )

    def _read_memory(self, data: object) -> Rows:
        if isinstance(data, Iterator):
            data = list(data)
        is_matrix = self._layout is not None and self._layout.is_positional and hasattr(data, "__array__")
        if is_table(data) and (self._needs_queries or not is_matrix):
            return self._convert_table(read_table(data, self._make_schema()))
        if self._needs_queries:
            return _convert_arrays(data)
        features = _convert_matrix(data)
        empty_strings = _make_empty_strings(len(features))
        return Rows(features, None, _make_lists([empty_strings], np.zeros(len(features))), empty_strings)

    def _select_fields(self, rows: Rows) -> Rows:
        """Apply `fields` and `zero_based` to the rows of a ranker that is yet to be trained."""
        columns = rows.layout.columns
        if self._fields:
            known_keys = set(map(normalize_column_name, columns))
            absent = [name for name in self._fields if normalize_column_name(name) not in known_keys]
            if absent:
                raise InputError(f"`field` names the feature {absent[0]!r}, which the rows don't have")
            selected = list(self._fields)
        elif rows.is_sparse and self._options.zero_based and "0" not in columns:
            selected = ["0", *columns]
        else:
            return rows
        if selected == columns:
            return rows
        return replace(rows, features=_gather_columns(replace(rows, columns=columns), selected), columns=selected)

    def _align_features(self, rows: Rows, layout: FeatureLayout) -> np.ndarray:
        if rows.columns is None:
            return align_array(rows.features, layout)
        if rows.is_sparse:
            indices = np.array([int(name) for name in rows.columns], np.int64)
            order = np.argsort(indices)
            features = rows.features if np.array_equal(indices, indices[order]) else rows.features[:, order]
            return align_numbered_features(features, indices[order], layout, self._options.zero_based)
        if list(rows.columns) == list(layout.columns):
            return rows.features
        known_keys = set(map(normalize_column_name, rows.columns))
        absent = [name for name in layout.columns if normalize_column_name(name) not in known_keys]
        if len(absent) == len(layout.columns):
            raise InputError(f"none of the ranker's features is there, such as {absent[0]!r}")
        if absent:
            warn_input(f"{len(absent):,} features, such as {absent[0]!r}, are missing throughout")
        return _gather_columns(rows, layout.columns)

    def read(self, data: RowSource) -> Rows:
        """Read `data`, with the features of `layout` if there is one."""
        if isinstance(data, Rows):
            rows = data
        elif paths := as_paths(data):
            parts = list(read_sources(paths, self._read_source, self._outputs))
            if not parts:
                raise InputError(f"{', '.join(map(str, paths))} holds no rows")
            rows = _concatenate_rows(parts)
        else:
            rows = self._read_memory(data)
        if self._layout is None:
            return self._select_fields(rows)
        return replace(rows, features=self._align_features(rows, self._layout), columns=self._layout.columns)


@accept_options(ReadOptions)
def read_rows(data: RowSource, options: ReadOptions) -> Rows:
    """Read labelled rows once, for several uses.

    Args:
        data: LETOR or SVMlight files, a table in any form that `jaxnets.data.read_table` takes, or the arrays
            `(features, labels, queries)`.

    Returns:
        The rows, in their order.
    """
    return RowReader(options, fields=options.field).read(data)
