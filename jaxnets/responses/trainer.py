"""Training and loading either response model."""

from functools import partial

import jax
import numpy as np

from jaxnets import serialization
from jaxnets.data.ragged import RaggedArray
from jaxnets.data.sources import collect_paths
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.data.units import fit_units
from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.responses import network
from jaxnets.responses.dataset import Dialogues, read_dialogues
from jaxnets.responses.generation import Generator, make_pairs
from jaxnets.responses.options import TrainOptions
from jaxnets.responses.retrieval import Retriever, compute_reply_vectors, factorize_replies
from jaxnets.seq2seq.fitting import fit_network
from jaxnets.seq2seq.network import Config as GeneratorConfig
from jaxnets.seq2seq.options import TableSource
from jaxnets.serialization.migrations.responses import CHECKPOINT_MIGRATION
from jaxnets.training.architectures import bind_loss
from jaxnets.training.batches import Examples, by_width
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.splitting import hold_out

type Responder = Retriever | Generator

_MAX_VALIDATION_REPLIES = 5000
_MIN_VALIDATION_DIALOGUES = 10
_MAX_VALIDATION_FRACTION = 0.2

_MAX_WORDS = 50_000
_LARGE_TURN_COUNT = 10_000  # from which words that occur once are unknown
_MAX_TOKENS_PER_ROW = 128  # on average over a batch
_TRAINING_TOKEN_COST = 1 / 10  # of a bag of words, relative to the recurrent networks that `by_width` assumes
_VALIDATION_TOKEN_COST = 1 / 30

_GENERATOR_TURNS = 2
_GENERATOR_EXAMPLE_BUDGET = 600_000  # replies × epochs
_MAX_GENERATOR_EPOCHS = 10
_DROPOUT_PER_EPOCH = 0.02  # a single pass can't overfit
_UNCONDITIONAL_STRIDE = 12  # one reply in so many is also trained on without its context, for p(reply)
_REPLY_LENGTH_QUANTILE = 0.98
_REPLY_LENGTH_MARGIN = 4


def _split_dialogues(dialogues: Dialogues, seed: int) -> tuple[Dialogues, Dialogues | None]:
    max_count = _MAX_VALIDATION_REPLIES * len(dialogues) // len(dialogues.reply_indices)
    validation_mask = hold_out(
        np.zeros(len(dialogues), int),
        seed,
        (tuple(turn.text.casefold() for turn in turns) for turns in dialogues.dialogues),
        max_rows=max(max_count, _MIN_VALIDATION_DIALOGUES),
        max_fraction=_MAX_VALIDATION_FRACTION,
    )
    if not validation_mask.any():
        return dialogues, None
    return dialogues.take(~validation_mask), dialogues.take(validation_mask)


def _make_retrieval_examples(
    dialogues: Dialogues, ids: RaggedArray, config: network.Config, batch_size: int, passes: float
) -> Examples:
    reply_ids = factorize_replies(dialogues).ids
    windows = dialogues.select_windows(ids, dialogues.reply_indices, config.turns + 1)
    buckets = by_width(windows.lengths, passes=passes)
    groups = [(windows.to_padded(rows, width), reply_ids[rows]) for rows, width in buckets]
    return Examples(*groups, batch_size=batch_size, max_tokens=_MAX_TOKENS_PER_ROW * batch_size)


def _init_retriever_params(run: Run[TrainOptions], config: network.Config, ids: RaggedArray) -> network.Params:
    """Initialize the parameters, with each word's embedding scaled by its inverse frequency."""
    batch_size = run.hyperparameters.batch_size
    params = run.init_params(
        network.init,
        config,
        name="dual encoder",
        activation_count=batch_size * (3 * batch_size + 4 * _MAX_TOKENS_PER_ROW * config.dim),
        hint="lower `dim` or `batch_size`",
    )
    word_counts = np.bincount(ids.values, minlength=config.vocabulary_size)
    idf = np.log(1 + len(ids) / (1 + word_counts), dtype=np.float32)
    return params._replace(vectors=jax.device_put(np.asarray(params.vectors) * (idf / idf.max())[:, None]))


