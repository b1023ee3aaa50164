"""Pretrained text encoders from Hugging Face checkpoints: bi-encoders, cross-encoders and static embeddings."""

lazy from jaxnets.encoders.loading import load, load_bi_encoder, load_cross_encoder
lazy from jaxnets.encoders.model import BiEncoder, CrossEncoder, PretrainedModel
lazy from jaxnets.encoders.queries import QueryEncoder, load_query_encoder

__all__ = [
    "BiEncoder",
    "CrossEncoder",
    "PretrainedModel",
    "QueryEncoder",
    "load",
    "load_bi_encoder",
    "load_cross_encoder",
    "load_query_encoder",
]
