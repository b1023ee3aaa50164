"""Training an encoder-decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np
from rapidfuzz.distance import OSA

from jaxnets.data.sources import collect_paths
from jaxnets.data.units import Units, choose_level, fit_units
from jaxnets.errors import InputError
from jaxnets.options import accept_options
from jaxnets.seq2seq import network
from jaxnets.seq2seq.dataset import MAX_TOKENS, Columns, PairIds, Pairs, read_pairs, terminate_rows
from jaxnets.seq2seq.extended_vocabulary import simulate_unknown_tokens
from jaxnets.seq2seq.fitting import fit_network
from jaxnets.seq2seq.inference import LengthLimit
from jaxnets.seq2seq.model import Seq2Seq, encode_texts, rank_candidates
from jaxnets.seq2seq.options import SearchOptions, TableSource, TrainOptions
from jaxnets.seq2seq.spelling import Speller
from jaxnets.serialization.migrations.seq2seq import CHECKPOINT_MIGRATION
from jaxnets.training.run import Run, describe_validation
from jaxnets.training.splitting import hold_out

_MIN_EPOCHS = 10
_MAX_VALIDATION_ROWS = 2000
_MAX_VALIDATION_FRACTION = 0.2
_SMALL_VOCABULARY_SIZE = 200
_LARGE_PAIR_COUNT = 50_000
_SMALL_PAIR_COUNT = 500
_SMALL_COPY_PAIR_COUNT = 20_000

_SIMILARITY_SAMPLE_SIZE = 2000
_MIN_CORRECTION_SIMILARITY = 0.6  # one typing error in three characters is 0.67; translations are below 0.4
_MIN_COPIED_WORD_FRACTION = 0.5
_MAX_CHARACTER_CORRECTION_LENGTH = 100  # on average; longer texts are too slow to train on as characters

_NETWORK_WEIGHTS = (0.0, 0.2, 0.35, 0.5, 0.65, 0.8)  # the lowest wins a tie, since the lexicon needs less data
_UNVALIDATED_NETWORK_WEIGHT = 0.5
_MAX_SPELLER_VALIDATION_ROWS = 500


@dataclass(frozen=True)
class _Design:
    """The choices that follow from the texts, unless the options or a resumed run make them."""

    copy: bool
    is_corrector: bool
    level: str
    target_level: str


def _split_pairs(pairs: Pairs, seed: int) -> tuple[Pairs, Pairs | None]:
    validation_mask = hold_out(
        np.zeros(len(pairs), int),
        seed,
        map(str.casefold, pairs.sources),
        max_rows=_MAX_VALIDATION_ROWS,
        max_fraction=_MAX_VALIDATION_FRACTION,
    )
    if not validation_mask.any():
        return pairs, None
    return pairs.take(~validation_mask), pairs.take(validation_mask)


def _compute_copied_word_fraction(source: str, target: str) -> float:
    source_words = set(source.split())
    target_words = target.split()
    return sum(word in source_words for word in target_words) / max(len(target_words), 1)


def _choose_shared_level(pairs: Pairs, is_corrector: bool) -> str:
    """Prefer characters for corrections, since a typing error changes all subwords of its word."""
    level = choose_level(pairs.sources)
    lengths = list(map(len, pairs.sources + pairs.targets))
    is_short = fmean(lengths) <= _MAX_CHARACTER_CORRECTION_LENGTH and max(lengths) <= MAX_TOKENS
    return "char" if is_corrector and is_short and level == "subword" else level


def _choose_design(pairs: Pairs, run: Run[TrainOptions]) -> _Design:
    options = run.options
    sample = pairs.take(np.arange(0, len(pairs), len(pairs) // _SIMILARITY_SAMPLE_SIZE + 1))
    similarity = fmean(map(OSA.normalized_similarity, sample.sources, sample.targets, strict=True))
    has_small_edits = similarity >= _MIN_CORRECTION_SIMILARITY
    copied_fraction = fmean(map(_compute_copied_word_fraction, sample.sources, sample.targets, strict=True))
    suits_copy = options.allows_copy and (has_small_edits or copied_fraction >= _MIN_COPIED_WORD_FRACTION)

    copy = run.saved_settings.get("copy", suits_copy) if options.copy is None else options.copy
    if copy:
        level = options.level or _choose_shared_level(pairs, has_small_edits)
        return _Design(copy=True, is_corrector=has_small_edits, level=level, target_level=level)
    return _Design(
        copy=False,
        is_corrector=False,
        level=options.level or choose_level(pairs.sources),
        target_level=options.target_level or options.level or choose_level(pairs.targets),
    )


def _encode_pairs(pairs: Pairs, source_units: Units, target_units: Units, copy: bool) -> PairIds:
    return PairIds(
        encode_texts(source_units, pairs.sources, pairs, copy=copy),
        encode_texts(target_units, pairs.targets, pairs, copy=copy),
    )


def _fit_vocabularies(pairs: Pairs, design: _Design, max_vocab: int | None) -> tuple[Units, Units, PairIds]:
    """Return the source and target vocabularies, and the ids of `pairs`."""
    if design.copy:
        units, _ = fit_units(pairs.sources + pairs.targets, design.level, max_vocab)
        return units, units, _encode_pairs(pairs, units, units, copy=True)
    source_units, source_ids = fit_units(pairs.sources, design.level, max_vocab)
    target_units, target_ids = fit_units(pairs.targets, design.target_level, max_vocab)
    get_location = pairs.locations.describe
    ids = PairIds(terminate_rows(source_ids, get_location), terminate_rows(target_ids, get_location))
    return source_units, target_units, ids


def _get_config_defaults(pair_count: int, target_vocabulary_size: int, copy: bool) -> Mapping[str, object]:
    return {
        "dim": 64 if target_vocabulary_size < _SMALL_VOCABULARY_SIZE else 128,
        "hidden": 128 if pair_count < (_SMALL_COPY_PAIR_COUNT if copy else _SMALL_PAIR_COUNT) else 256,
        "dropout": 0.2 if pair_count < _LARGE_PAIR_COUNT else 0.1,
    }


def _choose_network_weight(model: Seq2Seq, speller: Speller, validation: Pairs, run: Run) -> float | None:
    """Return the weight with the most exact matches, or None if the network alone has more."""
    rows = np.random.default_rng(run.seed).permutation(len(validation))[:_MAX_SPELLER_VALIDATION_ROWS]
    sample = validation.take(rows)
    options = SearchOptions()
    candidates_by_row = model.propose_candidates(sample, speller, options.beam, options)

    def compute_accuracy(outputs: list[str]) -> float:
        return fmean(output == target for output, target in zip(outputs, sample.targets, strict=True))

    accuracy_by_weight = {
        weight: compute_accuracy([rank_candidates(candidates, weight)[0].text for candidates in candidates_by_row])
        for weight in _NETWORK_WEIGHTS
    }
    best_weight = max(accuracy_by_weight, key=accuracy_by_weight.__getitem__)
    network_accuracy = compute_accuracy([candidates[0].text for candidates in candidates_by_row])
    run.log_info(
        f"exact match on {len(sample):,} validation pairs: {compute_accuracy(sample.sources):.1%} unchanged, "
        f"{network_accuracy:.1%} by the network, {accuracy_by_weight[best_weight]:.1%} with the lexicon"
    )
    return best_weight if accuracy_by_weight[best_weight] >= network_accuracy else None


def _add_speller(model: Seq2Seq, all_pairs: Pairs, pairs: Pairs, validation: Pairs | None, run: Run) -> Seq2Seq:
    """Add a speller unless it loses on `validation`. Once that is decided, it also learns from held-out pairs."""
    speller = Speller.fit(pairs.sources, pairs.targets, _UNVALIDATED_NETWORK_WEIGHT)
    if validation is None:
        return model.replace(speller=speller)
    weight = _choose_network_weight(model, speller, validation, run)
    if weight is None:
        return model
    if all_pairs is not pairs:
        speller = Speller.fit(all_pairs.sources, all_pairs.targets, weight)
    return model.replace(speller=replace(speller, network_weight=weight))


@accept_options(TrainOptions)
def train(data: TableSource, options: TrainOptions) -> Seq2Seq:
    """Train an encoder-decoder to generate targets from sources.

    Args:
        data: A table (paths, a data frame, or rows as dictionaries), or `(source, target)` tuples.

    Returns:
        The model, with the best epoch's parameters.
    """
    run = Run(options, collect_paths(data, options.valid), migration=CHECKPOINT_MIGRATION)
    columns = Columns(options.source, options.target)
    all_pairs = read_pairs(data, columns, options, run.output_paths)
    for name, texts in {"source": all_pairs.sources, "target": all_pairs.targets}.items():
        if not any(texts):
            raise InputError(f"every {name} is empty")
    if options.valid is None:
        pairs, validation = _split_pairs(all_pairs, run.seed)
    else:
        pairs = all_pairs
        validation = read_pairs(options.valid, columns, options, run.output_paths)

    design = _choose_design(pairs, run)
    source_units, target_units, ids = _fit_vocabularies(pairs, design, options.max_vocab)
    if design.copy:
        ids = simulate_unknown_tokens(ids, len(target_units), run.seed)
    run.log_info(
        f"training on {len(pairs):,} pairs, from {len(source_units):,} tokens ({design.level}) to "
        f"{len(target_units):,} ({design.target_level}){', with copying' if design.copy else ''}; "
        + describe_validation(len(validation) if validation else 0)
    )
    config = run.build_config(
        network.Config,
        _get_config_defaults(len(pairs), len(target_units), design.copy),
        source_vocabulary_size=len(source_units),
        target_vocabulary_size=len(target_units),
        copy=design.copy,
    )
    build_network_model = partial(
        Seq2Seq,
        config=config,
        source_units=source_units,
        target_units=target_units,
        length_limit=LengthLimit.fit(ids),
        columns=columns,
        is_corrector=design.is_corrector,
    )

    def build_model(**fields: object) -> Seq2Seq:
        model = build_network_model(**fields)
        if design.is_corrector and options.lexicon:
            return _add_speller(model, all_pairs, pairs, validation, run)
        return model

    return fit_network(
        run,
        config,
        ids,
        _encode_pairs(validation, source_units, target_units, design.copy) if validation else None,
        min_epochs=_MIN_EPOCHS,
        build_model=build_model,
        settings={"level": design.level, "target_level": design.target_level, "max_vocab": options.max_vocab},
        vocabulary=[source_units.tokens, target_units.tokens],
    )