def _train_retriever(
    run: Run[TrainOptions], all_dialogues: Dialogues, dialogues: Dialogues, validation: Dialogues | None
) -> Retriever:
    """Train on `dialogues`. The candidates are the replies of `all_dialogues`, which include held-out ones."""
    options = run.options
    candidate_indices = factorize_replies(all_dialogues).turn_indices
    if len(candidate_indices) < 2:
        raise InputError("every reply is the same, so there is nothing to select from")
    min_count = 2 if len(dialogues.texts) > _LARGE_TURN_COUNT else 1
    vocabulary, ids = Vocabulary.fit(dialogues.texts, Tokenizer.WORDS, min_count, options.max_vocab or _MAX_WORDS)
    ids = dialogues.terminate_turns(ids)
    all_ids = ids if all_dialogues is dialogues else all_dialogues.encode_turns(vocabulary)
    candidates = [all_dialogues.texts[index] for index in candidate_indices.tolist()]

    config = run.build_config(network.Config, vocabulary_size=len(vocabulary), turns=options.context)
    batch_size, epochs = run.choose_schedule(
        len(dialogues.reply_indices), max_batch_size=512, min_epochs=4, min_steps=300
    )
    run.apply_defaults(epochs=epochs, batch_size=batch_size, learning_rate=0.005, weight_decay=0.05)
    make_examples = partial(_make_retrieval_examples, config=config, batch_size=batch_size)
    validation_examples = None
    if validation:
        validation_ids = validation.encode_turns(vocabulary)
        validation_examples = make_examples(validation, validation_ids, passes=_VALIDATION_TOKEN_COST * epochs)
    make_retriever = partial(Retriever, config=config, vocabulary=vocabulary, candidates=candidates)

    def build_model(params: network.Params, **fields: object) -> Retriever:
        vectors = compute_reply_vectors(params, config, all_ids.take(candidate_indices))
        return make_retriever(params=params, candidate_vectors=vectors.astype(np.float16), **fields)

    return run.fit(
        bind_loss(network.loss, config),
        _init_retriever_params(run, config, ids),
        make_examples(dialogues, ids, passes=_TRAINING_TOKEN_COST * epochs),
        validation_examples,
        build_model=build_model,
        config=config,
        digests={"the vocabulary": vocabulary.tokens},
        released_digests={"the vocabulary": vocabulary.tokens},
    )


def _train_generator(run: Run[TrainOptions], dialogues: Dialogues, validation: Dialogues | None) -> Generator:
    options = run.options
    units, ids = fit_units(dialogues.texts, "subword", options.max_vocab)
    context = run.saved_settings.get("context", _GENERATOR_TURNS) if options.context is None else options.context
    reply_indices = dialogues.reply_indices
    min_epochs = min(max(_GENERATOR_EXAMPLE_BUDGET // len(reply_indices), 1), _MAX_GENERATOR_EPOCHS)
    config = run.build_config(
        GeneratorConfig,
        {"cell": "gru", "dropout": _DROPOUT_PER_EPOCH * min_epochs},
        source_vocabulary_size=len(units),
        target_vocabulary_size=len(units),
        attention=context > 0,
        turns=max(context, 1),
    )

    unconditional_indices = reply_indices[::_UNCONDITIONAL_STRIDE] if context else reply_indices[:0]
    turn_counts = np.repeat([context, 0], [len(reply_indices), len(unconditional_indices)])
    all_indices = np.concatenate([reply_indices, unconditional_indices])
    pairs = make_pairs(dialogues, dialogues.terminate_turns(ids), all_indices, turn_counts)
    validation_pairs = None
    if validation:
        validation_pairs = make_pairs(validation, validation.encode_turns(units), validation.reply_indices, context)
    max_length = int(np.quantile(pairs.targets.lengths, _REPLY_LENGTH_QUANTILE)) + _REPLY_LENGTH_MARGIN
    return fit_network(
        run,
        config,
        pairs,
        validation_pairs,
        min_epochs=min_epochs,
        build_model=partial(Generator, config=config, units=units, context=context, max_length=max_length),
        settings={"context": context},
        vocabulary=units.tokens,
    )


@accept_options(TrainOptions)
def train(data: TableSource, options: TrainOptions) -> Responder:
    """Train a model to reply. Every turn but a dialogue's first is an example.

    Args:
        data: A table of dialogues (paths, a data frame, or rows as dictionaries), or lists of turns.

    Returns:
        A `Retriever` or a `Generator`, with the best epoch's parameters.
    """
    run = Run(options, collect_paths(data, options.valid), migration=CHECKPOINT_MIGRATION)
    all_dialogues = read_dialogues(data, options, run.output_paths)
    if options.valid is None:
        dialogues, validation = _split_dialogues(all_dialogues, run.seed)
    else:
        dialogues = all_dialogues
        validation = read_dialogues(options.valid, options, run.output_paths)
    run.log_info(
        f"training on {len(dialogues.reply_indices):,} replies in {len(dialogues):,} dialogues; "
        + describe_validation(len(validation.reply_indices) if validation else 0)
    )
    if options.model == "generate":
        return _train_generator(run, dialogues, validation)
    return _train_retriever(run, all_dialogues, dialogues, validation)


def load(path: StrPath) -> Responder:
    """Open a stored retriever or generator."""
    return serialization.load(path, Retriever, Generator)
