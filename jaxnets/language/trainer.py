"""Training a language model."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from jaxnets.data.documents import Documents, LineReader
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.sources import collect_paths
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.data.vocabulary import CHARACTERS, RESERVED_TOKENS, UNKNOWN_ID, Vocabulary
from jaxnets.errors import InputError
from jaxnets.language import network
from jaxnets.language.dataset import ValidationText, hold_out_tail
from jaxnets.language.model import LanguageModel
from jaxnets.language.options import TrainOptions
from jaxnets.language.query_log import QueryCounter
from jaxnets.nn.softmax import compute_unigram_prior
from jaxnets.options import accept_options
from jaxnets.serialization.migrations.language import CHECKPOINT_MIGRATION
from jaxnets.training.batches import Stream
from jaxnets.training.run import Run
lazy from jaxnets.embeddings.model import WordVectors
lazy from jaxnets.embeddings.pretrained import copy_pretrained_rows, open_vectors


@dataclass(frozen=True)
class _LevelDefaults:
    layers: int
    hidden: int
    dim: int | None
    tied: bool
    dropout: float
    min_count: int
    min_epochs: int
    lstm_learning_rate: float


_DEFAULTS_BY_LEVEL = {
    "word": _LevelDefaults(
        layers=2, hidden=200, dim=None, tied=True, dropout=0.2, min_count=2, min_epochs=6, lstm_learning_rate=0.006
    ),
    "char": _LevelDefaults(
        layers=1, hidden=320, dim=64, tied=False, dropout=0.1, min_count=1, min_epochs=3, lstm_learning_rate=0.01
    ),
}
_SHORT_TEXT_WORDS = 30_000  # on fewer, a network of 1×100 scores as well as one of 2×200
_SHORT_TEXT_HIDDEN = 100
_MAX_EPOCHS_WITHOUT_DROPOUT = 3  # a character model does not overfit in so few
_LEARNING_RATE_BY_CELL = {"elman": 0.003, "gru": 0.006}
_BATCH_SIZE = 32
_MIN_STEPS = 600  # a short text gets more epochs
_MAX_EPOCHS = 200
_ACTIVATIONS_PER_UNIT = 24  # an LSTM's gates and their gradients, for each token


def _split_text(
    lines: RaggedArray, vocabulary: Vocabulary, reader: LineReader, valid: Documents | None
) -> tuple[np.ndarray, ValidationText | None]:
    if valid is None:
        return hold_out_tail(lines.to_stream())
    validation_ids = vocabulary.encode(reader.read_lines(valid)).to_stream()
    if not np.any(validation_ids > UNKNOWN_ID):
        raise InputError("the `valid` text is empty, or has no token that the training text has")
    return lines.to_stream(), ValidationText(validation_ids)


def _build_config(
    run: Run[TrainOptions], vocabulary_size: int, token_count: int, pretrained: WordVectors | None
) -> network.Config:
    options = run.options
    defaults = _DEFAULTS_BY_LEVEL[options.level]
    if options.level == "word" and token_count < _SHORT_TEXT_WORDS:
        defaults = replace(defaults, layers=1, hidden=_SHORT_TEXT_HIDDEN)
    if options.level == "char" and run.hyperparameters.epochs <= _MAX_EPOCHS_WITHOUT_DROPOUT:
        defaults = replace(defaults, dropout=0.0)
    dim = defaults.dim or options.hidden or defaults.hidden
    return run.build_config(
        network.Config,
        vars(defaults) | {"dim": dim, "layers": 1 if options.cell == "elman" else defaults.layers},
        vocabulary_size=vocabulary_size,
        dim=None if pretrained is None else pretrained.dim,
    )


def _apply_loop_defaults(run: Run[TrainOptions], stream: Stream, batch_size: int) -> None:
    defaults = _DEFAULTS_BY_LEVEL[run.options.level]
    epochs_for_min_steps = _MIN_STEPS * stream.batch_size * stream.window // stream.size
    run.apply_defaults(
        epochs=min(max(epochs_for_min_steps, defaults.min_epochs), _MAX_EPOCHS),
        batch_size=batch_size,
        learning_rate=_LEARNING_RATE_BY_CELL.get(run.options.cell, defaults.lstm_learning_rate),
        weight_decay=0.1,
    )


def _init_params(run: Run[TrainOptions], config: network.Config, stream: Stream) -> network.Params:
    activations_per_token = 2 * config.vocabulary_size + _ACTIVATIONS_PER_UNIT * config.layers * config.hidden
    return run.init_params(
        network.init,
        config,
        name=f"{config.layers}×{config.hidden} {config.cell}",
        activation_count=stream.batch_size * stream.window * activations_per_token,
        hint="lower `hidden`, `max_vocab`, `batch_size` or `bptt`",
    )


@accept_options(TrainOptions)
def train(data: Documents, options: TrainOptions) -> LanguageModel:
    """Train a language model.

    >>> model = train(["new york pizza", "new york pizza", "new jersey map"] * 30, hidden=16, layers=1)
    >>> model.complete("new yo")[0].text
    'new york pizza'

    Args:
        data: A path, several paths, or an iterable of lines or token lists. It is read once, as running text.

    Returns:
        The model, with the best epoch's parameters.
    """
    run = Run(options, collect_paths(data, options.valid, options.vectors), migration=CHECKPOINT_MIGRATION)
    pretrained = None if options.vectors is None else open_vectors(options.vectors, options.dim)
    defaults = _DEFAULTS_BY_LEVEL[options.level]
    min_count = options.min_count or defaults.min_count

    word_tokenizer = Tokenizer.WHITESPACE if options.tokenized else Tokenizer.WORDS
    tokenizer = CHARACTERS if options.level == "char" else word_tokenizer
    reader = LineReader(word_tokenizer, options.encoding, options.field, options.format, run.output_paths)
    counter = QueryCounter(tokenizer, options.min_query_count)
    texts = counter.count_lines(reader.read_lines(data))
    vocabulary, lines = Vocabulary.fit(texts, tokenizer, min_count, options.max_vocab)
    if not len(lines.values):
        raise InputError("the text is empty")
    if len(vocabulary) == len(RESERVED_TOKENS):
        raise InputError(f"no token occurs {min_count} times; lower `min_count`")
    query_log = counter.build_log()

    ids, validation = _split_text(lines, vocabulary, reader, options.valid)
    batch_size = run.options.batch_size or _BATCH_SIZE
    stream = Stream(ids, batch_size, options.bptt)
    valid_stream = validation and Stream(validation.ids, batch_size, options.bptt, validation.target_mask)
    run.log_info(
        f"read {len(lines.values):,} tokens, of which {np.sum(lines.values == UNKNOWN_ID):,} are <unk>; "
        f"a vocabulary of {len(vocabulary):,}; storing {len(query_log.queries):,} frequent lines for completion; "
        + (f"validating on {valid_stream.size:,} tokens" if valid_stream else "too little distinct text to validate")
    )

    _apply_loop_defaults(run, stream, batch_size)
    config = _build_config(run, len(vocabulary), len(ids), pretrained)
    prior = compute_unigram_prior(ids, len(vocabulary))
    params = _init_params(run, config, stream)._replace(bias=jax.device_put(prior.bias))
    digests: dict[str, object] = {"the vocabulary": vocabulary.tokens}
    if pretrained is not None:
        table = np.array(params.vectors)
        words = slice(len(RESERVED_TOKENS), None)
        copied_count = copy_pretrained_rows(pretrained, vocabulary.tokens[words], table[words], network.EMBEDDING_SCALE)
        run.log_info(f"{copied_count:,} words start from `vectors`")
        params = params._replace(vectors=jax.device_put(table))
        digests["`vectors`"] = table

    return run.fit(
        partial(network.compute_window_loss, config=config),
        params,
        stream,
        valid_stream,
        build_model=partial(LanguageModel, config=config, vocabulary=vocabulary, query_log=query_log),
        config=config,
        settings={
            "level": options.level,
            "tokenized": options.tokenized,
            "min_count": min_count,
            "max_vocab": options.max_vocab,
            "bptt": options.bptt,
        },
        digests=digests,
        released_digests={"the vocabulary": vocabulary.tokens, "the training data": stream.groups},
        carry=lambda batch_size: network.init_states(params, config, (batch_size,)),
        constants=prior.inclusion_probabilities,
    )
