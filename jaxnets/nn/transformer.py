"""A BERT-style transformer encoder (Devlin et al., 2019), whose rows may each hold several packed sequences."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Bool, Float, Int

from jaxnets.errors import InputError, check_choice, check_integer, check_number
from jaxnets.nn.choices import MAX_DROPOUT
from jaxnets.nn.layers import (
    ACTIVATIONS,
    Dense,
    apply_dense,
    apply_dropout,
    embed,
    resolve_mask,
    split_key,
    zero_padding,
)
from jaxnets.nn.losses import label_cross_entropy
from jaxnets.nn.mixed_precision import ComputeDtype, matmul

_INIT_STDDEV = 0.02  # BERT's `initializer_range`
_NO_SEGMENT = -1
_MASKED_LOGIT = -1e30  # finite, so that no gradient is NaN


@dataclass(frozen=True)
class Config:
    """The architecture of a transformer encoder. The defaults are those of MiniLM-L6.

    Attributes:
        vocabulary_size: The number of token embeddings.
        hidden: The size of the hidden states.
        layers: The number of blocks.
        heads: The number of attention heads, a divisor of `hidden`.
        intermediate: The hidden size of each feedforward sublayer.
        max_positions: The number of position embeddings.
        position_offset: The position of each sequence's first token: 0 in BERT and 2 in RoBERTa.
        token_types: The number of token type embeddings, which may be 0.
        activation: The activation of the feedforward sublayers.
        epsilon: What layer normalization adds to the variance.
        dropout: The dropout rate of the embeddings and of each sublayer's output. Attention weights have no dropout.
    """

    vocabulary_size: int
    hidden: int = 384
    layers: int = 6
    heads: int = 12
    intermediate: int = 1536
    max_positions: int = 512
    position_offset: int = 0
    token_types: int = 2
    activation: str = "gelu"
    epsilon: float = 1e-12
    dropout: float = 0.1

    def __post_init__(self) -> None:
        for name in ("vocabulary_size", "hidden", "layers", "heads", "intermediate", "max_positions"):
            check_integer(name, getattr(self, name))
        check_integer("position_offset", self.position_offset, 0, self.max_positions - 1)
        check_integer("token_types", self.token_types, 0)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_number("epsilon", self.epsilon)
        check_number("dropout", self.dropout, allow_zero=True, maximum=MAX_DROPOUT)
        if self.hidden % self.heads != 0:
            raise InputError(f"`heads` must be a divisor of `hidden`, {self.hidden}, not {self.heads}")


class Tokens(NamedTuple):
    """A batch of token sequences.

    Attributes:
        ids: Token ids, negative for padding.
        type_ids: Token types, which tell the two texts of a pair apart. Defaults to zeros.
        lengths: For packed rows, the length of each consecutive sequence, or 0 for an unused slot. The sequences of a
            row do not attend to each other, and each has its own positions. By default a row is one sequence.
    """

    ids: Int[Array, "batch time"]
    type_ids: Int[Array, "batch time"] | None = None
    lengths: Int[Array, "batch segments"] | None = None


class Linear(NamedTuple):
    """A fully connected layer in the layout of Hugging Face checkpoints, so that loading transposes nothing."""

    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]


class LayerNorm(NamedTuple):
    """The scale and the offset of a layer normalization."""

    weight: Float[Array, " hidden"]
    bias: Float[Array, " hidden"]


class Block(NamedTuple):
    """The parameters of self-attention and a feedforward sublayer, each followed by a residual sum and a norm."""

    query: Linear
    key: Linear
    value: Linear
    attention_output: Linear
    attention_norm: LayerNorm
    intermediate: Linear
    output: Linear
    output_norm: LayerNorm


class Params(NamedTuple):
    """The embedding tables, and the blocks stacked along a leading axis for `lax.scan`."""

    token_embeddings: Float[Array, "vocabulary hidden"]
    position_embeddings: Float[Array, "positions hidden"]
    type_embeddings: Float[Array, "types hidden"] | None
    embedding_norm: LayerNorm
    blocks: Block


def init_linear(key: Array, input_size: int, output_size: int) -> Linear:
    """Initialize a layer with normal weights of standard deviation 0.02 and a zero bias."""
    return Linear(_INIT_STDDEV * jax.random.normal(key, (output_size, input_size)), jnp.zeros(output_size))


def apply_linear(layer: Linear, x: Array, *, compute_dtype: ComputeDtype = None) -> Array:
    """Compute x·weightᵀ + bias."""
    return apply_dense(Dense(layer.weight.T, layer.bias), x, compute_dtype=compute_dtype)


def apply_layer_norm(norm: LayerNorm, x: Array, epsilon: float) -> Array:
    """Normalize the last axis of `x` to mean 0 and variance 1, then scale and shift it (Ba et al., 2016)."""
    centered = x - x.mean(axis=-1, keepdims=True)
    normalized = centered * lax.rsqrt(jnp.square(centered).mean(axis=-1, keepdims=True) + epsilon)
    return normalized * jnp.broadcast_to(norm.weight, x.shape) + jnp.broadcast_to(norm.bias, x.shape)


def init(key: Array, config: Config) -> Params:
    """Initialize the weights as BERT does."""
    hidden = config.hidden
    norm = LayerNorm(jnp.ones(hidden), jnp.zeros(hidden))

    def init_table(table_key: Array, row_count: int) -> Array:
        return _INIT_STDDEV * jax.random.normal(table_key, (row_count, hidden))

    def init_block(block_key: Array) -> Block:
        keys = jax.random.split(block_key, 6)
        return Block(
            query=init_linear(keys[0], hidden, hidden),
            key=init_linear(keys[1], hidden, hidden),
            value=init_linear(keys[2], hidden, hidden),
            attention_output=init_linear(keys[3], hidden, hidden),
            attention_norm=norm,
            intermediate=init_linear(keys[4], hidden, config.intermediate),
            output=init_linear(keys[5], config.intermediate, hidden),
            output_norm=norm,
        )

    token_key, position_key, type_key, block_key = jax.random.split(key, 4)
    return Params(
        token_embeddings=init_table(token_key, config.vocabulary_size),
        position_embeddings=init_table(position_key, config.max_positions),
        type_embeddings=init_table(type_key, config.token_types) if config.token_types > 0 else None,
        embedding_norm=norm,
        blocks=jax.vmap(init_block)(jax.random.split(block_key, config.layers)),
    )


def compute_segment_ids(tokens: Tokens, mask: Bool[Array, "batch time"] | None = None) -> Int[Array, "batch time"]:
    """Return the index of each token's sequence within its row, or -1 for padding."""
    mask = resolve_mask(tokens.ids, mask)
    if tokens.lengths is None:
        return jnp.where(mask, 0, _NO_SEGMENT)
    ends = jnp.cumsum(tokens.lengths, axis=-1)
    columns = jnp.arange(mask.shape[-1])[None, :]
    segment_ids = jnp.sum(columns[..., None] >= ends[:, None, :], axis=-1)
    return jnp.where(mask & (columns < ends[:, -1:]), segment_ids, _NO_SEGMENT)


