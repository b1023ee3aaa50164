"""Fine-tuning a pretrained model to rank documents, on the shared training loop."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from jaxnets.data.ragged import PADDING_ID, RaggedArray
from jaxnets.encoders.model import CrossEncoder, PretrainedModel
from jaxnets.encoders.networks.contrastive import Labels
from jaxnets.encoders.packing import gather_tokens
from jaxnets.encoders.tokenization import TokenizedTexts
from jaxnets.errors import InputError, warn_input
from jaxnets.metrics.lists import RankingLists
from jaxnets.nn import RankingLoss
from jaxnets.resources import check_memory
from jaxnets.training.architectures import bind_loss
from jaxnets.training.batches import Examples, by_width
from jaxnets.training.checkpoint import History
from jaxnets.training.device import get_device_info
from jaxnets.training.job import ValidationMetric
from jaxnets.training.run import Run
from jaxnets.training.trees import PyTree, count_params

_TRANSFORMER_LEARNING_RATE = 2e-5  # the lowest of the rates that Devlin et al. (2019) recommend
_STATIC_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 0.01
_MAX_DEFAULT_BATCH_SIZE = 16
_MAX_DEFAULT_BATCH_TOKENS = 4096
_MAX_LIST_TOKENS = 512  # a longer list is split, because attention is quadratic in the width of a row
_PADDING_PASSES = 100  # a padding token costs far more here than in the small networks that `by_width` is tuned for
_PARAM_COPIES = 6
_FLOAT32_BYTES = 4
_METRIC_NAME = "nDCG@10"


class LabeledPairs(NamedTuple):
    """Rows of a query, a document and a label.

    Attributes:
        texts: The distinct queries and documents.
        document_indices: Each row's document, as an index into `texts`.
        lists: Each row's label, and its query as an index into `texts`.
    """

    texts: Sequence[str]
    document_indices: np.ndarray
    lists: RankingLists

    def to_texts(self) -> list[tuple[str, str]]:
        """Return the `(query, document)` of each row."""
        rows = zip(self.lists.query_indices.tolist(), self.document_indices.tolist(), strict=True)
        return [(self.texts[query], self.texts[document]) for query, document in rows]


def _sample_lists(
    lists: RankingLists, lengths: np.ndarray, negative_count: int, rng: np.random.Generator
) -> Iterator[list[int]]:
    """Yield the rows of lists that each hold a relevant document and then less relevant ones of the same query."""
    gains = lists.normalized_labels
    order = np.argsort(lists.query_indices, stable=True)
    for rows in np.split(order, np.flatnonzero(np.diff(lists.query_indices[order])) + 1):
        for positive in rows[gains[rows] > 0]:
            members = [positive]
            for negative in rng.permutation(rows[gains[rows] < gains[positive]])[:negative_count]:
                if len(members) > 1 and lengths[[*members, negative]].sum() > _MAX_LIST_TOKENS:
                    yield members
                    members = [positive]
                members.append(negative)
            yield members


def _tokenize_rows(model: PretrainedModel, pairs: LabeledPairs) -> TokenizedTexts:
    """Return one sequence for each row: its pair, or its document. A bi-encoder's queries follow, one for each row."""
    texts = pairs.to_texts()
    preprocessor = model.preprocessor
    if isinstance(model, CrossEncoder):
        return preprocessor.tokenize(model.prepare_pairs(texts))
    documents = preprocessor.add_prompt((document for _, document in texts), "document")
    queries = preprocessor.add_prompt((query for query, _ in texts), "query")
    limited = dataclasses.replace(preprocessor, max_length=model.max_length or _MAX_LIST_TOKENS)
    return limited.tokenize(documents + queries)


def _build_groups(
    model: PretrainedModel, pairs: LabeledPairs, loss: RankingLoss, negative_count: int, seed: int
) -> list[PyTree]:
    """Pack each training list into one row, and return the `(inputs, targets)` of each group of similar width."""
    is_cross_encoder = isinstance(model, CrossEncoder)
    sequences = _tokenize_rows(model, pairs)
    row_count = len(pairs.document_indices)
    if loss == "pointwise":
        lists = [[row] for row in range(row_count)]
    else:
        lists = _sample_lists(pairs.lists, sequences.ids.lengths, negative_count, np.random.default_rng(seed))
        lists = [members for members in lists if len(members) > 1 or not is_cross_encoder]
    if not lists:
        raise InputError("this `loss` needs a query whose documents have different labels; try `loss='pointwise'`")
    rows = RaggedArray.from_rows(lists).to_padded(np.arange(len(lists)), max(map(len, lists)))
    is_used = rows >= 0
    gains = np.where(is_used, pairs.lists.normalized_labels[rows], 0).astype(np.float32)
    slots = rows if is_cross_encoder else np.column_stack([row_count + rows[:, 0], rows])
    widths = np.where(slots >= 0, sequences.ids.lengths[slots], 0).sum(axis=1)

    groups = []
    for indices, width in by_width(widths, passes=_PADDING_PASSES):
        targets = gains[indices]
        if not is_cross_encoder:
            query_ids = pairs.lists.query_indices[rows[indices, 0]].astype(np.int32)
            document_ids = np.where(is_used, pairs.document_indices[rows], PADDING_ID)[indices].astype(np.int32)
            targets = Labels(targets, query_ids, document_ids)
        groups.append((gather_tokens(sequences, slots[indices], width), targets))
    return groups


