"""Read a corpus once into a vocabulary and a temporary file of ids. Memory is proportional to the vocabulary."""

import errno
import hashlib
import json
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.compute import SetLookupOptions

from jaxnets.data.arrow import call_kernel
from jaxnets.data.documents import Chunk
from jaxnets.data.encoding import DOCUMENT_BOUNDARY, EncodedChunk, encode_chunk
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.errors import InputError
from jaxnets.resources import map_in_threads

_SHARD_COUNT = 32  # words are counted one shard at a time, so the many rare ones are never all in memory
_REMOVED_ID = -2
_ID_BYTES = 4
_REWRITE_CHUNK_LENGTH = 1 << 24
_MIN_TOKENS_PER_LOOKUP_WORD = 8  # amortises the hash table of the vocabulary, which Arrow builds for each lookup


@dataclass(frozen=True)
class VocabularyLimits:
    """Which words a corpus keeps. `known_words` need not reach `min_count`."""

    min_count: int = 1
    max_vocab: int | None = None
    known_words: Collection[str] = ()


@dataclass(frozen=True)
class CorpusSummary:
    """How many tokens and words were read, and how many `min_count` (rare) and `max_vocab` (surplus) removed."""

    tokens: int
    words: int
    rare_tokens: int
    rare_words: int
    surplus_tokens: int
    surplus_words: int


