"""The analyzer, which turns documents and queries into index terms."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import batched, chain, count
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import Stemmer  # ty: ignore[import-not-found]

from jaxnets.errors import InputError
from jaxnets.search.language import NO_LANGUAGE, get_stop_words
from jaxnets.search.spelling import SortedWords, WordMatcher
from jaxnets.search.tokens import Token, TokenKind, fold_accents, tokenize_chunk, tokenize_chunk_version_1

LATEST_VERSION = 2
STOP_PREFIX = "~"
"""Marks the term of a stop word, which therefore differs from every stem."""

# Query weights, relative to a word as typed.
_WEIGHTS_BY_KIND = {TokenKind.WORD: 1.0, TokenKind.IDENTIFIER: 1.0, TokenKind.HYPHENATED: 0.3, TokenKind.NGRAM: 1.0}
_CORRECTION_WEIGHT = 0.9
_COMPOUND_WEIGHT = 0.4

_MAX_SHORT_QUERY_LENGTH = 6  # in terms; a short query can afford, and needs, the slower spelling correction
_COMPOUNDING_LANGUAGES = frozenset({"danish", "dutch", "estonian", "finnish", "german", "norwegian", "swedish"})
# Fragments of contractions in the English stop word list that are also words, as in "T cell" and "vitamin D".
_ENGLISH_CONTENT_WORDS = frozenset({"d", "don", "haven", "m", "ma", "o", "s", "t", "won", "y"})
_CHUNK_CACHE_SIZE = 1 << 16
_TEXTS_PER_BATCH = 1 << 12


class Lexicon(Protocol):
    """An index's terms and unstemmed words. It must be hashable and support weak references."""

    @property
    def words(self) -> SortedWords: ...

    @property
    def word_counts(self) -> Sequence[int] | np.ndarray: ...

    def find_term(self, term: str, /) -> int:
        """Return the id of `term`, or -1."""


class AnalyzedTexts(NamedTuple):
    """The terms of a batch of texts.

    Attributes:
        terms: The distinct terms.
        term_ids: All texts' terms, concatenated, as indices into `terms`.
        lengths: The number of terms in each text.
        words: The distinct unstemmed words.
        word_counts: The number of occurrences of each word.
    """

    terms: list[str]
    term_ids: np.ndarray
    lengths: np.ndarray
    words: list[str]
    word_counts: np.ndarray


class AnalyzedQuery(NamedTuple):
    """A query's terms, which may repeat or be absent from the index.

    Attributes:
        terms: The terms.
        weights: The factor of each term's BM25 weight.
        corrections: The replacement for each misspelled word.
    """

    terms: list[str]
    weights: list[float]
    corrections: dict[str, str]


class _Term(NamedTuple):
    text: str
    weight: float
    token: Token


_word_matchers: WeakKeyDictionary[Lexicon, WordMatcher] = WeakKeyDictionary()


def _get_word_matcher(lexicon: Lexicon) -> WordMatcher:
    if lexicon not in _word_matchers:
        _word_matchers[lexicon] = WordMatcher(lexicon.words, lexicon.word_counts)
    return _word_matchers[lexicon]


def is_stop_term(term: str) -> bool:
    """Return whether `term` stands for a stop word."""
    return term.startswith(STOP_PREFIX)


