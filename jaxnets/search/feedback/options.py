"""The options of `search.train`."""

from dataclasses import dataclass

from jaxnets.options import option
from jaxnets.outputs import StrPath
from jaxnets.search.options import OutputPath, QrelsSource, QueryFileOptions

type Source = StrPath | object


@dataclass(frozen=True, kw_only=True)
class FeedbackOptions(QueryFileOptions):
    """The options of `search.train`, which needs `queries` and `qrels`, or `clicks`."""

    queries: Source | None = option(None, "the texts of the queries", metavar="FILE")
    qrels: QrelsSource | None = option(None, "relevance judgements of those queries", metavar="FILE")
    clicks: Source | None = option(None, "a click log; its queries are texts, or ids in `queries`", metavar="LOG")
    epochs: int = option(4, "passes over the queries in fine-tuning")
    learning_rate: float = option(0.02, "the peak learning rate in fine-tuning")
    seed: int = option(0, "the seed of the folds and of fine-tuning", minimum=0)
    progress: bool = option(False, "show progress on standard error", cli=False)
    output: OutputPath | None = option(None, "where to save the changed index", cli=False)
