"""Word vectors and their queries. This module imports no JAX, so that a query starts quickly."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, overload

import numpy as np
lazy import rapidfuzz
lazy from matplotlib.figure import Figure
lazy from numpy.typing import ArrayLike

from jaxnets.data.phrases import JOINER, join_phrases
from jaxnets.data.tokenizer import Tokenizer, normalize_text
from jaxnets.embeddings.hashed_subwords import HashedSubwords
from jaxnets.embeddings.neighbours import NeighbourIndex
from jaxnets.embeddings.options import (
    CompressOptions,
    CountOptions,
    EvaluateOptions,
    ExportOptions,
    MovedWordOptions,
    NeighbourTableOptions,
    PlotOptions,
)
from jaxnets.embeddings.quantization import QuantizedMatrix, dequantize, quantize
from jaxnets.embeddings.subwords import Subwords
from jaxnets.errors import InputError, check_integer, quote_excerpt
from jaxnets.options import accept_options
from jaxnets.outputs import DEFAULT_MODE, StrPath
from jaxnets.serialization import Contents, StoredModel
from jaxnets.similarity import l2_normalize
lazy from jaxnets.embeddings.alignment import MovedWord, compute_rotation, find_moved_words
lazy from jaxnets.embeddings.evaluation import AnalogyScore, PairScore, evaluate_vectors
lazy from jaxnets.embeddings.export import export_neighbour_table, export_vectors
lazy from jaxnets.embeddings.plot import plot_words

_SIF_SMOOTHING = 1e-3  # the parameter a of smooth inverse frequency (Arora et al. 2017)
_MAX_SUGGESTION_EDITS = 3
_MAX_LISTED_TOKENS = 8
_PUNCTUATION = ".,;:!?()\"'"

type Query = str | np.ndarray
"""A word or a vector."""


class Neighbour(NamedTuple):
    """A word, and its cosine with the query."""

    word: str
    score: float


class UnknownWordError(InputError, KeyError):
    """A word has no vector."""

    def __str__(self) -> str:
        return self.args[0]  # KeyError would quote the message


def _list_queries(queries: Any) -> tuple[list[Query], bool]:
    """Return one query or several as a list, and whether it was one."""
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        return [queries], True
    items = list(queries)
    is_vector = bool(items) and not isinstance(items[0], str) and np.ndim(items[0]) == 0
    return ([np.array(items)], True) if is_vector else (items, False)


@dataclass(frozen=True, eq=False, repr=False)
class WordVectors(StoredModel):
    """A vocabulary and its vectors. Row i of each array belongs to `words[i]`, and the arrays are read-only.

    Attributes:
        words: The vocabulary, as an array of strings.
        vectors: float32 of shape `[len(words), dim]`.
        counts: How often each word occurred in the training text, if that is known.
        output_vectors: The output embeddings, which training uses for the predicted word.
        tokenizer: The rules that split and normalise a query.
        config: The settings of training.
        history: The lists `epoch` and `loss`.
        summary: How many tokens and words training read, and how many `min_count` and `max_vocab` removed.
        subwords: Character n-grams, which give a vector to a word that is not in `words`.
        quantized_vectors: What a compressed model stores instead of `vectors`.
        file_mode: The widest permissions that a saved or exported file may get.

    >>> model = WordVectors.from_arrays(["cat", "dog", "car"], [[1, 0], [0.8, 0.6], [0, 1]])
    >>> [word for word, cosine in model.similar("Cat")]
    ['dog', 'car']
    """

    KIND: ClassVar[str] = "word vectors"

    words: np.ndarray
    vectors: np.ndarray
    counts: np.ndarray | None = None
    output_vectors: np.ndarray | None = None
    tokenizer: Tokenizer = Tokenizer.WORDS
    config: Mapping[str, Any] = field(default_factory=dict)
    history: Mapping[str, list[float]] = field(default_factory=dict)
    summary: Mapping[str, int] = field(default_factory=dict)
    subwords: Subwords | HashedSubwords | None = None
    quantized_vectors: QuantizedMatrix | None = None
    file_mode: int = DEFAULT_MODE

    def __post_init__(self) -> None:
        for array in (self.words, self.vectors, self.counts, self.output_vectors):
            if array is not None:
                if len(array) != len(self.words):
                    raise ValueError(f"an array has {len(array):,} rows for {len(self.words):,} words")
                array.flags.writeable = False  # queries cache what they derive from these

    def get_stored_fields(self) -> dict[str, Any]:
        values = super().get_stored_fields()
        if self.quantized_vectors is not None:
            del values["vectors"]
        return values

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        if values.get("quantized_vectors") is None:
            return values
        return values | {"vectors": dequantize(values["quantized_vectors"])}

    @classmethod
    def from_arrays(cls, words: Iterable[str], vectors: ArrayLike) -> WordVectors:
        """Wrap distinct `words` and a copy of their `vectors`, of shape `[word_count, dim]`."""
        words = list(words)
        matrix = np.array(vectors, np.float32)
        if matrix.ndim != 2 or len(matrix) != len(words) or not matrix.size:
            raise InputError(f"expected one vector for each of {len(words):,} words, not the shape {matrix.shape}")
        if not np.isfinite(matrix).all():
            raise InputError("the vectors hold numbers that are not finite")
        for word, count in Counter(words).items():
            if count > 1 or not isinstance(word, str):
                raise InputError(f"words must be distinct strings, unlike {word!r}")
        return cls(np.array([str(word) for word in words], object), matrix)

    def __repr__(self) -> str:
        return f"WordVectors({len(self):,} words, {self.dim} dimensions)"

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.find(word) is not None

    def __getitem__(self, words: str | Iterable[str]) -> np.ndarray:
        """Return a word's vector, or a matrix for several words."""
        if isinstance(words, str):
            return self._require_vector(words)
        return np.array([self._require_vector(word) for word in words], np.float32).reshape(-1, self.dim)

    @property
    def dim(self) -> int:
        """The dimension of a vector."""
        return self.vectors.shape[1]

    @cached_property
    def unit_vectors(self) -> np.ndarray:
        """The vectors scaled to unit length."""
        return l2_normalize(self.vectors)

    @cached_property
    def _neighbour_index(self) -> NeighbourIndex:
        return NeighbourIndex(self.vectors)

    @cached_property
    def _row_by_word(self) -> dict[str, int]:
        return dict(zip(self.words.tolist(), range(len(self)), strict=True))

    def _normalize_word(self, word: str) -> str:
        if self.tokenizer is Tokenizer.WORDS:
            word = normalize_text(word)
        return JOINER.join(word.split()) if self.config.get("phrases") else word

    def find(self, word: str) -> int | None:
        """Return the row of `word` as given, or else as the tokenizer would normalise it, or else None."""
        row = self._row_by_word.get(word)
        return self._row_by_word.get(self._normalize_word(word)) if row is None else row

    def index(self, word: str) -> int:
        """Return the row of `word`, or raise `UnknownWordError` with suggested spellings."""
        if not isinstance(word, str):
            raise InputError(f"expected a word, not {word!r}")
        row = self.find(word)
        if row is not None:
            return row
        tokens = self.tokenizer(word)
        hint = ""
        if tokens and all(token in self._row_by_word for token in tokens):
            hint = f"; the tokenizer reads it as {', '.join(map(repr, tokens[:_MAX_LISTED_TOKENS]))}"
        elif suggestions := self.suggest_spellings(word):
            hint = f"; did you mean {', '.join(map(repr, suggestions))}?"
        raise UnknownWordError(f"{quote_excerpt(word)} is not in the vocabulary{hint}")

    def suggest_spellings(self, word: str, k: int = 3) -> list[str]:
        """Return up to k words within a small edit distance of `word`, the more frequent first among equals."""
        matches = rapidfuzz.process.extract(
            word,
            self.words.tolist(),
            scorer=rapidfuzz.distance.OSA.distance,
            processor=str.casefold,
            score_cutoff=min(_MAX_SUGGESTION_EDITS, (len(word) + 1) // 3),
            limit=k,
        )
        return [match for match, _, _ in matches]

    def get(self, word: str) -> np.ndarray | None:
        """Return the vector of `word`, or else the mean of its known n-grams, or else None."""
        row = self.find(word)
        if row is not None:
            return self.vectors[row]
        if self.subwords is None:
            return None
        vector = self.subwords.compute_vector(self._normalize_word(word))
        return vector if vector.any() else None

    def _require_vector(self, word: str) -> np.ndarray:
        vector = self.get(word) if isinstance(word, str) else None
        return self.vectors[self.index(word)] if vector is None else vector

    def _compute_direction(self, query: Query) -> np.ndarray:
        if isinstance(query, str):
            return l2_normalize(self[query])
        try:
            vector = np.asarray(query, np.float64)
        except TypeError, ValueError:
            raise InputError(f"expected a word or a vector, not {quote_excerpt(repr(query))}") from None
        if vector.shape != (self.dim,):
            raise InputError(f"expected a word or a vector of {self.dim} numbers, not the shape {vector.shape}")
        if not np.isfinite(vector).all() or not vector.any():
            raise InputError("a vector that is all zeros or not finite has no direction to compare")
        return l2_normalize(vector).astype(np.float32)

    def cosine(self, first: Query, second: Query) -> float:
        """Return the cosine similarity of two words or vectors."""
        return float(np.clip(self._compute_direction(first) @ self._compute_direction(second), -1, 1))

    def _find_query_rows(self, *queries: Query) -> set[int]:
        return {row for query in queries if isinstance(query, str) and (row := self.find(query)) is not None}

    def _search(
        self, directions: Sequence[np.ndarray], excluded_rows: Sequence[set[int]], k: int, within: Iterable[str] | None
    ) -> list[list[Neighbour]]:
        """Return the k nearest words to each direction, without its `excluded_rows`."""
        check_integer("k", k)
        queries = np.array(directions, np.float32).reshape(-1, self.dim)
        candidate_count = k + max(map(len, excluded_rows), default=0)
        if within is None:
            rows, cosines = self._neighbour_index.search(queries, candidate_count)
        else:
            subset = np.unique(np.fromiter(map(self.index, [within] if isinstance(within, str) else within), np.int64))
            subset_indices, cosines = NeighbourIndex(self.vectors[subset]).search(queries, candidate_count)
            rows = subset[subset_indices]

        results = []
        for query_rows, query_cosines, excluded in zip(rows.tolist(), cosines.clip(-1, 1), excluded_rows, strict=True):
            candidates = zip(query_rows, query_cosines.tolist(), strict=True)
            results.append(
                [Neighbour(self.words[row], cosine) for row, cosine in candidates if row not in excluded][:k]
            )
        return results

    @overload
    def similar(
        self,
        query: Query | None = None,
        k: int = ...,
        *,
        positive: Query | Sequence[Query] = (),
        negative: Query | Sequence[Query] = (),
        within: Iterable[str] | None = None,
    ) -> list[Neighbour]: ...
    @overload
    def similar(
        self, query: Sequence[Query], k: int = ..., *, within: Iterable[str] | None = None
    ) -> list[list[Neighbour]]: ...
    def similar(
        self,
        query: Query | Sequence[Query] | None = None,
        k: int = CountOptions.k,
        *,
        positive: Query | Sequence[Query] = (),
        negative: Query | Sequence[Query] = (),
        within: Iterable[str] | None = None,
    ) -> list[Neighbour] | list[list[Neighbour]]:
        """Find the exact nearest words by cosine similarity. The words of the query are left out.

        Args:
            query: A word or a vector. A list of them, or a matrix, is answered in one pass and gives a list for each.
            k: The number of neighbours.
            positive: Words or vectors whose unit vectors are added to the query's, as in gensim's `most_similar`.
            negative: Words or vectors whose unit vectors are subtracted.
            within: The words to choose among. By default, all.

        Returns:
            `Neighbour(word, score)` pairs, best first.
        """
        positives, _ = _list_queries(positive)
        negatives, _ = _list_queries(negative)
        if not (positives or negatives):
            queries, is_single = _list_queries(query)
            directions = list(map(self._compute_direction, queries))
            results = self._search(directions, list(map(self._find_query_rows, queries)), k, within)
            return results[0] if is_single else results

        if query is not None:
            queries, is_single = _list_queries(query)
            if not is_single:
                raise InputError(
                    "with `positive` or `negative`, `query` is one word or vector; list more in `positive`"
                )
            positives += queries
        total = sum(map(self._compute_direction, positives)) - sum(map(self._compute_direction, negatives))
        excluded_rows = self._find_query_rows(*positives, *negatives)
        return self._search([self._compute_direction(np.asarray(total))], [excluded_rows], k, within)[0]

    def analogy(
        self, a: Query, b: Query, c: Query, k: int = CountOptions.k, *, within: Iterable[str] | None = None
    ) -> list[Neighbour]:
        """Answer "a is to b as c is to what?" with the words nearest to `b − a + c` (3CosAdd), as `similar` does."""
        return self.similar(k=k, positive=[b, c], negative=[a], within=within)

    def _tokenize(self, text: str) -> Sequence[str]:
        if self.config or self.tokenizer is Tokenizer.WHITESPACE:
            return join_phrases(self.tokenizer(text), self._row_by_word, 2 ** self.config.get("phrases", 0))
        # A vector file's tokenizer is unknown, and its words may have capitals that ours would fold.
        fields = [text_field.strip(_PUNCTUATION) for text_field in text.split()]
        return [token for word in fields for token in ([word] if word in self._row_by_word else self.tokenizer(word))]

    def _embed_tokens(self, tokens: Sequence[str], word_weights: np.ndarray | None) -> np.ndarray:
        token_rows = list(map(self.find, tokens))
        known_rows = [row for row in token_rows if row is not None]
        unseen_vectors = [self.get(token) for token, row in zip(tokens, token_rows, strict=True) if row is None]
        vectors = np.vstack([self.vectors[known_rows], *(vector for vector in unseen_vectors if vector is not None)])
        weights = np.ones(len(vectors), np.float32)
        if word_weights is not None:
            weights[: len(known_rows)] = word_weights[known_rows]
        return (weights / weights.sum()) @ l2_normalize(vectors)

    @cached_property
    def _sif_weights(self) -> np.ndarray:
        if self.counts is None:
            raise InputError("`weighted` needs the words' counts, which vector files don't hold")
        return _SIF_SMOOTHING / (_SIF_SMOOTHING + self.counts / self.counts.sum())

    def embed(self, texts: str | Iterable[str | Sequence[str]], *, weighted: bool = False) -> np.ndarray:
        """Return the mean of the unit vectors of a text's known words, or zeros if it has none.

        Args:
            texts: A text, or several texts or token lists.
            weighted: Whether a word of frequency p has the weight `0.001 / (0.001 + p)` (smooth inverse frequency).

        Returns:
            An array of shape `[dim]` for one text, or else `[text_count, dim]`.
        """
        if isinstance(texts, str):
            return self.embed([texts], weighted=weighted)[0]
        word_weights = self._sif_weights if weighted else None
        token_lists = (self._tokenize(text) if isinstance(text, str) else list(text) for text in texts)
        means = [self._embed_tokens(tokens, word_weights) for tokens in token_lists]
        return np.array(means, np.float32).reshape(-1, self.dim)

    def align_to(self, other: WordVectors) -> WordVectors:
        """Return a copy rotated into the space of `other` by orthogonal Procrustes. Its own cosines don't change."""
        rotation = compute_rotation(self, other)
        return replace(
            self,
            vectors=self.vectors @ rotation,
            output_vectors=None if self.output_vectors is None else self.output_vectors @ rotation,
            subwords=self.subwords and replace(self.subwords, vectors=dequantize(self.subwords.vectors) @ rotation),
            quantized_vectors=None,
        )

    @accept_options(MovedWordOptions, positional=("k",))
    def find_moved_words(self, other: WordVectors, options: MovedWordOptions) -> list[MovedWord]:
        """Return the shared words whose vectors differ most from those of `other` after alignment, farthest first."""
        return find_moved_words(self, other, options.k, options.restrict)

    @accept_options(CompressOptions, positional=("bits",))
    def compress(self, options: CompressOptions) -> WordVectors:
        """Return a copy for serving, with quantized words and n-grams and without `output_vectors`."""
        quantized_vectors = quantize(self.vectors, options.bits)
        return replace(
            self,
            vectors=dequantize(quantized_vectors),
            output_vectors=None,
            subwords=self.subwords and replace(self.subwords, vectors=quantize(self.subwords.vectors, options.bits)),
            quantized_vectors=quantized_vectors,
        )

    @accept_options(EvaluateOptions)
    def evaluate(self, path: StrPath, options: EvaluateOptions) -> AnalogyScore | PairScore:
        """Score the vectors on a file of analogies or of rated word pairs."""
        return evaluate_vectors(self, path, options.restrict, options.encoding)

    @accept_options(PlotOptions)
    def plot(self, words: Iterable[str], path: StrPath | None = None, *, options: PlotOptions) -> Figure:
        """Plot words on their first two principal components, save the figure to any `path`, and return it."""
        return plot_words(self, [words] if isinstance(words, str) else list(words), options.neighbours, path)

    @accept_options(ExportOptions, positional=("format",))
    def export(self, path: StrPath, options: ExportOptions) -> None:
        """Write the vectors for other tools."""
        export_vectors(self, path, options.format)

    @accept_options(NeighbourTableOptions, positional=("k",))
    def export_neighbours(self, path: StrPath, options: NeighbourTableOptions) -> None:
        """Write every word's nearest neighbours, with ranks and cosines, as CSV, TSV or JSON Lines by suffix."""
        export_neighbour_table(self, path, options)
