"""Collocations as single tokens, such as new_york."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

lazy from jaxnets.data.corpus import Corpus, VocabularyLimits
lazy from jaxnets.data.encoding import DOCUMENT_BOUNDARY
lazy from jaxnets.data.ragged import pack_id_pairs

JOINER = "_"
_CHUNK_LENGTH = 1 << 22
_MIN_PHRASE_COUNT = 5  # pointwise mutual information overrates rarer pairs


def _pack_bigrams(ids: np.ndarray) -> np.ndarray:
    """Return a key for each id and the next. It is negative across a document boundary."""
    return pack_id_pairs(ids[:-1], ids[1:])


def _count_bigrams(corpus: Corpus, word_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted keys and the counts of the bigrams of the first `word_count` words."""
    keys = np.empty(0, np.int64)
    counts = np.empty(0, np.int64)
    ids = np.empty(0, np.int32)
    for chunk in corpus.read_chunks(_CHUNK_LENGTH):
        ids = np.append(ids[-1:], chunk)
        bigrams = _pack_bigrams(np.where(ids < word_count, ids, DOCUMENT_BOUNDARY))
        chunk_keys, chunk_counts = np.unique(bigrams[bigrams >= 0], return_counts=True)
        indices = keys.searchsorted(chunk_keys)
        is_new = np.append(keys, [-1])[indices] != chunk_keys
        counts[indices[~is_new]] += chunk_counts[~is_new]
        keys = np.insert(keys, indices[is_new], chunk_keys[is_new])
        counts = np.insert(counts, indices[is_new], chunk_counts[is_new])
    return keys, counts


def _find_phrases(corpus: Corpus, limits: VocabularyLimits, threshold: float) -> dict[int, str]:
    """Return the bigrams, by key, that are known words or have a normalised PMI (Bouma 2009) above `threshold`."""
    min_count = max(limits.min_count, _MIN_PHRASE_COUNT)
    word_count = len(corpus.words) if limits.known_words else int(np.sum(corpus.counts >= min_count))
    keys, counts = _count_bigrams(corpus, word_count)
    first_ids, second_ids = np.divmod(keys, 1 << 32)
    token_count = corpus.counts.sum()
    pmi = np.log(counts / corpus.counts[first_ids] * token_count / corpus.counts[second_ids])
    is_phrase = (pmi / np.log(token_count / counts) > threshold) & (counts >= min_count) & (first_ids != second_ids)

    phrases = {}
    for index in range(len(keys)) if limits.known_words else np.flatnonzero(is_phrase).tolist():
        phrase = corpus.words[first_ids[index]] + JOINER + corpus.words[second_ids[index]]
        if is_phrase[index] or phrase in limits.known_words:
            phrases[int(keys[index])] = phrase
    return phrases


def _replace_bigrams(corpus: Corpus, keys: np.ndarray, phrase_ids: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the corpus's ids with each bigram in the sorted `keys` replaced. Of two that overlap, the first wins."""
    pending = np.empty(0, np.int32)  # a chunk's last id, which may pair with the next chunk's first
    for chunk in corpus.read_chunks(_CHUNK_LENGTH):
        ids = np.append(pending, chunk)
        bigrams = _pack_bigrams(ids)
        key_indices = keys.searchsorted(bigrams).clip(max=len(keys) - 1)
        matches = np.flatnonzero(keys[key_indices] == bigrams)
        run_starts = np.maximum.accumulate(np.where(np.diff(matches, prepend=-2) > 1, matches, 0))
        matches = matches[(matches - run_starts) % 2 == 0]
        ends_in_phrase = len(ids) - 2 in matches[-1:]
        ids[matches] = phrase_ids[key_indices[matches]]
        ids = np.delete(ids, matches + 1)
        finished, pending = np.split(ids, [len(ids) if ends_in_phrase else -1])
        yield finished
    yield pending


def join_corpus_phrases(corpus: Corpus, limits: VocabularyLimits, threshold: float) -> Corpus:
    """Replace each collocation of two words by one word.

    Args:
        corpus: The corpus, whose file is overwritten.
        limits: Which words the new corpus keeps. A bigram among its `known_words` is always joined.
        threshold: The normalised pointwise mutual information that a bigram must exceed.
    """
    phrases = _find_phrases(corpus, limits, threshold)
    if not phrases:
        return replace(corpus, phrase_count=0)
    word_ids = {word: word_id for word_id, word in enumerate(corpus.words)}
    phrase_ids = np.array([word_ids.setdefault(phrase, len(word_ids)) for phrase in phrases.values()])
    joined = corpus.rewrite(_replace_bigrams(corpus, np.array(list(phrases)), phrase_ids), list(word_ids), limits)
    return replace(joined, phrase_count=len(set(phrases.values()).intersection(joined.words)))


def join_phrases(tokens: list[str], vocabulary: Container[str], max_length: int) -> list[str]:
    """Greedily join the longest runs of up to `max_length` tokens that are phrases in `vocabulary`.

    >>> join_phrases(["in", "new", "york", "city"], {"new_york"}, 4)
    ['in', 'new_york', 'city']
    """
    joined = []
    start = 0
    while start < len(tokens):
        end = min(start + max_length, len(tokens))
        while end > start + 1 and JOINER.join(tokens[start:end]) not in vocabulary:
            end -= 1
        joined.append(JOINER.join(tokens[start:end]))
        start = end
    return joined
