"""Matchers that are pretrained bi-encoders or cross-encoders, and their fine-tuning."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jax import Array

from jaxnets.encoders.loading import load
from jaxnets.encoders.model import BiEncoder, CrossEncoder
from jaxnets.encoders.trainer import LabeledPairs, fine_tune
from jaxnets.errors import InputError
from jaxnets.matching.dataset import read_pairs, read_split
from jaxnets.matching.networks.interface import DEFAULT_LOSS
from jaxnets.matching.options import (
    DEFAULT_NEGATIVES,
    PRETRAINED_KEEP,
    EvaluateOptions,
    PairOptions,
    Source,
    TrainOptions,
    warn_unused_options,
)
from jaxnets.matching.pairs import Pairs
from jaxnets.matching.reranking import KeepChoice, choose_keep
from jaxnets.metrics.ranking import Evaluation
from jaxnets.nn import cosine_similarity
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.training.checkpoint import History, Settings
from jaxnets.training.model import ModelNode, array_field
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.trees import PyTree

type Encoder = BiEncoder | CrossEncoder

_KEEP_SETTING = "reranking"


def _to_labeled_pairs(pairs: Pairs) -> LabeledPairs:
    return LabeledPairs(pairs.texts, pairs.document_indices, pairs.lists)


class PretrainedMatcher(ModelNode):
    """A bi-encoder or a cross-encoder with the methods of `Matcher`. It is stored as the `encoder` itself."""

    KIND = "matcher"

    encoder: Encoder = array_field()

    @property
    def params(self) -> PyTree:
        """The encoder's parameters."""
        return self.encoder.params

    @property
    def settings(self) -> Settings:
        """The options of fine-tuning."""
        return self.encoder.settings

    @property
    def history(self) -> History:
        """The metrics of fine-tuning."""
        return self.encoder.history

    @property
    def keep_choice(self) -> KeepChoice | None:
        """The first stage's weight for reranking, if fine-tuning on a run chose one."""
        fields = self.encoder.settings.get(_KEEP_SETTING)
        return None if fields is None else KeepChoice(**fields)

    @property
    def keep(self) -> float:
        """The default weight of a first stage's score when this matcher reranks its results."""
        return PRETRAINED_KEEP if self.keep_choice is None else self.keep_choice.keep

    @accept_options(PairOptions)
    def encode(self, data: Source, options: PairOptions) -> PyTree:
        """Tokenize the pairs into one padded batch, or into a batch of queries and one of documents."""
        texts = _to_labeled_pairs(read_pairs(data, options, has_labels=False)).to_texts()
        if isinstance(self.encoder, CrossEncoder):
            return self.encoder.encode(texts)
        queries = self.encoder.encode([query for query, _ in texts], "query")
        return queries, self.encoder.encode([document for _, document in texts], "document")

    def apply(self, params: PyTree, inputs: PyTree) -> Array:
        """Return the score of each encoded pair, of shape `[pair_count]`."""
        if isinstance(self.encoder, CrossEncoder):
            return self.encoder.apply(params, inputs)
        queries, documents = inputs
        return cosine_similarity(self.encoder.apply(params, queries), self.encoder.apply(params, documents))

    @accept_options(PairOptions)
    def predict(self, data: Source, options: PairOptions) -> np.ndarray:
        """Return a score for each pair, of shape `[pair_count]`. Higher is more relevant."""
        return self.encoder.score(_to_labeled_pairs(read_pairs(data, options, has_labels=False)).to_texts())

    def score_best_passages(self, texts: Sequence[tuple[str, str]]) -> np.ndarray:
        """Score each `(query, document)` by the document's best passage (MaxP). A document may have any length."""
        return self.encoder.score_best_passages(texts)

    @accept_options(EvaluateOptions, positional=("measures",))
    def evaluate(self, data: Source, options: EvaluateOptions) -> Evaluation:
        """Evaluate the order that the matcher gives to each query's labelled documents."""
        pairs = read_pairs(data, options, has_labels=True)
        scores = self.encoder.score(_to_labeled_pairs(pairs).to_texts())
        return pairs.lists.evaluate(scores, options.measures, options.gain, options.answerable)

    def save(self, path: StrPath) -> None:
        """Store the model in one file, which `jaxnets.matching.load` and `jaxnets.encoders.load` both open."""
        self.encoder.save(path)

    def export(self, directory: StrPath) -> None:
        """Write a new or empty `directory` that sentence-transformers loads."""
        self.encoder.export(directory)


def load_pretrained(source: StrPath) -> PretrainedMatcher:
    """Load a fine-tuned or a published model as a matcher; see `jaxnets.encoders.load`."""
    return PretrainedMatcher(encoder=load(source))


def _open_encoder(source: object, progress: bool) -> Encoder:
    if isinstance(source, BiEncoder | CrossEncoder):
        return source
    if not isinstance(source, str | Path):
        raise InputError(f"`from_` must be a model's name, its path or a loaded encoder, not {type(source).__name__}")
    return load(source, progress=progress)


def train_pretrained(data: Source, run: Run[TrainOptions]) -> PretrainedMatcher:
    """Fine-tune the model that the option `from_` names."""
    options = run.options
    if options.model is not None or options.tune_vectors:
        raise InputError("`from_` is the model, so it can't be combined with `model` or `tune_vectors`")
    warn_unused_options(options, ("hidden", "dim", "vectors"), "with `from_`")
    encoder = _open_encoder(options.from_, options.progress)
    split = read_split(data, run)
    validation = split.validation.take(split.validation.lists.compute_rankable_mask())
    if options.valid is not None and not len(validation):
        raise InputError("`valid` has no query whose documents have different labels")
    run.log_info(f"training on {len(split.training):,} pairs; {describe_validation(len(validation))}")
    has_negatives = isinstance(encoder, BiEncoder) or split.training.lists.compute_rankable_mask().any()
    loss = options.loss or (DEFAULT_LOSS if has_negatives else "pointwise")
    negative_count = options.negatives or DEFAULT_NEGATIVES

    def add_keep_choice(model: Encoder) -> Encoder:
        if split.judged_run is None:
            return model
        choice = choose_keep(model.score_best_passages, split.judged_run)
        return model.replace(settings={**model.settings, _KEEP_SETTING: choice._asdict()})

    loss_name = loss if isinstance(loss, str) else f"custom:{getattr(loss, '__name__', type(loss).__name__)}"
    tuned = fine_tune(
        encoder,
        _to_labeled_pairs(split.training),
        _to_labeled_pairs(validation) if len(validation) else None,
        run,
        loss=loss,
        negative_count=negative_count,
        settings={"from_": encoder.name, "loss": loss_name, "negatives": negative_count},
        finish=add_keep_choice,
    )
    return PretrainedMatcher(encoder=tuned)
