"""Passage and query vectors from a pretrained encoder, from a user's function, or precomputed."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
lazy from numpy.typing import ArrayLike

from jaxnets.data.formats.trec import escape_id
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.outputs import DEFAULT_MODE, StrPath
from jaxnets.search.dense import STORAGE_DTYPE
from jaxnets.search.options import EncoderSource
from jaxnets.search.sources import compute_text_digest
from jaxnets.serialization import Contents, read_file, write_file
from jaxnets.similarity import l2_normalize
lazy from jaxnets import encoders
lazy from jaxnets.encoders import BiEncoder
lazy from jaxnets.search.model import Index
lazy from jaxnets.training.progress import Progress

_CHECKPOINT_KIND = "encoding checkpoint"
_TEXTS_PER_STEP = 256
_WINDOW_STRIDE = 0.9  # of a window; tokens are not spread evenly over the characters
_PROBE_TEXT = "Which encoder is this?"
_MIN_PROBE_COSINE = 0.999  # allows for another device's rounding

type EncodeFunction = Callable[[list[str]], ArrayLike]


@dataclass(frozen=True)
class EncoderReference:
    """What identifies the encoder of an index's vectors.

    Attributes:
        name: The model's name or absolute path. It is empty for a function.
        revision: Its commit, if it was downloaded.
        fingerprint: The hash of its weights, tokenizer and pooling.
        probe: A function's vector of a fixed text, since a function has no fingerprint.
    """

    name: str = ""
    revision: str | None = None
    fingerprint: str = ""
    probe: Sequence[float] = ()

    def matches(self, other: EncoderReference) -> bool:
        """Return whether both encoders give the same vectors."""
        if self.fingerprint != other.fingerprint or len(self.probe) != len(other.probe):
            return False
        is_equal = list(self.probe) == list(other.probe)
        return is_equal or float(np.dot(self.probe, other.probe)) > _MIN_PROBE_COSINE

    def describe(self) -> str:
        if not self.fingerprint:
            return "a function"
        return f"{self.name} (revision {(self.revision or self.fingerprint)[:12]})"


class _Window(NamedTuple):
    row: int
    text: str
    token_count: int


class PassageEncoder(NamedTuple):
    """An encoder of passages that is ready to run."""

    reference: EncoderReference
    encode: EncodeFunction


def normalize_vectors(values: ArrayLike, count: int, name: str, dim: int | None = None) -> np.ndarray:
    """Check that the parameter `name` gave `count` finite vectors, and scale them to unit length."""
    try:
        vectors = np.asarray(values, np.float32)
    except TypeError, ValueError:
        raise InputError(f"`{name}` must give numeric vectors of one length") from None
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size or dim not in (None, vectors.shape[1]):
        raise InputError(f"`{name}` gave vectors of shape {vectors.shape}; expected ({count}, {dim or 'dim'})")
    if not np.isfinite(vectors).all():
        raise InputError(f"`{name}` gave a vector that is not finite")
    return l2_normalize(vectors)


def _split_windows(model: BiEncoder, texts: Sequence[str]) -> Iterator[_Window]:
    """Cover each text with windows. A window is a suffix of its text, which the model truncates to its limit."""
    remainders = dict(enumerate(texts))
    while remainders:
        token_counts = model.count_tokens(list(remainders.values()), prompt="document").tolist()
        next_remainders = {}
        for (row, text), token_count in zip(remainders.items(), token_counts, strict=True):
            window_length = min(token_count, model.max_length or token_count)
            yield _Window(row, text, window_length)
            if window_length < token_count:
                offset = max(1, int(_WINDOW_STRIDE * len(text) * window_length / token_count))
                word_start = text.rfind(" ", offset // 2, offset) + 1
                next_remainders[row] = text[word_start or offset :]
        remainders = next_remainders


def embed_passages(model: BiEncoder, texts: Sequence[str]) -> np.ndarray:
    """Embed passages. One that exceeds the model's limit gets the mean of its windows, weighted by their lengths."""
    rows, window_texts, lengths = zip(*_split_windows(model, texts), strict=True)
    vectors = model.embed(window_texts, prompt="document", normalize=True, warn_truncated=False)
    sums = np.zeros((len(texts), vectors.shape[1]), np.float32)
    np.add.at(sums, np.array(rows), np.array(lengths, np.float32)[:, None] * vectors)
    return sums


def _is_bi_encoder(source: object) -> bool:
    return hasattr(source, "fingerprint") and hasattr(source, "embed")


def open_encoder(source: EncoderSource, *, revision: str | None = None, progress: bool = False) -> PassageEncoder:
    """Load a pretrained bi-encoder, or wrap one or a function from a list of texts to their vectors."""
    model: Any = source
    if isinstance(source, str | os.PathLike):
        model = encoders.load_bi_encoder(source, revision=revision, progress=progress)
    if _is_bi_encoder(model):
        reference = EncoderReference(model.name or "", model.revision, model.fingerprint)
        return PassageEncoder(reference, partial(embed_passages, model))
    if not callable(model):
        raise InputError(f"`encoder` must be a bi-encoder, its name or a function, not {quote_excerpt(repr(source))}")
    encode = cast(EncodeFunction, model)
    probe = normalize_vectors(encode([_PROBE_TEXT]), 1, "encoder")[0]
    return PassageEncoder(EncoderReference(probe=probe.tolist()), encode)


def _locate_encoder(index: Index, alternative: str) -> tuple[Any, str | None]:
    """Return the encoder that the index was opened with, or else the name and revision that it records."""
    reference = index.encoder_reference
    if index.encoder is not None:
        return index.encoder, None
    if reference is not None and reference.name:
        return reference.name, reference.revision
    raise InputError(
        "the index's vectors come from a Python function or were precomputed; "
        f"open it with `search.load(path, encoder=function)`, or {alternative}"
    )


