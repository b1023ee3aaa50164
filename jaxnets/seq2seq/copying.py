"""The copy mechanism: a pointer-generator whose attention follows an edit-distance alignment.

p(token) = (1 − g)·p_vocabulary(token) + g·Σ_{j: source_j = token} a_j, for a gate g and attention weights a. Unlike in
the paper, the attention score of position j gets the bias −α·Levenshtein(output so far, source[:j]), with α trained.
The decoder thus starts out copying its source in order, and has only the edits to learn.

References:
    See et al., "Get To The Point: Summarization with Pointer-Generator Networks", 2017.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Bool, Float, Int

from jaxnets.nn.layers import Dense, apply_dense
from jaxnets.nn.mixed_precision import matmul

_INITIAL_ALIGNMENT_SCALE = 3.0  # the aligned position gets 90% of the attention
_INITIAL_GATE_LOGIT = 2.0  # and 88% of the probability goes to copying
_MAX_QUADRATIC_WIDTH = 64  # up to here, one masked reduction costs less than compiling a scan's many kernels
_MIN_PROBABILITY = 1e-30  # keeps a logarithm and its gradient finite


class Params(NamedTuple):
    """The gate, and the scale α of the alignment bias."""

    gate: Dense
    alignment_scale: Float[Array, ""]


def init(dim: int) -> Params:
    """Initialize the mechanism for decoder features of size `dim`, so that it mostly copies."""
    gate = Dense(jnp.zeros((dim, 1)), jnp.full(1, _INITIAL_GATE_LOGIT, jnp.float32))
    return Params(gate, jnp.float32(_INITIAL_ALIGNMENT_SCALE))


def init_distances(source: Int[Array, "... source"]) -> Int[Array, "... source"]:
    """Return the edit distance between an empty output and `source[..., :j]`, for each j."""
    return jnp.broadcast_to(jnp.arange(source.shape[-1]), source.shape)


def _compute_running_minimum(values: Int[Array, "... source"]) -> Int[Array, "... source"]:
    width = values.shape[-1]
    if width > _MAX_QUADRATIC_WIDTH:
        return lax.associative_scan(jnp.minimum, values, axis=-1)
    is_in_prefix = jnp.broadcast_to(jnp.tri(width, dtype=bool), (*values.shape, width))
    return jnp.where(is_in_prefix, values[..., None, :], values[..., None]).min(axis=-1)


def advance_distances(
    distances: Int[Array, "... source"], source: Int[Array, "... source"], token: Int[Array, "..."]
) -> Int[Array, "... source"]:
    """Return the next row of the Wagner-Fischer table, after the output has grown by `token`."""
    is_match = jnp.broadcast_to(source, distances.shape) == token[..., None]
    by_insertion = distances + 1
    by_substitution = jnp.where(is_match, distances, distances + 1)[..., :-1]
    costs = jnp.concatenate([by_insertion[..., :1], jnp.minimum(by_insertion[..., 1:], by_substitution)], axis=-1)
    # Deletions add 1 for each position, so a running minimum accounts for any number of them.
    positions = init_distances(distances)
    return _compute_running_minimum(costs - positions) + positions


def compute_prefix_distances(
    source: Int[Array, "... source"], previous: Int[Array, "... time"]
) -> Int[Array, "... time source"]:
    """Return the distances at every decoder step. `previous` is the decoder's input, with its start token."""

    def advance(distances: Array, token: Array) -> tuple[Array, Array]:
        return advance_distances(distances, source, token), distances

    # The last step consumes the start token, and its result is discarded.
    tokens = jnp.moveaxis(jnp.roll(previous, -1, axis=-1), -1, 0)
    _, distances = lax.scan(advance, init_distances(source), tokens)
    return jnp.moveaxis(distances, 0, -2)


def attend_aligned(
    params: Params,
    queries: Float[Array, "... time hidden"],
    states: Float[Array, "... source hidden"],
    distances: Int[Array, "... time source"],
    mask: Bool[Array, "... 1 source"],
) -> tuple[Float[Array, "... time hidden"], Float[Array, "... time source"]]:
    """Return the context and the weights of scaled dot-product attention with the alignment bias."""
    scores = matmul(queries, states.mT) * states.shape[-1] ** -0.5 - params.alignment_scale * distances
    weights = jnp.where(mask, jax.nn.softmax(jnp.where(mask, scores, jnp.finfo(scores.dtype).min)), 0)
    return matmul(weights, states), weights


def sum_attention_by_token(
    weights: Float[Array, "... time source"], source: Int[Array, "... source"], output_size: int
) -> Float[Array, "... time output"]:
    """Return the copy distribution over `output_size` ids. Padding must have zero weight."""

    def scatter_weights(row_weights: Array, ids: Array) -> Array:
        return jnp.zeros((len(row_weights), output_size)).at[:, ids].add(row_weights)

    return jnp.vectorize(scatter_weights, signature="(t,s),(s)->(t,v)")(weights, source)


def mix_log_probabilities(
    params: Params,
    features: Float[Array, "... dim"],
    generation_log_probabilities: Float[Array, "... tokens"],
    copy_probabilities: Float[Array, "... tokens"],
) -> Float[Array, "... tokens"]:
    """Return the log-probabilities of some tokens under the gated mixture of generating and copying."""
    gate_logit = apply_dense(params.gate, features)
    return jnp.logaddexp(
        jax.nn.log_sigmoid(-gate_logit) + generation_log_probabilities,
        jax.nn.log_sigmoid(gate_logit) + jnp.log(jnp.maximum(copy_probabilities, _MIN_PROBABILITY)),
    )
