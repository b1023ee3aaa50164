"""Embedding search queries without importing JAX, which takes longer than a whole query does in NumPy."""

import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np

from jaxnets.encoders.checkpoint import Checkpoint, check_fingerprint, compute_fingerprint, read_checkpoint
from jaxnets.encoders.tokenization import check_texts
from jaxnets.errors import InputError
from jaxnets.outputs import StrPath
from jaxnets.similarity import l2_normalize
lazy from jaxnets.encoders.loading import build_model, load_bi_encoder
lazy from jaxnets.encoders.model import BiEncoder

_MAX_NUMPY_TOKENS = 1024  # about as many as NumPy encodes in the time that JAX takes to start


def _apply_gelu(x: np.ndarray) -> np.ndarray:
    # Importing `scipy.special` for its `erf` takes longer than this does for a query.
    erf = np.fromiter(map(math.erf, (x * math.sqrt(0.5)).ravel().tolist()), x.dtype).reshape(x.shape)
    return 0.5 * x * (1 + erf)


def _compute_states(checkpoint: Checkpoint, ids: np.ndarray) -> np.ndarray:
    """Compute `nn.transformer.apply` for one sequence in NumPy, with a result of shape `[len(ids), hidden]`."""
    assert checkpoint.family is not None
    modules = checkpoint.family.modules
    config = checkpoint.config_fields

    def get_tensor(field: str, block: int = 0, suffix: str = "weight") -> np.ndarray:
        return checkpoint.tensors[f"{modules[field].format(block)}.{suffix}"]

    def apply_linear(field: str, block: int, x: np.ndarray) -> np.ndarray:
        return x @ get_tensor(field, block).T + get_tensor(field, block, "bias")

    def apply_layer_norm(field: str, block: int, x: np.ndarray) -> np.ndarray:
        normalized = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + config["epsilon"])
        return normalized * get_tensor(field, block) + get_tensor(field, block, "bias")

    x = get_tensor("token_embeddings")[ids] + get_tensor("position_embeddings")[config["position_offset"] :][: len(ids)]
    if config.get("token_types") != 0:
        x += get_tensor("type_embeddings")[0]
    x = apply_layer_norm("embedding_norm", 0, x)
    for block in range(config["layers"]):
        queries, keys, values = (
            apply_linear(field, block, x).reshape(len(ids), config["heads"], -1).swapaxes(0, 1)
            for field in ("query", "key", "value")
        )
        logits = queries @ keys.mT / math.sqrt(keys.shape[-1])
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        context = (weights @ values / weights.sum(axis=-1, keepdims=True)).swapaxes(0, 1).reshape(x.shape)
        x = apply_layer_norm("attention_norm", block, x + apply_linear("attention_output", block, context))
        intermediate = apply_linear("intermediate", block, x)
        intermediate = _apply_gelu(intermediate) if config["activation"] == "gelu" else np.maximum(intermediate, 0)
        x = apply_layer_norm("output_norm", block, x + apply_linear("output", block, intermediate))
    return x


def _compute_direction(checkpoint: Checkpoint, ids: np.ndarray) -> np.ndarray:
    """Return a positive multiple of one sequence's embedding."""
    if checkpoint.family is None:
        return checkpoint.tensors["embeddings"][ids].sum(axis=0)
    states = _compute_states(checkpoint, ids)
    match checkpoint.config_fields["pooling"]:
        case "cls":
            return states[0]
        case "max":
            return states.max(axis=0)
        case _:
            return states.sum(axis=0)


class QueryEncoder:
    """A bi-encoder that embeds a few short queries in NumPy, and any others with the JAX model."""

    def __init__(self, source: Checkpoint | BiEncoder) -> None:
        self._source = source

    @cached_property
    def _model(self) -> BiEncoder:
        model = build_model(self._source) if isinstance(self._source, Checkpoint) else self._source
        assert isinstance(model, BiEncoder)
        return model

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """Return `BiEncoder.embed(texts, prompt="query", normalize=True)`, of shape `[text_count, dim]`."""
        source = self._source
        texts = check_texts(texts)
        if isinstance(source, Checkpoint) and 0 < len(texts) <= _MAX_NUMPY_TOKENS:
            ids = source.preprocessor.tokenize(source.preprocessor.add_prompt(texts, "query")).ids
            if source.family is None or len(ids.values) <= _MAX_NUMPY_TOKENS:
                return l2_normalize(np.stack([_compute_direction(source, row) for row in ids]))
        return self._model.embed(texts, prompt="query", normalize=True, warn_truncated=False)


def load_query_encoder(source: StrPath, *, revision: str | None = None, fingerprint: str | None = None) -> QueryEncoder:
    """Load a bi-encoder for embedding queries. The arguments are those of `load`."""
    if fingerprint is None or Path(source).is_file():
        # Only `load` reads a stored model, and validates tensors without a fingerprint to compare.
        return QueryEncoder(load_bi_encoder(source, revision=revision, fingerprint=fingerprint))
    checkpoint = read_checkpoint(source, revision)
    actual = compute_fingerprint(checkpoint.tensors.values(), checkpoint.config_fields, checkpoint.preprocessor)
    check_fingerprint(checkpoint.name, actual, fingerprint)
    if checkpoint.has_head:
        raise InputError(f"{source} is a cross-encoder, which gives no embeddings")
    return QueryEncoder(checkpoint)
