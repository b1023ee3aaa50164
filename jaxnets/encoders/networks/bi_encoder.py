"""A transformer with pooling, which embeds each text on its own (Sentence-BERT; Reimers and Gurevych, 2019)."""

from dataclasses import dataclass

from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.encoders.networks.contrastive import make_contrastive_loss
from jaxnets.encoders.networks.pooling import pool_sequences
from jaxnets.encoders.options import POOLING_MODES
from jaxnets.errors import check_choice
from jaxnets.nn.transformer import Params, Tokens
lazy from jaxnets.nn import ComputeDtype, l2_normalize, transformer


@dataclass(frozen=True)
class Config(transformer.Config):
    """A transformer's architecture, the pooling mode, and whether embeddings are scaled to unit length."""

    pooling: str = "mean"
    normalize: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("pooling", self.pooling, POOLING_MODES)


init = transformer.init


def apply(
    params: Params,
    inputs: Tokens,
    *,
    config: Config,
    mask: Bool[Array, "batch time"] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "batch *segments hidden"]:
    """Embed each sequence. The arguments are those of `transformer.apply`, and the result that of `pool_sequences`."""
    states = transformer.apply(params, inputs, config=config, mask=mask, key=key, compute_dtype=compute_dtype)
    embeddings = pool_sequences(states, inputs, mask, config.pooling)
    return l2_normalize(embeddings) if config.normalize else embeddings


loss = make_contrastive_loss(apply)
