"""A trained matcher."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jax import Array

from jaxnets.data.hub import is_hub_url
from jaxnets.data.ragged import RaggedArray
from jaxnets.errors import quote_excerpt
from jaxnets.matching.dataset import read_pairs
from jaxnets.matching.lexicon import Lexicon
from jaxnets.matching.networks import ARCHITECTURES
from jaxnets.matching.networks.interface import Inputs
from jaxnets.matching.options import DEFAULT_KEEP, EvaluateOptions, PairOptions, Source
from jaxnets.matching.pairs import MAX_QUERY_LENGTH, Pairs, check_length
from jaxnets.matching.reranking import KeepChoice
from jaxnets.matching.scoring import PaddedPairs, build_inputs, split_long_documents
from jaxnets.metrics.ranking import Evaluation
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.serialization import is_stored, read_kind
from jaxnets.training.architectures import Architecture, get_architecture_name
from jaxnets.training.model import TrainedModel
from jaxnets.training.trees import PyTree
lazy from jaxnets.matching.pretrained import PretrainedMatcher, load_pretrained

_ENCODER_KINDS = ("bi-encoder", "cross-encoder")


class Matcher(TrainedModel):
    """A network that scores a document for a query. `apply(params, encode(data))` equals `predict(data)`.

    Its methods take a table in any format, or tuples `(query, document)` or `(query, document, label)`.

    Attributes:
        lexicon: The words' IDF and pretrained vectors.
        keep_choice: The first stage's weight for reranking, if training on a run chose one.
    """

    KIND = "matcher"
    architectures = ARCHITECTURES

    lexicon: Lexicon
    keep_choice: KeepChoice | None = None

    def __repr__(self) -> str:
        return f"Matcher({get_architecture_name(self.architecture, self.architectures)})"

    @property
    def keep(self) -> float:
        """The default weight of a first stage's score when this matcher reranks its results."""
        return DEFAULT_KEEP if self.keep_choice is None else self.keep_choice.keep

    @accept_options(PairOptions)
    def encode(self, data: Source, options: PairOptions) -> Inputs:
        """Return the features of each pair, as a list of one document, padded to the longest texts."""
        pairs = read_pairs(data, options, has_labels=False)

        def pad_texts(texts: RaggedArray) -> np.ndarray:
            return texts.to_padded(np.arange(len(texts)), int(texts.lengths.max(initial=1)))

        table = self.lexicon.build_table(pairs.words)
        return build_inputs(table, pad_texts(pairs.queries), pad_texts(pairs.documents)[:, None, :])

    def apply(self, params: PyTree, inputs: Inputs) -> Array:
        """Return the scores of the documents in `inputs`, row by row, of shape `[batch_size * list_size]`."""
        return super().apply(params, inputs).ravel()

    def _score(self, queries: RaggedArray, documents: RaggedArray, words: Sequence[str]) -> np.ndarray:
        padded_pairs = PaddedPairs(queries, documents, self.lexicon.build_table(words))
        return padded_pairs.score(self.architecture.apply, self.params, self.config)

    @accept_options(PairOptions)
    def predict(self, data: Source, options: PairOptions) -> np.ndarray:
        """Return a score for each pair, of shape `[pair_count]`. Higher is more relevant."""
        pairs = read_pairs(data, options, has_labels=False)
        return self._score(pairs.queries, pairs.documents, pairs.words)

    def score_best_passages(self, texts: Sequence[tuple[str, str]]) -> np.ndarray:
        """Score each `(query, document)` by the document's best passage (MaxP). A document may have any length."""
        pairs = Pairs.from_texts(texts)
        check_length("query", pairs.queries, MAX_QUERY_LENGTH, lambda row: quote_excerpt(texts[row][0]))
        passages, rows = split_long_documents(pairs.documents)
        scores = np.full(len(pairs), -np.inf, np.float32)
        np.maximum.at(scores, rows, self._score(pairs.take(rows).queries, passages, pairs.words))
        return scores

    @accept_options(EvaluateOptions, positional=("measures",))
    def evaluate(self, data: Source, options: EvaluateOptions) -> Evaluation:
        """Evaluate the order that the matcher gives to each query's labelled documents."""
        pairs = read_pairs(data, options, has_labels=True)
        scores = self._score(pairs.queries, pairs.documents, pairs.words)
        return pairs.lists.evaluate(scores, options.measures, options.gain, options.answerable)


def load(path: StrPath, architecture: Architecture | None = None) -> Matcher | PretrainedMatcher:
    """Open a stored matcher.

    Args:
        path: The file; or a pretrained encoder's checkpoint directory or `hf://OWNER/NAME`.
        architecture: The user's architecture that it was trained with, if any. A file holds no code.
    """
    if (
        is_hub_url(path)
        or Path(path, "config.json").is_file()
        or (is_stored(path) and read_kind(path) in _ENCODER_KINDS)
    ):
        return load_pretrained(path)
    return Matcher.load(path, architecture)
