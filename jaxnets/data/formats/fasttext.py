"""fastText's binary models (Bojanowski et al. 2017), and the hash that maps its character n-grams to rows."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnets.data.sources import Source
from jaxnets.errors import InputError, warn_input
from jaxnets.resources import check_memory

END_OF_SENTENCE = "</s>"
"""The one word that has no n-grams."""

_MAGIC = (793712314).to_bytes(4, "little")
_MAX_VERSION = 12
_SUPERVISED_MODEL = 3
_FNV_OFFSET = 2166136261
_FNV_PRIME = np.uint32(16777619)
_MAX_WORD_BYTES = 1 << 20
_MAX_NGRAM_LENGTH = 100  # far above any real setting; a larger value means a damaged header


class FastTextModel(NamedTuple):
    """The input layer of a fastText model.

    Attributes:
        words: The vocabulary, without labels.
        counts: Each word's count in the training text.
        word_rows: Each word's own row, of shape `[len(words), dim]`. Its vector also averages in its n-grams' rows.
        bucket_rows: The n-grams' rows by hash bucket, of shape `[bucket_count, dim]`.
        min_length: The length of the shortest n-gram, in characters.
        max_length: The length of the longest n-gram, or 0 if the model has none.
    """

    words: list[str]
    counts: np.ndarray
    word_rows: np.ndarray
    bucket_rows: np.ndarray
    min_length: int
    max_length: int


class Ngrams(NamedTuple):
    """For each occurrence of an n-gram, the index of its word and its hash."""

    word_indices: np.ndarray
    hashes: np.ndarray


def hash_ngrams(words: Sequence[str], min_length: int, max_length: int) -> Ngrams:
    """Return fastText's 32-bit FNV-1a hashes of the character n-grams of each `<word>`."""
    data = np.frombuffer("".join(f"<{word}>" for word in words).encode(errors="replace"), np.int8)
    signed_bytes = data.astype(np.uint32)  # fastText extends the sign of each byte
    starts = np.flatnonzero(data & -64 != -128)  # any byte but 10xxxxxx starts a character
    byte_counts = np.diff(starts, append=len(data))
    word_lengths = np.array([len(word) + 2 for word in words], int)
    word_indices = np.repeat(np.arange(len(words)), word_lengths)
    remaining_lengths = np.cumsum(word_lengths)[word_indices] - np.arange(len(starts))

    hashes = np.full(len(starts), _FNV_OFFSET, np.uint32)
    parts = [Ngrams(word_indices[:0], hashes[:0])]
    for length in range(1, min(max_length, len(starts)) + 1):
        last_starts = starts[length - 1 :]
        hashes = (hashes[: len(last_starts)] ^ signed_bytes[last_starts]) * _FNV_PRIME
        for byte_index in range(1, byte_counts.max()):
            is_longer = byte_counts[length - 1 :] > byte_index
            hashes[is_longer] = (hashes[is_longer] ^ signed_bytes[last_starts[is_longer] + byte_index]) * _FNV_PRIME
        is_ngram = remaining_lengths[: len(hashes)] >= length
        if length == 1:  # a bracket alone is no n-gram
            is_ngram &= (remaining_lengths > 1) & (remaining_lengths < word_lengths[word_indices])
        if length >= min_length:
            parts.append(Ngrams(word_indices[: len(hashes)][is_ngram], hashes[is_ngram]))
    return Ngrams._make(map(np.concatenate, zip(*parts, strict=True)))