def open_passage_encoder(index: Index) -> PassageEncoder:
    """Open an index's encoder. Refuse other weights than the index was built with."""
    source, revision = _locate_encoder(index, "pass `embeddings` for the new documents")
    encoder = open_encoder(source, revision=revision)
    reference = index.encoder_reference
    if reference is not None and not reference.matches(encoder.reference):
        raise InputError(
            f"the index was built with {reference.describe()}, and {encoder.reference.describe()} has other weights; "
            "restore that encoder, or build the index again"
        )
    return encoder


def open_query_encoder(index: Index) -> EncodeFunction:
    """Like `open_passage_encoder`, for queries. A model that is given by name encodes a few without importing JAX."""
    source, revision = _locate_encoder(index, "pass the query's vector, or `ranker='bm25'`")
    reference = index.encoder_reference
    if isinstance(source, str | os.PathLike) and (reference is None or reference.fingerprint):
        fingerprint = reference.fingerprint if reference else None
        return encoders.load_query_encoder(source, revision=revision, fingerprint=fingerprint).embed
    open_passage_encoder(index)
    return partial(source.embed, prompt="query", warn_truncated=False) if _is_bi_encoder(source) else source


def select_embeddings(embeddings: Mapping[str, ArrayLike], ids: Sequence[str], kind: str) -> list[Any]:
    """Return the precomputed vector of each id."""
    if not isinstance(embeddings, Mapping):
        raise InputError(f"`embeddings` must map each {kind}'s id to its vector, as `dict(zip(ids, vectors))` does")
    vectors_by_id = {escape_id(str(id)): vector for id, vector in embeddings.items()}
    try:
        return [vectors_by_id[escape_id(id)] for id in ids]
    except KeyError as error:
        raise InputError(f"`embeddings` has no vector for the {kind} {quote_excerpt(error.args[0])}") from None


def encode_query_texts(index: Index, texts: Sequence[str], embeddings: ArrayLike | None = None) -> np.ndarray:
    """Return the queries' unit vectors, from `embeddings` if they are given. An empty query gets zeros."""
    if index.encoder_vectors is None:
        raise InputError("the query has a precomputed vector, but the index was built without `embeddings`")
    dim = index.encoder_vectors.dim
    if embeddings is not None:
        return normalize_vectors(embeddings, len(texts), "embeddings", dim)
    vectors = normalize_vectors(index.query_encoder(list(texts)), len(texts), "encoder", dim)
    vectors[[not text.strip() for text in texts]] = 0
    return vectors


def get_checkpoint_path(output: StrPath) -> Path:
    """Return the file that holds the vectors of an unfinished encoding run."""
    return Path(f"{output}.encoding")


def _read_checkpoint(path: Path | None, reference: EncoderReference) -> dict[int, np.ndarray]:
    if path is None or not path.exists():
        return {}
    with read_file(path, _CHECKPOINT_KIND) as contents:
        if not reference.matches(EncoderReference(**contents.info)):
            return {}
        return dict(zip(contents.arrays["digests"].tolist(), contents.arrays["vectors"], strict=True))


def encode_passage_texts(
    encoder: PassageEncoder,
    texts: Sequence[str],
    progress: Progress,
    *,
    known_vectors: Mapping[str, np.ndarray] | None = None,
    output: StrPath | None = None,
    checkpoint_every: float = 60,
    mode: int = DEFAULT_MODE,
) -> np.ndarray:
    """Encode each distinct text once.

    Args:
        encoder: The encoder.
        texts: At least one passage. A blank one gets zeros.
        progress: Shows the number of encoded passages.
        known_vectors: The vectors of texts that need no encoding.
        output: The index's path. Vectors are checkpointed beside it, and an interrupted run's are reused.
        checkpoint_every: The number of seconds between checkpoints.
        mode: The widest permissions of the checkpoint.

    Returns:
        Unit vectors of shape `[len(texts), dim]`.
    """
    path = None if output is None else get_checkpoint_path(output)
    vectors = _read_checkpoint(path, encoder.reference)
    vectors |= {compute_text_digest(text): vector for text, vector in (known_vectors or {}).items()}
    digests = list(map(compute_text_digest, texts))
    pending = list({digest: text for digest, text in zip(digests, texts, strict=True) if digest not in vectors}.items())
    dim = next(map(len, vectors.values()), None)

    def save_checkpoint() -> None:
        if path is not None and vectors:
            arrays = {"digests": np.array(list(vectors), np.uint64), "vectors": np.array(list(vectors.values()))}
            write_file(path, Contents(_CHECKPOINT_KIND, vars(encoder.reference), arrays), mode)

    save_time = time.monotonic()
    try:
        with progress.track("encoding", "passages", len(texts), len(texts) - len(pending)):
            for start in range(0, len(pending), _TEXTS_PER_STEP):
                step_digests, step_texts = zip(*pending[start : start + _TEXTS_PER_STEP], strict=True)
                values = encoder.encode(list(step_texts))
                step_vectors = normalize_vectors(values, len(step_texts), "encoder", dim).astype(STORAGE_DTYPE)
                dim = step_vectors.shape[1]
                vectors.update(zip(step_digests, step_vectors, strict=True))
                progress.advance(len(step_texts))
                if time.monotonic() - save_time >= checkpoint_every:
                    save_checkpoint()
                    save_time = time.monotonic()
    finally:
        # Training and saving follow, and may be interrupted too.
        if len(pending) > _TEXTS_PER_STEP:
            save_checkpoint()
    encoded = np.array([vectors[digest] for digest in digests], STORAGE_DTYPE)
    encoded[[not text.strip() for text in texts]] = 0
    return encoded
