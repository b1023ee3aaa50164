"""Networks, layers and losses as pure functions: pytrees in, arrays out, no I/O.

Every architecture implements the contract in `Network`. The imports are lazy, so `jaxnets.nn.choices` loads no JAX.
"""

lazy import jaxnets.nn.attention as attention
lazy import jaxnets.nn.backprop as backprop
lazy import jaxnets.nn.cells as cells
lazy import jaxnets.nn.conv as conv
lazy import jaxnets.nn.decoding as decoding
lazy import jaxnets.nn.layers as layers
lazy import jaxnets.nn.losses as losses
lazy import jaxnets.nn.mixed_precision as mixed_precision
lazy import jaxnets.nn.mlp as mlp
lazy import jaxnets.nn.ranking as ranking
lazy import jaxnets.nn.rnn as rnn
lazy import jaxnets.nn.similarity as similarity
lazy import jaxnets.nn.softmax as softmax
lazy import jaxnets.nn.transformer as transformer
lazy from jaxnets.nn.attention import attend
lazy from jaxnets.nn.cells import Cell, State
lazy from jaxnets.nn.conv import Filters, convolve, max_pool, mean_pool, pool_mask
lazy from jaxnets.nn.decoding import beam_search, sample, sample_token
lazy from jaxnets.nn.layers import (
    ACTIVATIONS,
    Dense,
    apply_dense,
    apply_dropout,
    embed,
    init_dense,
    init_glorot,
    make_key,
    masked_max,
    masked_mean,
    resolve_mask,
    sample_stratified_indices,
    split_key,
    sum_segments,
    zero_padding,
)
lazy from jaxnets.nn.losses import cross_entropy, label_cross_entropy, sampled_cross_entropy, squared_error
lazy from jaxnets.nn.mixed_precision import ComputeDtype, einsum, matmul
lazy from jaxnets.nn.network import Network, check_network
lazy from jaxnets.nn.ranking import RankingLoss, list_loss
lazy from jaxnets.nn.similarity import (
    cosine_similarity,
    find_nearest,
    in_batch_loss,
    l2_normalize,
    pairwise_cosine_similarity,
    select_top_k,
)
lazy from jaxnets.nn.softmax import softmax_loss

__all__ = [
    "ACTIVATIONS",
    "Cell",
    "ComputeDtype",
    "Dense",
    "Filters",
    "Network",
    "RankingLoss",
    "State",
    "apply_dense",
    "apply_dropout",
    "attend",
    "attention",
    "backprop",
    "beam_search",
    "cells",
    "check_network",
    "conv",
    "convolve",
    "cosine_similarity",
    "cross_entropy",
    "decoding",
    "einsum",
    "embed",
    "find_nearest",
    "in_batch_loss",
    "init_dense",
    "init_glorot",
    "l2_normalize",
    "label_cross_entropy",
    "layers",
    "list_loss",
    "losses",
    "make_key",
    "masked_max",
    "masked_mean",
    "matmul",
    "max_pool",
    "mean_pool",
    "mixed_precision",
    "mlp",
    "pairwise_cosine_similarity",
    "pool_mask",
    "ranking",
    "resolve_mask",
    "rnn",
    "sample",
    "sample_stratified_indices",
    "sample_token",
    "sampled_cross_entropy",
    "select_top_k",
    "similarity",
    "softmax",
    "softmax_loss",
    "split_key",
    "squared_error",
    "sum_segments",
    "transformer",
    "zero_padding",
]