class _IdTable(NamedTuple):
    """A list of ids for each row, stored flat."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_rows[Key](cls, rows: Iterable[Sequence[Key]], ids_by_key: defaultdict[Key, int]) -> _IdTable:
        """Replace each key in `rows` by its id. `ids_by_key` assigns ids to new keys."""
        rows = list(rows)
        ids = np.fromiter(map(ids_by_key.__getitem__, chain.from_iterable(rows)), np.int32)
        return cls(ids, np.cumulative_sum(np.fromiter(map(len, rows), np.int64), include_initial=True))

    def expand(self, table: _IdTable) -> _IdTable:
        """Replace each id by its row of `table`."""
        starts = table.offsets[self.ids]
        lengths = table.offsets[1:][self.ids] - starts
        offsets = np.cumulative_sum(lengths, include_initial=True)
        indices = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return _IdTable(table.ids[indices], offsets[self.offsets])


@dataclass(frozen=True)
class Analyzer:
    """Tokenization, case and accent folding, stop words and Snowball stemming.

    Version 1 is the analyzer of format 1 indexes. Version 2 also indexes stop words, identifiers both whole and by
    their parts, and single Han characters, and folds accents in every language.

    Attributes:
        language: A Snowball language, or `"none"`.
        stop_words: Case-folded words that a query ignores unless it has no others.
        version: The version of the rules.

    >>> Analyzer("english", ["of"]).analyze("Café's layers of max_size")
    ['cafe', 'layer', '~of', 'max', 'size', 'maxsiz']
    """

    language: str
    stop_words: Sequence[str]
    version: int = LATEST_VERSION

    def __post_init__(self) -> None:
        if self.version not in range(1, LATEST_VERSION + 1):
            raise InputError(f"analyzer version {self.version!r} is not supported; upgrade jaxnets")

    def __getstate__(self) -> dict[str, object]:
        """Exclude the caches from a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_language(cls, language: str) -> Analyzer:
        """Create the latest analyzer for a Snowball language name."""
        content_words = _ENGLISH_CONTENT_WORDS if language == "english" else ()
        return cls(language, [word for word in get_stop_words(language) if word not in content_words])

    @cached_property
    def _stop_word_set(self) -> frozenset[str]:
        return frozenset(self.stop_words if self.version == 1 else map(fold_accents, self.stop_words))

    def _tokenize_chunk(self, chunk: str) -> list[Token]:
        if self.version == 1:
            return tokenize_chunk_version_1(chunk, self._stop_word_set, self.language)
        return tokenize_chunk(chunk, self._stop_word_set)

    def _stem_words(self, words: Iterable[str]) -> Iterator[tuple[str, ...]]:
        """Yield the terms of each word."""
        # A stemmer is not thread-safe, so each call has its own.
        stem_word = str if self.language == NO_LANGUAGE else Stemmer.Stemmer(self.language, 0).stemWord
        for word in words:
            if self.version == 1:
                yield (stem_word(word),)
            elif (folded := fold_accents(word)) in self._stop_word_set:
                yield (STOP_PREFIX + folded,)
            elif folded == word:
                yield (stem_word(word) or word,)
            else:
                # The first stem matches a query typed without accents; the second has the stemmer's full accuracy.
                yield tuple(filter(None, dict.fromkeys([stem_word(folded), fold_accents(stem_word(word))])))

    @cached_property
    def _analyze_chunk(self) -> Callable[[str], list[_Term]]:
        """A memoized function from a whitespace-free string to its terms."""

        def analyze_chunk(chunk: str) -> list[_Term]:
            tokens = self._tokenize_chunk(chunk)
            return [
                _Term(stem, _WEIGHTS_BY_KIND[token.kind] / len(stems), token)
                for token, stems in zip(tokens, self._stem_words(token.text for token in tokens), strict=True)
                for stem in stems
            ]

        return lru_cache(_CHUNK_CACHE_SIZE)(analyze_chunk)

    def analyze(self, text: str) -> list[str]:
        """Return the terms of a document's text, in order."""
        return [term.text for chunk in text.split() for term in self._analyze_chunk(chunk)]

    def analyze_batch(self, texts: Iterable[str]) -> AnalyzedTexts:
        """Analyze many texts. Each distinct chunk is tokenized once, and each distinct token stemmed once."""
        chunk_ids = defaultdict(count().__next__)
        token_ids = defaultdict(count().__next__)
        term_ids = defaultdict(count().__next__)
        batches = [
            _IdTable.from_rows(map(str.split, batch), chunk_ids)
            for batch in batched(texts, _TEXTS_PER_BATCH, strict=False)
        ] or [_IdTable.from_rows([], chunk_ids)]
        chunk_tokens = _IdTable.from_rows(map(self._tokenize_chunk, chunk_ids), token_ids)
        token_terms = _IdTable.from_rows(self._stem_words(token.text for token in token_ids), term_ids)
        chunk_terms = chunk_tokens.expand(token_terms)
        text_terms = [batch.expand(chunk_terms) for batch in batches]

        chunk_counts = np.bincount(np.concatenate([batch.ids for batch in batches]))
        token_counts = np.bincount(chunk_tokens.ids, np.repeat(chunk_counts, np.diff(chunk_tokens.offsets)))
        is_word = [token.kind is TokenKind.WORD and token.text.isalpha() for token in token_ids]
        return AnalyzedTexts(
            terms=list(term_ids),
            term_ids=np.concatenate([batch.ids for batch in text_terms]),
            lengths=np.concatenate([np.diff(batch.offsets) for batch in text_terms]),
            words=[token.text for token, is_kept in zip(token_ids, is_word, strict=True) if is_kept],
            word_counts=token_counts[np.array(is_word, bool)].astype(np.int64),
        )

    def _select_query_terms(self, text: str) -> list[_Term]:
        """Drop stop words, unless they are in capitals ("WHO guidelines") or the query has no other words."""
        all_terms = []
        selected_terms = []
        is_mixed_case = not text.isupper()
        for chunk in text.split():
            terms = self._analyze_chunk(chunk)
            all_terms += terms
            if is_mixed_case and chunk.isupper() and len(terms) == 1 and len(terms[0].token.text) > 1:
                selected_terms += terms
            else:
                selected_terms += [term for term in terms if not term.text.startswith(STOP_PREFIX)]
        return selected_terms or all_terms

    def _add_words(self, query: AnalyzedQuery, words: Iterable[str], weight: float) -> None:
        """Append the terms of `words` to `query`, except stop words and terms that it has."""
        for word in words:
            for term in self._analyze_chunk(word):
                if not is_stop_term(term.text) and term.text not in query.terms:
                    query.terms.append(term.text)
                    query.weights.append(weight * term.weight)

    def analyze_query(self, text: str, lexicon: Lexicon, *, spelling: bool = True) -> AnalyzedQuery:
        """Return a query's weighted terms, expanded with compounds and close spellings from `lexicon`.

        Args:
            text: The query, without operators.
            lexicon: The index's terms and words.
            spelling: Whether to correct the words that the index lacks.
        """
        terms = self._select_query_terms(text)
        query = AnalyzedQuery([term.text for term in terms], [term.weight for term in terms], {})
        if self.version == 1:
            return query
        words = [term for term in terms if term.token.kind is TokenKind.WORD]
        known_words = {term.token.text for term in words if lexicon.find_term(term.text) >= 0}
        is_short = len(terms) <= _MAX_SHORT_QUERY_LENGTH
        is_compounding = self.language in _COMPOUNDING_LANGUAGES
        for term in words:
            word = term.token.text
            if word in known_words and not is_compounding:
                continue
            matcher = _get_word_matcher(lexicon)
            compounds = matcher.find_compounds(term.text) if is_compounding else []
            self._add_words(query, compounds, _COMPOUND_WEIGHT)
            is_unknown = word not in known_words and not compounds
            if spelling and is_unknown and (correction := matcher.correct_word(word, edit_initial=is_short)):
                query.corrections[word] = correction
                self._add_words(query, [correction], _CORRECTION_WEIGHT)
            elif spelling or is_compounding:
                parts = matcher.split_compound(word, allow_linking=is_compounding)
                self._add_words(query, parts, _COMPOUND_WEIGHT)
                if parts and not is_compounding:
                    query.corrections[word] = " ".join(parts)
        return query
