"""From a dataset to a network's inputs: `Encoder` on the host, then `preprocess` in JAX."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
from jax import Array

from jaxnets.classification.dataset import Dataset
from jaxnets.classification.labels import normalize_label
from jaxnets.classification.networks.inputs import Inputs, get_field
from jaxnets.classification.ngram_vocabulary import NgramVocabulary
from jaxnets.classification.scaling import Scaler
from jaxnets.data.arrow import factorize
from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import InputError
from jaxnets.nn.layers import embed
from jaxnets.training.batches import Bucket, by_width

MAX_TEXT_TOKENS = 1 << 16
_MIN_CATEGORY_COUNT = 2  # the embedding of a value that occurs once would memorize its row


class FixedTables(NamedTuple):
    """The large arrays that are not trained: each n-gram's weight, and frozen word vectors."""

    ngram_weights: Array | np.ndarray | None = None
    vectors: Array | np.ndarray | None = None


class EncodedBucket(NamedTuple):
    """Rows of similar lengths, and their inputs."""

    rows: np.ndarray
    inputs: Inputs


def _normalize_categories(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the normalized distinct values, among which a missing one is empty, and each row's index."""
    values, codes = factorize([cells.fill_null("")])
    return list(map(normalize_label, values.to_pylist())), codes


def list_categories(cells: pa.Array) -> list[str]:
    """Return the values of a categorical column that get an embedding. There is at least one."""
    values, codes = _normalize_categories(cells)
    counts: Counter[str] = Counter()
    for value, row_count in zip(values, np.bincount(codes).tolist(), strict=True):
        counts[value] += row_count
    return sorted(value for value, row_count in counts.items() if row_count >= _MIN_CATEGORY_COUNT) or [""]


def _describe_kinds(has_text: bool, has_numbers: bool, has_categories: bool) -> str:
    is_present_by_name = {"text": has_text, "numbers": has_numbers, "categories": has_categories}
    return " and ".join(name for name, is_present in is_present_by_name.items() if is_present)


@dataclass(frozen=True, eq=False)
class Encoder:
    """What converts a dataset to arrays. A field is `None` or empty if the model reads no such input.

    Attributes:
        vocabulary: The words, and how text is split into them.
        ngrams: The n-grams.
        scaler: The statistics of the numeric columns.
        categories: The known values of each categorical column.
    """

    vocabulary: Vocabulary | None = None
    ngrams: NgramVocabulary | None = None
    scaler: Scaler | None = None
    categories: Sequence[Sequence[str]] = ()

    @cached_property
    def _category_ids(self) -> list[dict[str, int]]:
        ids = count()
        return [{value: next(ids) for value in values} for values in self.categories]

    def _check_columns(self, dataset: Dataset) -> None:
        expected = _describe_kinds(self.vocabulary is not None, self.scaler is not None, bool(self.categories))
        actual = _describe_kinds(dataset.texts is not None, dataset.numbers is not None, bool(dataset.categories))
        if actual != expected:
            raise InputError(f"the model reads {expected}, not {actual or 'a table without input columns'}")
        if self.scaler and dataset.numbers is not None and dataset.numbers.shape[1] != len(self.scaler.mean):
            raise InputError(
                f"the model reads {len(self.scaler.mean):,} numbers a row, not {dataset.numbers.shape[1]:,}"
            )

    def _encode_categories(self, columns: Sequence[pa.Array]) -> np.ndarray:
        id_columns = []
        for cells, id_by_value in zip(columns, self._category_ids, strict=True):
            values, codes = _normalize_categories(cells)
            id_columns.append(np.array([id_by_value.get(value, PADDING_ID) for value in values], np.int32)[codes])
        return np.column_stack(id_columns)

    def encode(
        self, dataset: Dataset, passes: float | None = None, tokens: RaggedArray | None = None
    ) -> list[EncodedBucket]:
        """Convert rows to arrays.

        Args:
            dataset: At least one row.
            passes: How often the rows will be processed, for `by_width`. By default, all rows form one bucket.
            tokens: The texts' word ids, if they are already known.

        Returns:
            Buckets that cover the rows.
        """
        self._check_columns(dataset)
        numbers = None if self.scaler is None or dataset.numbers is None else self.scaler.encode(dataset.numbers)
        categories = self._encode_categories(dataset.categories) if self.categories else None
        all_rows = np.arange(len(dataset))
        if self.vocabulary is None or dataset.texts is None:
            return [EncodedBucket(all_rows, Inputs(numbers=numbers, categories=categories))]

        if tokens is None:
            tokens = self.vocabulary.encode(dataset.texts)
        max_length = int(tokens.lengths.max(initial=1))
        if max_length > MAX_TEXT_TOKENS:
            location = dataset.locations.describe(int(tokens.lengths.argmax()))
            raise InputError(f"{location}: the text has {max_length:,} tokens, and the limit is {MAX_TEXT_TOKENS:,}")
        ngrams = [] if self.ngrams is None else self.ngrams.encode(tokens)
        buckets = [Bucket(all_rows, max_length)] if passes is None else by_width(tokens.lengths, passes=passes)

        def select_inputs(rows: np.ndarray, width: int) -> Inputs:
            return Inputs(
                tokens=None if ngrams else tokens.to_padded(rows, width),
                ngrams=np.stack([ids.to_padded(rows, width) for ids in ngrams], axis=-1) if ngrams else None,
                numbers=None if numbers is None else numbers[rows],
                categories=None if categories is None else categories[rows],
            )

        return [EncodedBucket(rows, select_inputs(rows, width)) for rows, width in buckets]


def preprocess(inputs: Inputs, scaler: Scaler | None, tables: FixedTables) -> Inputs:
    """Standardize the numbers of encoded `inputs`, and look up the fixed tables. This is pure."""
    if scaler is not None:
        numbers = get_field(inputs, "numbers")
        inputs = inputs._replace(numbers=scaler.standardize(numbers), quantiles=scaler.rank(numbers))
    if tables.ngram_weights is not None:
        weights = embed(jnp.expand_dims(tables.ngram_weights, 1), get_field(inputs, "ngrams"))
        inputs = inputs._replace(ngram_weights=weights[..., 0])
    if tables.vectors is not None:
        inputs = inputs._replace(vectors=embed(jnp.asarray(tables.vectors), get_field(inputs, "tokens")))
    return inputs
