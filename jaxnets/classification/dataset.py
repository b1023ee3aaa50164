"""Reading a classifier's rows from tables, fastText files, texts and matrices."""

import re
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jaxnets.classification.columns import Layout, join_texts, parse_dates, refine_category_kind, warn_if_numeric
from jaxnets.classification.labels import MULTILABEL_HINT
from jaxnets.classification.options import Data, TrainOptions
from jaxnets.data.arrow import to_numpy
from jaxnets.data.batches import Locations, quote_names
from jaxnets.data.options import TableOptions
from jaxnets.data.records import has_named_columns
from jaxnets.data.schema import Column, Fields, Kind, Schema, normalize_column_name
from jaxnets.data.sources import TABLE_SUFFIXES, Source, as_paths, open_source, read_sources
from jaxnets.data.table import Table, is_table, read_table
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath

TEXT_ARCHITECTURES = ("ngrams", "cnn", "rnn")
"""These read all the input columns as one text."""

_LABEL_KIND_BY_TASK: dict[str, Kind] = {"classes": "label", "regression": "number", "multilabel": "texts"}
_CELL_KINDS: dict[str, Kind] = {"text": "text", "number": "number", "date": "category", "category": "category"}
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_FASTTEXT_SNIFF_LINES = 5
_COLLECTION_ERROR = "expected a string or a number"
_TRAINING_HINT = "In training, `label` and `field` name the columns"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows, before tokenizing and scaling.

    Attributes:
        layout: The columns that they were read from.
        locations: Where each row came from.
        texts: Each row's text columns, joined.
        numbers: The numeric columns and the dates, of shape `[row_count, column_count]`. NaN is missing.
        categories: The categorical columns. Null is missing.
        labels: Each row's class, number or list of label cells, if labels were read.
        groups: Each row's value of the `group` column, if there is one.
    """

    layout: Layout
    locations: Locations
    texts: list[str] | None = None
    numbers: np.ndarray | None = None
    categories: Sequence[pa.Array] = ()
    labels: list[Any] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.locations)

    def take(self, rows: np.ndarray) -> Dataset:
        """Select rows by their indices."""

        def select[Item](items: list[Item]) -> list[Item]:
            return [items[row] for row in rows.tolist()] if items else []

        return Dataset(
            self.layout,
            self.locations.take(rows),
            texts=None if self.texts is None else select(self.texts),
            numbers=None if self.numbers is None else self.numbers[rows],
            categories=[column.take(rows) for column in self.categories],
            labels=select(self.labels),
            groups=select(self.groups),
        )


def _build_dataset(table: Table, layout: Layout, cells: Mapping[str, pa.Array]) -> Dataset:
    def to_numbers(name: str) -> np.ndarray:
        is_date = layout.kinds[name] == "date"
        return parse_dates(name, cells[name], table.locations) if is_date else to_numpy(cells[name])

    text_columns = [cells[name] for name in layout.list_columns("text")]
    number_columns = list(map(to_numbers, layout.list_columns("number", "date")))
    return Dataset(
        layout,
        table.locations,
        texts=join_texts(text_columns) if text_columns else None,
        numbers=np.column_stack(number_columns) if number_columns else None,
        categories=[cells[name] for name in layout.list_columns("category")],
        labels=table.to_list("label") if "label" in table else [],
        groups=table.to_list("group") if "group" in table else [],
    )


def _is_fasttext(source: Source, encoding: str) -> bool:
    if source.suffix in TABLE_SUFFIXES or b"__label__" not in source.peek_bytes().replace(b"\0", b""):
        return False
    lines = [line for line in source.peek_lines(_FASTTEXT_SNIFF_LINES, encoding) if line.strip()]
    return bool(lines) and _FASTTEXT_LABEL.search(lines[0]) is not None


def _to_matrix(inputs: object) -> np.ndarray:
    try:
        matrix = np.asarray(inputs)
        matrix = matrix if matrix.dtype.kind in "iuf" else matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected texts, or rows of numbers of one length: {error}") from None
    if matrix.ndim < 2 or not matrix.size:
        raise InputError(f"expected a row of numbers for each example, not the shape {matrix.shape}")
    matrix = matrix.reshape(len(matrix), -1)
    if matrix.dtype.kind == "f" and (is_infinite := np.isinf(matrix).any(axis=1)).any():
        raise InputError(f"row {is_infinite.argmax() + 1}: a number is infinite")
    return matrix


def _is_text_list(inputs: Any) -> bool:
    """Return whether in-memory inputs without column names are texts, some of which may be missing."""
    if hasattr(inputs, "dtype") and len(inputs.shape) > 1:
        return False
    return not len(inputs) or any(isinstance(item, str) for item in inputs)


def _convert_indicator_matrix(labels: Any) -> Any:
    """Convert rows of 0 and 1, as scikit-learn takes multilabel targets, to lists of column indices."""
    rows = list(labels)
    if not all(isinstance(row, list | tuple | np.ndarray) for row in rows) or len(set(map(len, rows))) != 1:
        return labels
    matrix = np.asarray(rows)
    if matrix.dtype.kind not in "biuf" or not np.isin(matrix, (0, 1)).all():
        return labels
    return [np.flatnonzero(row).tolist() for row in matrix]


def _collect_rows(data: Any) -> Any:
    """Return an iterator's items as a list, so that they can be inspected. Any other input is unchanged."""
    if not (isinstance(data, Iterable) or is_table(data) or hasattr(data, "__array__")):
        raise InputError(f"expected a path, rows as dictionaries, or inputs and labels, not {type(data).__name__}")
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return data.to_pylist()
    return data if is_table(data) or isinstance(data, list | tuple) or hasattr(data, "__array__") else list(data)


