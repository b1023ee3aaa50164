"""Search over your own documents: `index` them or `load` an index, then `query` it, and `evaluate` its runs."""

lazy from jaxnets.data.formats.trec import write_run
lazy from jaxnets.metrics import Evaluation
lazy from jaxnets.metrics.runs import evaluate_run as evaluate
lazy from jaxnets.search.feedback.trainer import train
lazy from jaxnets.search.hits import Hit
lazy from jaxnets.search.letor import features
lazy from jaxnets.search.model import Index, load
lazy from jaxnets.search.reranking import rerank
lazy from jaxnets.search.trainer import index

__all__ = ["Evaluation", "Hit", "Index", "evaluate", "features", "index", "load", "rerank", "train", "write_run"]
