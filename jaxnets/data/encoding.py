"""Encode a chunk of text as ids in a vocabulary of its own, with Arrow's string kernels."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from jaxnets.data.arrow import call_kernel
from jaxnets.data.tokenizer import SEPARATOR, Tokenizer
lazy from jaxnets.data.documents import Chunk

DOCUMENT_BOUNDARY = -1
"""The id that follows the last token of a document."""


class EncodedChunk(NamedTuple):
    """`ids` index `words`, except for `DOCUMENT_BOUNDARY`."""

    words: pa.StringArray
    ids: np.ndarray


def _factorize(tokens: pa.Array) -> EncodedChunk:
    """Assign ids in order of first occurrence. A null becomes `DOCUMENT_BOUNDARY`."""
    encoded = tokens.dictionary_encode()
    return EncodedChunk(encoded.dictionary, encoded.indices.fill_null(DOCUMENT_BOUNDARY).to_numpy())


def _tokenize_fields(fields: pa.StringArray, tokenizer: Tokenizer) -> tuple[pa.StringArray, pa.ListArray]:
    """Tokenize whitespace-delimited fields. Returns the distinct tokens, and the token ids of each field."""
    # A field of ASCII letters and digits is one token, and needs no Python.
    is_simple = call_kernel("ascii_is_alnum", fields).to_numpy(zero_copy_only=False)
    simple_tokens = fields.filter(is_simple)
    if tokenizer is Tokenizer.WORDS:
        simple_tokens = call_kernel("ascii_lower", simple_tokens)

    other_fields = fields.filter(~is_simple).to_pylist()
    is_boundary = np.array([field == SEPARATOR for field in other_fields], bool)
    text = "".join(f"{'' if field == SEPARATOR else field} {SEPARATOR} " for field in other_fields)
    other_tokens = [None if token == SEPARATOR else token for token in tokenizer.tokenize_with_separators(text)]

    # A null terminates the tokens of each other field. It is kept only for the field that marks a line's end.
    words, token_ids = _factorize(pa.concat_arrays([simple_tokens, pa.array(other_tokens, pa.string())]))
    terminators = np.flatnonzero(token_ids == DOCUMENT_BOUNDARY)
    other_lengths = np.diff(terminators, prepend=len(simple_tokens) - 1) - np.where(is_boundary, 0, 1)
    lengths = np.concatenate([np.ones(len(simple_tokens), int), other_lengths])
    offsets = np.cumulative_sum(lengths, dtype=np.int32, include_initial=True)
    field_tokens = pa.ListArray.from_arrays(offsets, np.delete(token_ids, terminators[~is_boundary]))
    original_order = np.argsort(np.argsort(~is_simple, stable=True))
    return words, field_tokens.take(original_order)


def encode_chunk(chunk: Chunk, tokenizer: Tokenizer) -> EncodedChunk:
    """Encode a chunk, running the tokenizer once on each distinct field rather than on the whole text.

    Args:
        chunk: Text in which a line feed ends a document, or tokens among which `None` does.
        tokenizer: The rules that split text. Tokens are used as they are.

    Returns:
        The chunk's distinct words, and its int32 ids with `DOCUMENT_BOUNDARY` after each document.
    """
    if not isinstance(chunk, str):
        return _factorize(pa.array(chunk, pa.string()))
    # JSON can encode a lone surrogate, which is not valid UTF-8.
    text = chunk.encode(errors="replace").replace(b"\n", f" {SEPARATOR} ".encode())
    fields, field_ids = _factorize(call_kernel("ascii_split_whitespace", pa.array([text]).view(pa.string())).values)
    words, field_tokens = _tokenize_fields(fields, tokenizer)
    return EncodedChunk(words, field_tokens.take(field_ids).flatten().to_numpy())
