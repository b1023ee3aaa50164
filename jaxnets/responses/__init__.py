"""Replies to a conversation, retrieved from known ones or generated: `train` or `load` a model, then `reply`."""

lazy from jaxnets.responses.generation import GenerationScores, Generator
lazy from jaxnets.responses.retrieval import Recall, Retriever, ScoredReply
lazy from jaxnets.responses.trainer import load, train

__all__ = ["GenerationScores", "Generator", "Recall", "Retriever", "ScoredReply", "load", "train"]
