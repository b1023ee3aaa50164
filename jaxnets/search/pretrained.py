"""Pretrained word vectors, as further dimensions of an index's term vectors."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
lazy import tokenizers
lazy from scipy import sparse

from jaxnets.errors import InputError
from jaxnets.search.analysis import AnalyzedTexts, Analyzer, is_stop_term
from jaxnets.search.dense import TermVectors
from jaxnets.search.options import VectorSource
from jaxnets.similarity import l2_normalize
lazy from jaxnets.embeddings import WordVectors, load

_MAX_EXTRA_WORDS = 50_000
_PRETRAINED_WEIGHT = 0.7  # the norm of a passage's pretrained part, relative to its learnt part
_NORM_SAMPLE_SIZE = 1000
_SPECIAL_PIECES = ("[unk]", "<unk>", "[pad]", "<pad>")


class PretrainedWords(NamedTuple):
    """A model's words, most frequent first, and a function that gives any words' vectors, or zeros."""

    words: list[str]
    look_up: Callable[[list[str]], np.ndarray]


class PretrainedTerms(NamedTuple):
    """Terms, with unit vectors of shape `[len(terms), dim]`."""

    terms: list[str]
    vectors: np.ndarray


def _open_model2vec(directory: Path) -> PretrainedWords:
    try:
        arrays = load_file(directory / "model.safetensors")
        tokenizer = tokenizers.Tokenizer.from_file(directory / "tokenizer.json").compile()
        vocabulary = json.loads((directory / "tokenizer.json").read_bytes())["model"]["vocab"]
        table = arrays["embeddings"].astype(np.float32)[arrays.get("mapping", slice(None))]
        table *= arrays.get("weights", np.ones(1))[:, None]
    except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
        raise InputError(f"{directory} is not a model2vec directory: {error}") from None
    piece_ids = vocabulary if isinstance(vocabulary, dict) else {piece: id for id, (piece, _) in enumerate(vocabulary)}

    def look_up(words: list[str]) -> np.ndarray:
        valid_ids = {id for piece, id in piece_ids.items() if piece.lower() not in _SPECIAL_PIECES}
        encodings = tokenizer.encode_batch(words, add_special_tokens=False, padding=None)
        return np.array([table[[id for id in encoding.ids if id in valid_ids]].sum(axis=0) for encoding in encodings])

    return PretrainedWords([piece.lstrip("▁Ġ") for piece in sorted(piece_ids, key=piece_ids.__getitem__)], look_up)


def open_pretrained(source: VectorSource) -> PretrainedWords:
    """Open word vectors or a model2vec directory."""
    if not isinstance(source, WordVectors) and Path(source).is_dir():
        return _open_model2vec(Path(source))
    model = source if isinstance(source, WordVectors) else load(source)

    def look_up(words: list[str]) -> np.ndarray:
        rows = [model.find(word) if word in model else model.find(word.title()) for word in words]
        return np.array([np.zeros(model.dim, np.float32) if row is None else model.vectors[row] for row in rows])

    return PretrainedWords(list(model.words[:_MAX_EXTRA_WORDS]), look_up)


def compute_pretrained_terms(pretrained: PretrainedWords, analyzer: Analyzer, texts: AnalyzedTexts) -> PretrainedTerms:
    """Give each term the mean direction of its words' centered vectors.

    The model's most frequent words get terms too, since queries hold words that no document does.
    """
    extra_words = (word.lower() for word in pretrained.words[:_MAX_EXTRA_WORDS] if word.isalpha())
    terms_by_word = {
        word: terms[0]
        for word in dict.fromkeys([*texts.words, *extra_words])
        if (terms := analyzer.analyze(word)) and not is_stop_term(terms[0])
    }
    words = list(terms_by_word)
    vectors = l2_normalize(pretrained.look_up(words)) if words else np.zeros((0, 1))
    rows = np.flatnonzero(vectors.any(axis=1))
    if set(texts.words).isdisjoint(words[row] for row in rows):
        raise InputError("none of the documents' words has a vector in `vectors`")
    vectors = vectors[rows]
    if len(rows) > 1:
        vectors -= vectors.mean(axis=0)
    terms, term_rows = np.unique([terms_by_word[words[row]] for row in rows], return_inverse=True)
    sums = np.zeros((len(terms), vectors.shape[1]), np.float32)
    np.add.at(sums, term_rows, vectors)
    return PretrainedTerms(terms.tolist(), l2_normalize(sums))


def join_term_vectors(trained: TermVectors, pretrained: TermVectors, weights: sparse.csc_array) -> TermVectors:
    """Concatenate each term's two vectors, scaled so that both contribute to a passage's vector.

    Args:
        trained: The trained vectors.
        pretrained: The pretrained ones, of an overlapping set of terms.
        weights: BM25 weights, of shape `[passages, terms]`.
    """
    sample = weights[:: weights.shape[0] // _NORM_SAMPLE_SIZE + 1]
    trained_norm, pretrained_norm = (
        np.linalg.norm(sample[:, part.term_ids] @ part.vectors) for part in (trained, pretrained)
    )
    scale = _PRETRAINED_WEIGHT * trained_norm / pretrained_norm if pretrained_norm else 1
    term_ids = np.union1d(trained.term_ids, pretrained.term_ids)
    trained_dim = trained.vectors.shape[1]
    vectors = np.zeros((len(term_ids), trained_dim + pretrained.vectors.shape[1]), np.float32)
    vectors[np.searchsorted(term_ids, trained.term_ids), :trained_dim] = trained.vectors
    vectors[np.searchsorted(term_ids, pretrained.term_ids), trained_dim:] = scale * pretrained.vectors
    return TermVectors(term_ids, vectors)
