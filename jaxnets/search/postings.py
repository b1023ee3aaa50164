"""The inverted index: sorted terms, and for each term the passages that hold it with their BM25 weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxnets.search.analysis import AnalyzedTexts, is_stop_term
from jaxnets.search.arrays import MISSING, StringArray, compute_offsets, invert_selection

MAX_POSITION = np.iinfo(np.uint8).max
"""Later positions are stored as this."""

# An entry's sort key holds its term id, passage and position, from the high bits to the low.
_PASSAGE_SHIFT = 8
_TERM_SHIFT = 36
_PASSAGE_MASK = (1 << (_TERM_SHIFT - _PASSAGE_SHIFT)) - 1
_MAX_FREQUENCY = np.iinfo(np.uint16).max


class Bm25Parameters(NamedTuple):
    k1: float
    b: float

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Bm25Parameters:
        return cls(settings["k1"], settings["b"])

    def compute_length_norms(self, lengths: np.ndarray) -> np.ndarray:
        """Return `k1 · (1 − b + b · length / mean length)` for each length."""
        relative_lengths = lengths / (lengths.mean() or 1)
        return (self.k1 * (1 - self.b + self.b * relative_lengths)).astype(np.float32)


def compute_idf(frequencies: np.ndarray, count: int) -> np.ndarray:
    """Return Lucene's inverse document frequency of terms that occur in `frequencies` of `count` texts."""
    return np.log1p((count - frequencies + 0.5) / (frequencies + 0.5)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Postings:
    """A sparse matrix of shape `[passages, terms]`, by columns.

    Attributes:
        offsets: The boundaries of each term's entries.
        passages: The passage of each entry, ascending within a term.
        weights: The BM25 weight of each entry.
        frequencies: The term frequency of each entry. Like `positions`, it is empty in an index of format 1.
        positions: The number of tokens in the passage before the term's first occurrence, up to `MAX_POSITION`.
    """

    offsets: np.ndarray
    passages: np.ndarray
    weights: np.ndarray
    frequencies: np.ndarray
    positions: np.ndarray

    def get_span(self, term_id: int) -> slice:
        """Return the range of a term's entries."""
        return slice(*self.offsets[term_id : term_id + 2].tolist())

    def count_passages(self, term_ids: np.ndarray) -> np.ndarray:
        """Return the number of passages that hold each term."""
        return self.offsets[term_ids + 1] - self.offsets[term_ids]


@dataclass(frozen=True, eq=False)
class Lexicon:
    """An index's terms with their postings, and its unstemmed words for spelling correction.

    Attributes:
        terms: Ascending. A term's id is its index here. A term that only has a pretrained vector has no postings.
        postings: The entries of each term.
        words: Ascending.
        word_counts: The number of occurrences of each word.
    """

    terms: StringArray
    postings: Postings
    words: StringArray
    word_counts: np.ndarray

    @classmethod
    def create_empty(cls) -> Lexicon:
        entries = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.uint16), np.empty(0, np.uint8)
        no_strings = StringArray.from_strings()
        return cls(no_strings, Postings(np.zeros(1, np.int64), *entries), no_strings, np.empty(0, np.int64))

    def find_term(self, term: str) -> int:
        """Return the id of `term`, or `MISSING`."""
        return self.terms.find(term)

    def get_frequency(self, term: str) -> int:
        """Return the number of passages that hold `term`."""
        return len(self.find_passages(term))

    def find_passages(self, term: str) -> np.ndarray:
        """Return the passages that hold `term`, in ascending order."""
        term_id = self.find_term(term)
        if term_id == MISSING:
            return np.empty(0, np.int32)
        return self.postings.passages[self.postings.get_span(term_id)]


class LexiconUpdate(NamedTuple):
    """A changed lexicon, and the id in it of each previous term (`MISSING` if dropped) and each added term."""

    lexicon: Lexicon
    old_term_ids: np.ndarray
    added_term_ids: np.ndarray


class _Entries(NamedTuple):
    keys: np.ndarray
    frequencies: np.ndarray


def count_content_terms(analyzed: AnalyzedTexts) -> np.ndarray:
    """Return each text's length for BM25: its number of terms that are not stop words."""
    is_content_term = np.array([not is_stop_term(term) for term in analyzed.terms], bool)
    cumulative_counts = compute_offsets(is_content_term[analyzed.term_ids])
    return np.diff(cumulative_counts[compute_offsets(analyzed.lengths)]).astype(np.int32)


