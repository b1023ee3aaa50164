"""A recurrent click model."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid

from jaxnets.clicks.networks.base import ClickNetwork, Config, Pages, Params, gather_by_rank, init_rank_logits
from jaxnets.nn import rnn
from jaxnets.nn.layers import apply_dropout, init_glorot, zero_padding
from jaxnets.nn.mixed_precision import matmul

_EMBEDDING_SIZE = 4
_RESULT_SIZE = 3 + 2 * _EMBEDDING_SIZE  # see `_encode_results`


def _make_rnn_config(config: Config) -> rnn.Config:
    """The inputs are the previous result, the query's embedding and the rank's."""
    return rnn.Config(_RESULT_SIZE + 2 * _EMBEDDING_SIZE, config.hidden, "gru")


def _encode_results(params: Params, pages: Pages, attraction_logits: Array) -> Array:
    """Return each result's click, its attraction and its embedding, and the last two again if it was clicked."""
    is_clicked = pages.clicks[..., None]
    attraction = attraction_logits[..., None]
    embeddings = params["embeddings"]["pairs"][pages.pairs]
    parts = [
        is_clicked.astype(jnp.float32),
        attraction,
        jnp.where(is_clicked, attraction, 0),
        embeddings,
        jnp.where(is_clicked, embeddings, 0),
    ]
    return zero_padding(jnp.concatenate(parts, axis=-1), pages.pairs >= 0)


class NeuralClickModel(ClickNetwork):
    """A GRU reads the query, and the results and clicks above each rank.

    It predicts examination, so that attraction stays separate. In the paper it predicts the click itself, from
    vectors of click counts.

    References:
        Borisov et al., "A Neural Click Model for Web Search", 2016.
    """

    has_rank_examination = True
    is_neural = True

    @classmethod
    def init_examination(cls, key: Array, config: Config) -> Params:
        rank_key, recurrent_key, output_key = jax.random.split(key, 3)
        return {
            "rank_logits": init_rank_logits(config),
            "embeddings": {
                "queries": jnp.zeros((config.query_count, _EMBEDDING_SIZE)),
                "pairs": jnp.zeros((config.pair_count, _EMBEDDING_SIZE)),
                "ranks": jax.random.normal(rank_key, (config.rank_count, _EMBEDDING_SIZE)),
            },
            "recurrent": rnn.init(recurrent_key, _make_rnn_config(config)),
            "output": init_glorot(output_key, config.hidden, 1),
        }

    @classmethod
    def compute_log_examination(
        cls, params: Params, pages: Pages, attraction_logits: Array, *, config: Config, key: Array | None
    ) -> Array:
        results = _encode_results(params, pages, attraction_logits)
        previous_results = jnp.concatenate([jnp.zeros_like(results[..., :1, :]), results[..., :-1, :]], axis=-2)
        ranks = gather_by_rank(params["embeddings"]["ranks"], pages)
        queries = jnp.broadcast_to(params["embeddings"]["queries"][pages.queries][..., None, :], ranks.shape)
        inputs = jnp.concatenate([previous_results, queries, ranks], axis=-1)
        states = rnn.apply(params["recurrent"], inputs, config=_make_rnn_config(config))
        offsets = matmul(apply_dropout(states, config.dropout, key), params["output"])[..., 0]
        return log_sigmoid(gather_by_rank(params["rank_logits"], pages) + offsets)
