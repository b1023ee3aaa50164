"""Term and passage vectors, with exact search and, for a large index, a prefilter by Hamming distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from jaxnets.resources import map_in_threads
from jaxnets.search.arrays import MISSING, CachingRecord
from jaxnets.similarity import l2_normalize, select_top_k

MAX_EXACT_PASSAGES = 150_000
"""An index with more passages is searched approximately. An exact scan of this many takes about 10 ms."""
STORAGE_DTYPE = np.float16  # changes a cosine by about 1e-4

_CODE_BITS = 64
_CENTER_SAMPLE_SIZE = 10_000
_ROWS_PER_BLOCK = 1 << 13
_CODES_PER_BLOCK = 1 << 16  # the intermediate arrays of a block stay in the cache


def _compute_codes(vectors: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the signs of `vectors - center`, packed into words of shape `[rows, word_count]`."""
    bits = np.packbits(vectors.astype(np.float32) > center, axis=1)
    padding = -bits.shape[1] % (_CODE_BITS // 8)
    return np.pad(bits, ((0, 0), (0, padding))).view(np.uint64)


@dataclass(frozen=True, eq=False)
class VectorTable(CachingRecord):
    """A unit or zero vector for each passage.

    Attributes:
        vectors: Of shape `[passages, dim]`.
        codes: The sign bits of `vectors - center`, of shape `[word_count, passages]`. Only a large table has them.
        center: The mean vector, which balances the bits.
    """

    vectors: np.ndarray
    codes: np.ndarray | None = None
    center: np.ndarray | None = None

    @classmethod
    def from_vectors(cls, vectors: np.ndarray) -> VectorTable:
        if len(vectors) <= MAX_EXACT_PASSAGES:
            return cls(vectors)
        center = vectors[:: len(vectors) // _CENTER_SAMPLE_SIZE + 1].mean(axis=0, dtype=np.float32)
        blocks = np.split(vectors, range(_ROWS_PER_BLOCK, len(vectors), _ROWS_PER_BLOCK))
        codes = np.concatenate(list(map_in_threads(lambda block: _compute_codes(block, center), blocks)))
        return cls(vectors, np.ascontiguousarray(codes.T), center)

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @property
    def is_exact(self) -> bool:
        return self.codes is None

    @cached_property
    def _float32_vectors(self) -> np.ndarray:
        return np.asarray(self.vectors, np.float32)

    def take(self, passages: np.ndarray) -> np.ndarray:
        """Return the float32 vectors of `passages`, of shape `[*passages.shape, dim]`."""
        if self.is_exact:
            return self._float32_vectors.take(passages, axis=0)
        return self.vectors[passages].astype(np.float32)

    def compute_cosines(self, queries: np.ndarray, passages: np.ndarray | None = None) -> np.ndarray:
        """Score unit `queries` against `passages`, or against all. The result has the shape `[queries, passages]`."""
        if passages is not None and not self.is_exact:
            return queries @ self.take(passages).T
        cosines = queries @ self._float32_vectors.T
        return cosines if passages is None else cosines.take(passages, axis=1)

    def find_candidates(self, query: np.ndarray, count: int, passages: np.ndarray | None = None) -> np.ndarray:
        """Return the `count` passages, among `passages` or among all, whose codes are closest to that of `query`."""
        codes = np.asarray(self.codes)
        query_code = _compute_codes(query[None], np.asarray(self.center))[0]
        distances = np.zeros(codes.shape[1], np.uint16)
        for start in range(0, len(distances), _CODES_PER_BLOCK):
            block = slice(start, start + _CODES_PER_BLOCK)
            for words, query_word in zip(codes[:, block], query_code, strict=True):
                distances[block] += np.bitwise_count(words ^ query_word)
        if passages is None:
            return select_top_k(np.negative(distances, dtype=np.float32), count).indices
        return passages[select_top_k(np.negative(distances[passages], dtype=np.float32), count).indices]

    def splice(self, added: np.ndarray, order: np.ndarray) -> VectorTable:
        """Return the rows `order` of these vectors followed by `added`."""
        vectors = np.concatenate([np.asarray(self.vectors), added], dtype=self.vectors.dtype)
        return VectorTable.from_vectors(vectors.take(order, axis=0))


@dataclass(frozen=True, eq=False)
class TermVectors:
    """The dual encoder: a text's vector is the normalized, weighted sum of its terms' vectors.

    Attributes:
        term_ids: The terms that have a vector.
        vectors: Of shape `[len(term_ids), dim]`.
        query_weights: The factor of each of these terms in a query when rescoring, if `search.train` has fitted it.
    """

    term_ids: np.ndarray
    vectors: np.ndarray
    query_weights: np.ndarray | None = None

    def renumber(self, new_term_ids: np.ndarray) -> TermVectors:
        """Replace each term id by its entry in `new_term_ids`, and drop the vector where that is `MISSING`."""
        term_ids = new_term_ids[np.asarray(self.term_ids)]
        is_kept = term_ids != MISSING
        if is_kept.all():
            return TermVectors(term_ids, self.vectors, self.query_weights)
        query_weights = None if self.query_weights is None else np.asarray(self.query_weights)[is_kept]
        return TermVectors(term_ids[is_kept], np.asarray(self.vectors)[is_kept], query_weights)

    def embed_passages(self, weights: sparse.csc_array) -> np.ndarray:
        """Return the vectors of the passages whose BM25 `weights` have the shape `[passages, terms]`."""
        rows = weights[:, np.asarray(self.term_ids)].tocsr()
        term_vectors = np.asarray(self.vectors)
        embeddings = np.empty((rows.shape[0], term_vectors.shape[1]), STORAGE_DTYPE)

        def embed_block(start: int) -> None:
            block = slice(start, start + _ROWS_PER_BLOCK)
            embeddings[block] = l2_normalize(rows[block] @ term_vectors)

        list(map_in_threads(embed_block, range(0, len(embeddings), _ROWS_PER_BLOCK)))
        return embeddings