class IdFile:
    """An array of int32 ids in a file. Unlike a memory map, it does not count towards the process's memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def read_segments(self, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the concatenated segments, each followed by `DOCUMENT_BOUNDARY`."""
        ids = np.full(int(lengths.sum()) + len(lengths), DOCUMENT_BOUNDARY, np.int32)
        offset = 0
        with self._lock:
            for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
                self._file.seek(_ID_BYTES * start)
                self._file.readinto(ids[offset : offset + length])  # ty: ignore[missing-attribute]
                offset += length + 1
        return ids

    def read_chunks(self, length: int, chunk_length: int) -> Iterator[np.ndarray]:
        """Yield the first `length` ids in chunks."""
        for start in range(0, length, chunk_length):
            yield self.read_segments(np.array([start]), np.array([min(chunk_length, length - start)]))[:-1]

    def write_chunks(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Write and yield each chunk, from the start. `chunks` may read this file if it stays ahead of the writes."""
        offset = 0
        for ids in chunks:
            with self._lock:
                self._file.seek(offset)
                offset += self._file.write(ids.data)
                self._file.flush()
            yield ids


@dataclass(frozen=True)
class Corpus:
    """Word ids in reading order, with `DOCUMENT_BOUNDARY` after each document. Id 0 is the most frequent word.

    Attributes:
        words: The vocabulary.
        counts: The number of tokens of each word.
        summary: What reading found and removed.
        length: The number of ids, boundaries included.
        max_document_length: The number of tokens in the longest document.
        has_text: False if every document was a list of tokens.
        digest: A hash of the words and the ids.
        file: The ids.
        phrase_count: How many of the words the last joining of phrases made.
    """

    words: list[str]
    counts: np.ndarray
    summary: CorpusSummary
    length: int
    max_document_length: int
    has_text: bool
    digest: str
    file: IdFile = field(repr=False)
    phrase_count: int = 0

    def read_chunks(self, chunk_length: int) -> Iterator[np.ndarray]:
        """Yield all ids in chunks."""
        return self.file.read_chunks(self.length, chunk_length)

    def rewrite(self, chunks: Iterable[np.ndarray], words: list[str], limits: VocabularyLimits) -> Corpus:
        """Return a corpus of `chunks`, which hold ids of `words`. It overwrites the file, which invalidates `self`."""
        id_counts = np.zeros(1 + len(words), np.int64)
        for ids in self.file.write_chunks(chunks):
            id_counts += np.bincount(ids + 1, minlength=len(id_counts))
        counts = id_counts[1:]
        all_words = pa.array(words)
        selection = _select_words([[_WordCounts(all_words.filter(counts > 0), counts[counts > 0])]], limits)

        written_chunks = self.file.read_chunks(int(id_counts.sum()), _REWRITE_CHUNK_LENGTH)
        encoded_chunks = (EncodedChunk(all_words, ids) for ids in written_chunks)
        written = _write_ids(encoded_chunks, selection.words, self.file, [self.digest])
        return replace(self, words=selection.words, counts=selection.counts, **written._asdict())


class _WordCounts(NamedTuple):
    words: pa.StringArray
    counts: np.ndarray


class _CountedChunk(NamedTuple):
    encoded: EncodedChunk
    shards: list[_WordCounts]
    is_text: bool


class _Selection(NamedTuple):
    words: list[str]
    counts: np.ndarray
    summary: CorpusSummary


class _WrittenIds(NamedTuple):
    length: int
    max_document_length: int
    digest: str


class _SpillFile[Value]:
    """Objects that wait in a private temporary file, addressed by their offset."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def append(self, value: Value) -> int:
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(value, self._file)
        return offset

    def read(self, offset: int) -> Value:
        self._file.seek(offset)
        return pickle.load(self._file)


def _assign_shards(words: pa.StringArray) -> np.ndarray:
    """Return each word's shard: the sum of its bytes, modulo the number of shards."""
    _, offset_buffer, data_buffer = words.buffers()
    data = np.frombuffer(data_buffer or b"", np.uint8)
    byte_sums = np.cumulative_sum(data, dtype=np.uint8, include_initial=True)
    offsets = np.frombuffer(offset_buffer, np.int32, len(words) + 1)
    return np.diff(byte_sums[offsets]) % _SHARD_COUNT


def _count_chunk(chunk: Chunk, tokenizer: Tokenizer) -> _CountedChunk:
    encoded = encode_chunk(chunk, tokenizer)
    counts = np.bincount(encoded.ids + 1, minlength=len(encoded.words) + 1)[1:]
    shard_ids = _assign_shards(encoded.words)
    order = np.argsort(shard_ids, stable=True)
    offsets = np.searchsorted(shard_ids[order], np.arange(_SHARD_COUNT + 1))
    shard_rows = [order[start:end] for start, end in pairwise(offsets)]
    shards = [_WordCounts(encoded.words.take(rows), counts[rows]) for rows in shard_rows]
    return _CountedChunk(encoded, shards, isinstance(chunk, str))


def _sum_counts(parts: Sequence[_WordCounts]) -> _WordCounts:
    encoded = pa.concat_arrays([part.words.cast(pa.large_string()) for part in parts]).dictionary_encode()
    counts = np.bincount(encoded.indices.to_numpy(), np.concatenate([part.counts for part in parts]))
    return _WordCounts(encoded.dictionary, counts.astype(np.int64))


def _select_words(shards: Iterable[Sequence[_WordCounts]], limits: VocabularyLimits) -> _Selection:
    """Return the words within `limits`, by descending count and then alphabetically."""
    frequent_parts = []
    token_count = 0
    word_count = 0
    max_count = 0
    for words, counts in map(_sum_counts, shards):
        is_kept = counts >= limits.min_count
        if limits.known_words:
            is_kept |= np.array([word in limits.known_words for word in words.to_pylist()], bool)
        frequent_parts.append(pa.table({"word": words.filter(is_kept), "count": counts[is_kept]}))
        token_count += int(counts.sum())
        word_count += len(counts)
        max_count = max(max_count, int(counts.max(initial=0)))
    if not token_count:
        raise InputError("the corpus is empty: it holds no words")
    frequent = pa.concat_tables(frequent_parts).sort_by([("count", "descending"), ("word", "ascending")])
    if not len(frequent):
        raise InputError(
            f"no word occurs at least {limits.min_count:,} times; the most frequent of the corpus's {word_count:,} "
            f"words occurs {max_count:,} times. Lower `min_count` or add text"
        )

    counts = frequent["count"].to_numpy()
    kept_count = limits.max_vocab or len(counts)
    summary = CorpusSummary(
        tokens=token_count,
        words=word_count,
        rare_tokens=token_count - int(counts.sum()),
        rare_words=word_count - len(counts),
        surplus_tokens=int(counts[kept_count:].sum()),
        surplus_words=len(counts[kept_count:]),
    )
    return _Selection(frequent["word"][:kept_count].to_pylist(), counts[:kept_count], summary)


def _batch_chunks(chunks: Iterable[EncodedChunk], min_length: int) -> Iterator[list[EncodedChunk]]:
    batch = []
    length = 0
    for chunk in chunks:
        batch.append(chunk)
        length += len(chunk.ids)
        if length >= min_length:
            yield batch
            batch = []
            length = 0
    yield batch


def _translate_ids(chunks: Iterable[EncodedChunk], vocabulary: list[str]) -> Iterator[np.ndarray]:
    """Yield each chunk's ids in `vocabulary`, without the tokens of other words."""
    lookup_options = SetLookupOptions(pa.array(vocabulary, pa.string()))

    def translate_batch(batch: list[EncodedChunk]) -> list[np.ndarray]:
        words = pa.chunked_array([chunk.words for chunk in batch], pa.string())
        word_ids = call_kernel("index_in", words, options=lookup_options).fill_null(_REMOVED_ID).to_numpy()
        translated = []
        for chunk in batch:
            chunk_word_ids, word_ids = np.split(word_ids, [len(chunk.words)])
            ids = np.append(chunk_word_ids, np.int32(DOCUMENT_BOUNDARY)).take(chunk.ids)
            translated.append(ids[ids != _REMOVED_ID])
        return translated

    batches = _batch_chunks(chunks, _MIN_TOKENS_PER_LOOKUP_WORD * len(vocabulary))
    return chain.from_iterable(map_in_threads(translate_batch, batches))


def _drop_empty_documents(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    follows_boundary = True
    for ids in filter(len, chunks):
        is_boundary = ids == DOCUMENT_BOUNDARY
        is_empty = is_boundary & np.append(follows_boundary, is_boundary[:-1])
        follows_boundary = is_boundary[-1]
        yield ids[~is_empty] if is_empty.any() else ids


def _write_ids(chunks: Iterable[EncodedChunk], words: list[str], file: IdFile, salt: list[object]) -> _WrittenIds:
    """Write `chunks` as ids of `words`. The digest also covers `words` and `salt`; checkpoints depend on it."""
    digest = hashlib.sha256(json.dumps([words, *salt]).encode())
    length = 0
    max_document_length = 0
    last_boundary = -1
    for ids in file.write_chunks(_drop_empty_documents(_translate_ids(chunks, words))):
        digest.update(ids.data)
        boundaries = np.append(last_boundary, length + np.flatnonzero(ids == DOCUMENT_BOUNDARY))
        max_document_length = max(max_document_length, int(np.diff(boundaries).max(initial=0)) - 1)
        last_boundary = int(boundaries[-1])
        length += len(ids)
    return _WrittenIds(length, max_document_length, digest.hexdigest())


def _build_corpus(
    chunks: Iterable[_CountedChunk], limits: VocabularyLimits, on_tokens: Callable[[int], object] | None, file: IdFile
) -> Corpus:
    with tempfile.TemporaryFile() as temp_file:
        spilled_chunks = _SpillFile[EncodedChunk](temp_file)
        spilled_counts = _SpillFile[_WordCounts](temp_file)
        chunk_offsets = []
        count_offsets = []
        has_text = False
        for chunk in chunks:
            chunk_offsets.append(spilled_chunks.append(chunk.encoded))
            count_offsets.append([spilled_counts.append(shard) for shard in chunk.shards])
            has_text |= chunk.is_text
            if on_tokens:
                on_tokens(sum(int(shard.counts.sum()) for shard in chunk.shards))

        shards = (list(map(spilled_counts.read, offsets)) for offsets in zip(*count_offsets, strict=True))
        words, counts, summary = _select_words(shards, limits)
        written = _write_ids(map(spilled_chunks.read, chunk_offsets), words, file, [summary.tokens, summary.words])
    pa.default_memory_pool().release_unused()
    return Corpus(words, counts, summary, has_text=has_text, file=file, **written._asdict())


@contextmanager
def open_corpus(
    chunks: Iterable[Chunk],
    tokenizer: Tokenizer,
    limits: VocabularyLimits | None = None,
    on_tokens: Callable[[int], object] | None = None,
) -> Generator[Corpus]:
    """Read a corpus into a temporary file that lasts until the block ends.

    Args:
        chunks: The text, as `CorpusReader.read_chunks` yields it. It is read once.
        tokenizer: The rules that split text.
        limits: Which words to keep. By default, all.
        on_tokens: Called with the number of tokens in each chunk that has been read.
    """
    counted_chunks = map_in_threads(partial(_count_chunk, tokenizer=tokenizer), chunks)
    with tempfile.TemporaryFile() as file:
        try:
            corpus = _build_corpus(counted_chunks, limits or VocabularyLimits(), on_tokens, IdFile(file))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(
                f"no space for the corpus's ids in {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to a directory with about 10 bytes free for each token"
            ) from error
        yield corpus