@dataclass(frozen=True)
class DatasetReader:
    """Reads rows for training, evaluation or prediction.

    Attributes:
        options: The encoding and the format. With `TrainOptions`, `read` can choose the columns.
        task: The task whose labels are read, or `None` to read no labels.
        layout: The columns of a trained model. By default, the options and the data decide.
        outputs: The run's own outputs, which are left out of a directory's files.
    """

    options: TableOptions
    task: str | None = None
    layout: Layout | None = None
    outputs: Collection[StrPath] = ()

    @property
    def _train_options(self) -> TrainOptions:
        """The options that choose the columns. They are the defaults if `layout` does."""
        if self.layout is None and isinstance(self.options, TrainOptions):
            return self.options
        return TrainOptions(label=(self.layout or Layout()).label)

    def read(self, data: Data) -> Dataset:
        """Read a table, or else the pair `(inputs, labels)` if there is a `task`, and inputs alone if not."""
        data = _collect_rows(data)
        is_text_list = isinstance(data, list | tuple) and all(isinstance(item, str) for item in data)
        if self.task is None and (is_text_list or not is_table(data)):  # a text may look like a file name
            return self._read_inputs(data)
        if not is_table(data):
            return self._read_pair(data)
        with self._open_files(data) as (source, is_fasttext):
            if is_fasttext:
                return self._read_fasttext(source)
            if self.options.format == "text" and self.task is None:
                return self._read_texts(source, "text")
            return self._read_columns(source)

    @contextmanager
    def _open_files(self, data: Data) -> Generator[tuple[Data, bool]]:
        """Yield what `read_table` should read, and whether its first file is in fastText's format."""
        paths = as_paths(data)
        encoding = self.options.encoding
        if not paths or self.options.format not in (None, "text"):
            yield data, False
        elif Path(paths[0]).is_file() or Path(paths[0]).is_dir():
            answers = read_sources(paths[:1], lambda source: [_is_fasttext(source, encoding)], self.outputs)
            yield data, next(answers, False)
        elif len(paths) == 1:  # a pipe can be opened only once
            with open_source(paths[0]) as source:
                yield source, _is_fasttext(source, encoding)
        else:
            yield data, False

    def _read_table(self, source: Data, schemas: Sequence[Schema], format: str | None = None) -> Table:
        try:
            return read_table(source, schemas, encoding=self.options.encoding, format=format, outputs=self.outputs)
        except InputError as error:
            if self.task == "classes" and _COLLECTION_ERROR in str(error):
                raise InputError(f"{error}; if that is a label, {MULTILABEL_HINT}") from None
            raise

    def _declare_label(self, header: str) -> Column:
        return Column("label", _LABEL_KIND_BY_TASK[self.task or "classes"], override=header, option="label")

    def _make_schema(self, fields: Fields) -> Schema:
        options = self._train_options
        if self.task is None:
            is_one_column = len(fields.names or ()) == 1
            return Schema([], fields, ignore=[options.label], keep_blank_rows=is_one_column, hint=_TRAINING_HINT)
        columns = [self._declare_label(options.label)]
        if options.group:
            columns.append(Column("group", "id", override=options.group, option="group", missing="keep"))
        return Schema(columns, fields, hint=_TRAINING_HINT)

    def _read_columns(self, source: Data) -> Dataset:
        if self.layout is None:
            return self._read_new_columns(source)
        kinds = {name: _CELL_KINDS[kind] for name, kind in self.layout.kinds.items()}
        fields = Fields("number", list(kinds), kinds=kinds, missing="keep")
        table = self._read_table(source, [self._make_schema(fields)], self.options.format)
        return _build_dataset(table, Layout(self.layout.label, self.layout.kinds or table.field_kinds), table.fields)

    def _read_new_columns(self, source: Data) -> Dataset:
        """Read the named fields; or else `text`; or else all columns that are not ids. Infer their kinds."""
        options = self._train_options
        is_text_model = options.model in TEXT_ARCHITECTURES or options.widths is not None
        explicit_kinds: dict[str, Kind] = {
            name: "text" for name in options.field or ["text"] if is_text_model or normalize_column_name(name) == "text"
        }
        explicit_kinds |= dict.fromkeys(options.as_text, _CELL_KINDS["text"])
        explicit_kinds |= dict.fromkeys(options.as_category, _CELL_KINDS["category"])
        name_lists = [options.field] if options.field else [["text"], []]
        schemas = [self._make_schema(Fields("infer", names, kinds=explicit_kinds)) for names in name_lists]
        table = self._read_table(source, schemas, options.format)
        if not table.fields and len(table):
            raise InputError(f"{table.get_location(0)}: there is no column to learn from, besides the label and ids")
        if unknown_names := [name for name in (*options.as_text, *options.as_category) if name not in table.fields]:
            raise InputError(
                f"`as_text` or `as_category` names {quote_names(unknown_names)}, but the input columns are "
                f"{quote_names(list(table.fields))}; `field` names the columns to read"
            )

        kinds: dict[str, str] = dict(table.field_kinds)
        for name, cells in table.fields.items():
            if kinds[name] == "category" and name not in explicit_kinds:
                kinds[name] = "text" if is_text_model else refine_category_kind(cells, len(kinds) == 1)
                if kinds[name] == "text":
                    warn_if_numeric(name, cells)
        return _build_dataset(table, Layout(options.label, kinds), table.fields)

    def _read_texts(self, source: Data, format: str | None = None) -> Dataset:
        """Read one string for each row, in place of all the text columns or of a lone column of another kind."""
        layout = self.layout or Layout(self._train_options.label, {"text": "text"})
        name, kind = next(iter(layout.kinds.items()), ("text", "text"))
        if len(layout.kinds) != 1 or kind == "number":
            name = kind = "text"
        schema = Schema([Column(name, _CELL_KINDS[kind])], scalar=name, keep_blank_rows=self.task is None)
        table = self._read_table(source, [schema], format)
        dataset = _build_dataset(table, Layout(layout.label, {name: kind}), {name: table[name]})
        return replace(dataset, labels=[], groups=[])

    def _read_inputs(self, inputs: Any) -> Dataset:
        if has_named_columns(inputs):
            return self._read_columns(inputs)
        if _is_text_list(inputs):
            return self._read_texts(iter(inputs))
        matrix = _to_matrix(inputs)
        locations = Locations.from_numbers("row", np.arange(1, len(matrix) + 1))
        return Dataset(Layout(self._train_options.label), locations, numbers=matrix)

    def _read_labels(self, labels: Any, locations: Locations) -> list[Any]:
        """Convert labels in memory as a table's column would be."""
        if len(labels) != len(locations):
            raise InputError(f"there are {len(locations):,} inputs but {len(labels):,} labels")
        return self._read_table({"label": labels}, [Schema([self._declare_label("label")])]).to_list("label")

    def _read_pair(self, data: Any) -> Dataset:
        is_pair = isinstance(data, list | tuple) and len(data) == 2
        if not is_pair or any(isinstance(part, str) for part in data) or self._train_options.group:
            raise InputError(
                "expected a path, rows as dictionaries, or the pair (inputs, labels), which takes no `group`"
            )
        inputs, labels = map(_collect_rows, data)
        if hasattr(labels, "__array__"):
            labels = np.asarray(labels).tolist()
        if self.task == "multilabel":
            labels = _convert_indicator_matrix(labels)
        dataset = replace(self, task=None)._read_inputs(inputs)
        return replace(dataset, labels=self._read_labels(labels, dataset.locations))

    def _read_fasttext(self, source: Data) -> Dataset:
        """Read lines such as `__label__good fine tea`."""
        if self._train_options.group:
            raise InputError("a file in fastText's format has no columns, so it takes no `group`")
        dataset = self._read_texts(source, "text")
        lines = dataset.texts or []
        dataset = replace(dataset, texts=[_FASTTEXT_LABEL.sub("", line).strip() for line in lines])
        if self.task is None:
            return dataset
        label_lists = list(map(_FASTTEXT_LABEL.findall, lines))
        if self.task == "multilabel":
            return replace(dataset, labels=label_lists)
        for row, labels in enumerate(label_lists):
            if len(labels) != 1:
                cause = f"has {len(labels)} labels; {MULTILABEL_HINT}" if labels else "has no __label__"
                raise InputError(f"{dataset.locations.describe(row)}: the line {cause}")
        return replace(dataset, labels=self._read_labels([labels[0] for labels in label_lists], dataset.locations))