def _embed_tokens(params: Params, tokens: Tokens, mask: Array, attention_mask: Array, config: Config) -> Array:
    # A token's position is the number of earlier tokens in its sequence.
    positions = config.position_offset + jnp.tril(attention_mask, -1).sum(axis=-1)
    x = embed(params.token_embeddings, tokens.ids, mask) + embed(params.position_embeddings, positions, mask)
    if params.type_embeddings is not None:
        x += embed(
            params.type_embeddings, jnp.zeros_like(positions) if tokens.type_ids is None else tokens.type_ids, mask
        )
    return apply_layer_norm(params.embedding_norm, x, config.epsilon)


def _attend_to_self(
    block: Block, x: Array, attention_bias: Array, config: Config, compute_dtype: ComputeDtype
) -> Array:
    head_size = config.hidden // config.heads
    queries, keys, values = (
        apply_linear(layer, x, compute_dtype=compute_dtype).reshape(*x.shape[:-1], config.heads, head_size)
        for layer in (block.query, block.key, block.value)
    )
    # Scaled queries and an additive mask let XLA's CPU backend fuse the logits with their softmax.
    queries = queries / math.sqrt(head_size)
    with jax.default_matmul_precision("highest"):  # `dot_product_attention` has no parameter for it
        context = jax.nn.dot_product_attention(queries, keys, values, bias=attention_bias, scale=1.0)
    return apply_linear(block.attention_output, context.reshape(x.shape), compute_dtype=compute_dtype)