class _ByteReader:
    """Reads records from a stream of chunks."""

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self._chunks = source.read_chunks()
        self._buffer = b""
        self._offset = 0

    def _extend_buffer(self) -> None:
        chunk = next(self._chunks, None)
        if chunk is None or len(self._buffer) - self._offset > _MAX_WORD_BYTES:
            raise InputError(f"{self.name} is cut off or damaged")
        self._buffer = self._buffer[self._offset :] + chunk
        self._offset = 0

    def read_values(self, layout: str) -> tuple[int, ...]:
        size = struct.calcsize(layout)
        while self._offset + size > len(self._buffer):
            self._extend_buffer()
        self._offset += size
        return struct.unpack_from(layout, self._buffer, self._offset - size)

    def read_string(self) -> bytes:
        while (end := self._buffer.find(b"\0", self._offset)) < 0:
            self._extend_buffer()
        string = self._buffer[self._offset : end]
        self._offset = end + 1
        return string

    def read_matrix(self, row_count: int, dim: int) -> np.ndarray:
        matrix = np.empty((row_count, dim), "<f4")
        unfilled = matrix.reshape(-1).view(np.uint8)
        while len(unfilled):
            if self._offset == len(self._buffer):
                self._extend_buffer()
            size = min(len(unfilled), len(self._buffer) - self._offset)
            unfilled[:size] = np.frombuffer(self._buffer, np.uint8, size, self._offset)
            unfilled = unfilled[size:]
            self._offset += size
        if matrix.size and not np.isfinite([matrix.min(), matrix.max()]).all():
            raise InputError(f"{self.name} holds numbers that are not finite")
        return matrix


def is_fasttext_model(source: Source) -> bool:
    """Return whether `source` starts as a fastText binary model does."""
    return source.peek_bytes().startswith(_MAGIC)


def _decode_words(entries: Sequence[bytes], name: str, encoding: str) -> list[str]:
    """Decode the vocabulary. Published models hold a few invalid byte sequences, which are escaped."""
    words = [entry.decode(encoding, "backslashreplace") for entry in entries]
    invalid_count = sum("\\x" in word and b"\\x" not in entry for word, entry in zip(words, entries, strict=True))
    if invalid_count:
        warn_input(f"{name}: {invalid_count:,} words are not {encoding}, so their bytes are escaped; see `encoding`")
    return words


def read_fasttext_model(source: Source, encoding: str = "utf-8") -> FastTextModel:
    """Read the vocabulary and the input layer of a `.bin` model. The output layer is not read."""
    reader = _ByteReader(source)
    (version,) = reader.read_values("<4xi")
    if version > _MAX_VERSION:
        raise InputError(f"{source.name} has version {version} of fastText's format; at most {_MAX_VERSION} is read")
    # The skipped bytes are training settings and totals.
    dim, model_type, bucket_count, min_length, max_length = reader.read_values("<i24x4i12x")
    entry_count, word_count, pruned_count = reader.read_values("<2i12xq")
    if version < _MAX_VERSION and model_type == _SUPERVISED_MODEL:
        max_length = 0  # as in fastText: these models predate n-grams in classifiers

    entries = []
    counts = []
    for _ in range(entry_count):
        entries.append(reader.read_string())
        counts += reader.read_values("<qx")
    if pruned_count >= 0 or reader.read_values("<?")[0]:
        raise InputError(f"{source.name} is a quantized fastText model (.ftz); open the .bin that it was made from")

    shape = reader.read_values("<2q")
    is_consistent = shape == (word_count + bucket_count, dim) and 0 < word_count <= entry_count
    if not is_consistent or dim < 1 or bucket_count < 0 or not 0 <= max_length <= _MAX_NGRAM_LENGTH:
        raise InputError(f"{source.name} is damaged: its header does not match its matrix of shape {shape}")
    check_memory(4 * shape[0] * dim, f"{source.name}: its {shape[0]:,} vectors of {dim:,} numbers", "use its .vec file")
    return FastTextModel(
        words=_decode_words(entries[:word_count], source.name, encoding),
        counts=np.array(counts[:word_count], np.int64),
        word_rows=reader.read_matrix(word_count, dim),
        bucket_rows=reader.read_matrix(bucket_count, dim),
        min_length=min_length,
        max_length=max_length if bucket_count else 0,
    )