def _count_entries(analyzed: AnalyzedTexts, term_ids: np.ndarray, passages: np.ndarray) -> _Entries:
    """Count the tokens of each (term, passage) pair, and keep the key of the first."""
    keys = np.arange(len(analyzed.term_ids))
    keys -= np.repeat(compute_offsets(analyzed.lengths)[:-1], analyzed.lengths)
    keys.clip(max=MAX_POSITION, out=keys)
    keys |= np.repeat(passages.astype(np.int64) << _PASSAGE_SHIFT, analyzed.lengths)
    keys |= (term_ids.astype(np.int64) << _TERM_SHIFT)[analyzed.term_ids]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (keys[1:] ^ keys[:-1]) > MAX_POSITION
    starts = np.flatnonzero(is_first)
    frequencies = np.diff(starts, append=len(keys)).clip(max=_MAX_FREQUENCY)
    return _Entries(keys[starts], frequencies.astype(np.uint16))


def _keep_entries(postings: Postings, term_ids: np.ndarray, passage_map: np.ndarray) -> _Entries:
    """Renumber the entries of `postings`, and drop those of removed passages."""
    keys = (passage_map.astype(np.int64) << _PASSAGE_SHIFT)[np.asarray(postings.passages)]
    keys |= np.repeat(term_ids.astype(np.int64) << _TERM_SHIFT, np.diff(np.asarray(postings.offsets)))
    keys |= np.asarray(postings.positions)
    is_kept = keys >= 0
    return _Entries(keys[is_kept], np.asarray(postings.frequencies)[is_kept])


def _merge_entries(kept: _Entries, added: _Entries) -> _Entries:
    if not len(kept.keys):
        return added
    positions = np.searchsorted(kept.keys, added.keys)
    keys = np.insert(kept.keys, positions, added.keys)
    return _Entries(keys, np.insert(kept.frequencies, positions, added.frequencies))


def _merge_words(lexicon: Lexicon, added: AnalyzedTexts, removed: AnalyzedTexts) -> tuple[StringArray, np.ndarray]:
    """Return the words and their counts. A word that only removed passages held is dropped."""
    merged = lexicon.words.merge(added.words)
    counts = np.zeros(len(merged.strings), np.int64)
    counts[merged.old_indices] = np.asarray(lexicon.word_counts)
    counts[merged.new_indices] += added.word_counts
    removed_indices = np.fromiter(map(merged.strings.find, removed.words), np.int64)
    is_listed = removed_indices != MISSING
    counts[removed_indices[is_listed]] -= removed.word_counts[is_listed]
    kept_indices = np.flatnonzero(counts > 0)
    return merged.strings.take(kept_indices), counts[kept_indices]


def update_lexicon(
    lexicon: Lexicon,
    *,
    passage_map: np.ndarray,
    added: AnalyzedTexts,
    added_passages: np.ndarray,
    removed: AnalyzedTexts,
    passage_lengths: np.ndarray,
    parameters: Bm25Parameters,
) -> LexiconUpdate:
    """Add and remove passages, and recompute every BM25 weight. No other passage is analyzed again.

    Args:
        lexicon: The current lexicon.
        passage_map: The new index of each current passage, ascending, with `MISSING` for a removed one.
        added: The terms of the added passages.
        added_passages: Their new indices.
        removed: The terms of the removed passages.
        passage_lengths: The length of each passage after the change.
        parameters: BM25's parameters.

    Returns:
        The new lexicon, without the terms and words that only removed passages held.
    """
    terms = lexicon.terms.merge(added.terms)
    entries = _merge_entries(
        _keep_entries(lexicon.postings, terms.old_indices, passage_map),
        _count_entries(added, terms.new_indices, added_passages),
    )
    term_boundaries = np.arange(len(terms.strings) + 1, dtype=np.int64) << _TERM_SHIFT
    passage_counts = np.diff(np.searchsorted(entries.keys, term_boundaries))
    had_passages = np.zeros(len(terms.strings), bool)
    had_passages[terms.old_indices] = np.diff(np.asarray(lexicon.postings.offsets)) > 0
    kept_terms = np.flatnonzero((passage_counts > 0) | ~had_passages)
    passage_counts = passage_counts[kept_terms]

    passages = (entries.keys >> _PASSAGE_SHIFT).astype(np.int32) & _PASSAGE_MASK
    weights = entries.frequencies.astype(np.float32)
    weights /= weights + parameters.compute_length_norms(passage_lengths)[passages]
    weights *= np.repeat(compute_idf(passage_counts, len(passage_lengths)), passage_counts)
    postings = Postings(
        compute_offsets(passage_counts), passages, weights, entries.frequencies, entries.keys.astype(np.uint8)
    )

    term_ids = invert_selection(kept_terms, len(terms.strings))
    updated = Lexicon(terms.strings.take(kept_terms), postings, *_merge_words(lexicon, added, removed))
    return LexiconUpdate(updated, term_ids[terms.old_indices], term_ids[terms.new_indices])