def _apply_block(
    block: Block, x: Array, attention_bias: Array, config: Config, key: Array | None, compute_dtype: ComputeDtype
) -> Array:
    attention_key, output_key = split_key(key, 2)
    update = _attend_to_self(block, x, attention_bias, config, compute_dtype)
    x = apply_layer_norm(block.attention_norm, x + apply_dropout(update, config.dropout, attention_key), config.epsilon)
    intermediate = ACTIVATIONS[config.activation](apply_linear(block.intermediate, x, compute_dtype=compute_dtype))
    update = apply_linear(block.output, intermediate, compute_dtype=compute_dtype)
    return apply_layer_norm(block.output_norm, x + apply_dropout(update, config.dropout, output_key), config.epsilon)


def apply(
    params: Params,
    inputs: Tokens | Int[Array, "batch time"],
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch time hidden"]:
    """Compute the last block's hidden state for each token.

    Args:
        params: From `init`, or from a checkpoint through `jaxnets.encoders.load`.
        inputs: `Tokens`, or token ids of shape `[batch_size, time]`.
        config: The architecture.
        mask: True at valid tokens, of shape `[batch_size, time]`. Negative ids are always padding.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        Hidden states, of shape `[batch_size, time, hidden]`, which are zero for padding.

    References:
        Vaswani et al., "Attention Is All You Need", 2017.
        Devlin et al., "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding", 2019.
    """
    tokens = inputs if isinstance(inputs, Tokens) else Tokens(inputs)
    position_count = config.max_positions - config.position_offset
    if tokens.lengths is None and tokens.ids.shape[-1] > position_count:
        raise InputError(f"`inputs` has {tokens.ids.shape[-1]} columns, but the model has {position_count} positions")
    segment_ids = compute_segment_ids(tokens, mask)
    mask = segment_ids != _NO_SEGMENT
    # Padding attends to padding, so that no softmax is empty.
    attention_mask = segment_ids[:, :, None] == segment_ids[:, None, :]
    attention_bias = jnp.where(attention_mask, 0.0, _MASKED_LOGIT)[:, None]
    embedding_key, block_key = split_key(key, 2)
    block_keys = None if block_key is None else jax.random.split(block_key, config.layers)

    def run_block(x: Array, block_and_key: tuple[Block, Array | None]) -> tuple[Array, None]:
        block, key = block_and_key
        return _apply_block(block, x, attention_bias, config, key, compute_dtype), None

    x = apply_dropout(_embed_tokens(params, tokens, mask, attention_mask, config), config.dropout, embedding_key)
    x, _ = lax.scan(run_block, x, (params.blocks, block_keys))
    return zero_padding(x, mask)


def loss(
    params: Params,
    inputs: Tokens | Int[Array, "batch time"],
    targets: Int[Array, "batch time"],
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch time"]:
    """Compute each token's masked language modeling loss. The other arguments are those of `apply`.

    Unlike BERT's, the output layer is only the transposed token embeddings, with no hidden layer and no bias.

    Args:
        targets: The token id to predict at each position. A negative id gives a loss of zero.
    """
    tokens = inputs if isinstance(inputs, Tokens) else Tokens(inputs)
    states = apply(params, tokens, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    logits = matmul(states, params.token_embeddings.T, compute_dtype=compute_dtype)
    is_scored = resolve_mask(targets, resolve_mask(tokens.ids, mask))
    return zero_padding(label_cross_entropy(logits, zero_padding(targets, is_scored)), is_scored)