def _check_memory(model: PretrainedModel, batch_size: int, width: int) -> None:
    config = model.config
    floats_per_token = config.hidden
    if hasattr(config, "layers"):  # roughly what backpropagation keeps of each block
        floats_per_token = config.layers * (16 * config.hidden + 4 * config.intermediate + 3 * config.heads * width)
    float_count = _PARAM_COPIES * count_params(model.params) + batch_size * width * floats_per_token
    free_bytes = get_device_info().free_memory
    check_memory(_FLOAT32_BYTES * float_count, f"{model.name} and its batch", "lower `batch_size`", free_bytes)


def _make_validation_metric(model: PretrainedModel, pairs: LabeledPairs) -> ValidationMetric:
    texts = pairs.to_texts()

    def compute_ndcg(params: PyTree) -> float:
        return pairs.lists.compute_ndcg(model.replace(params=params).score(texts, warn_truncated=False))

    return ValidationMetric(_METRIC_NAME, compute_ndcg, (pairs.document_indices, pairs.lists.labels))


def fine_tune[Model: PretrainedModel](
    model: Model,
    training: LabeledPairs,
    validation: LabeledPairs | None,
    run: Run,
    *,
    loss: RankingLoss,
    negative_count: int,
    settings: Mapping[str, object],
    finish: Callable[[Model], Model],
) -> Model:
    """Fine-tune all weights of a model. `jaxnets.matching.train(data, from_=NAME)` is the entry point for users.

    Args:
        model: The pretrained model.
        training: The pairs to train on. A bi-encoder also uses the other documents of a batch as negatives.
        validation: Pairs of queries whose documents have different labels. They select the best epoch, or the
            pretrained weights if no epoch beats those.
        run: The run, with the loop's options.
        loss: The ranking loss of a list.
        negative_count: The number of less relevant documents that are sampled for each relevant one.
        settings: Further settings, which the model records and a resumed run must not change.
        finish: Completes the model before it is saved.

    Returns:
        The fine-tuned model.
    """
    groups = _build_groups(model, training, loss, negative_count, run.seed)
    width = max(tokens.ids.shape[1] for tokens, _ in groups)
    is_static = model.max_length is None
    hyperparameters = run.apply_defaults(
        epochs=1,
        batch_size=min(_MAX_DEFAULT_BATCH_SIZE, max(1, _MAX_DEFAULT_BATCH_TOKENS // width)),
        learning_rate=_STATIC_LEARNING_RATE if is_static else _TRANSFORMER_LEARNING_RATE,
        weight_decay=0.0 if is_static else _WEIGHT_DECAY,
    )
    _check_memory(model, hyperparameters.batch_size, width)
    config = run.build_config(type(model.config), defaults=vars(model.config), hidden=model.config.hidden)
    list_count = sum(len(tokens.ids) for tokens, _ in groups)
    run.log_info(f"fine-tuning {model.name} on {list_count:,} lists")

    metric = None if validation is None else _make_validation_metric(model, validation)

    @cache
    def evaluate_pretrained() -> float:
        assert metric is not None
        return metric.compute(model.params)

    def build_model(params: PyTree, settings: dict[str, object], history: History) -> Model:
        if scores := history.get(f"valid_{_METRIC_NAME}"):
            pretrained_score = evaluate_pretrained()
            settings = settings | {f"pretrained_{_METRIC_NAME}": pretrained_score}
            comparison = f"validation {_METRIC_NAME}: {pretrained_score:.4f} pretrained, {max(scores):.4f} fine-tuned"
            if max(scores) < pretrained_score:
                warn_input(f"{comparison}, so the model keeps its pretrained weights; try a lower `learning_rate`")
                params = model.params
            else:
                run.log_info(comparison)
        return finish(model.replace(params=params, config=config, revision=None, settings=settings, history=history))

    return run.fit(
        bind_loss(model.architecture.loss, config, ranking_loss=loss),
        model.params,
        Examples(*groups, batch_size=hyperparameters.batch_size),
        metric,
        build_model=build_model,
        config=config,
        settings=settings,
        digests={"the pretrained model": lambda: model.fingerprint},
    )
