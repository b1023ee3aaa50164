"""How a run is divided, and the defaults that follow from the corpus and the machine.

Tokens form blocks, blocks form the batch of a step, steps form a round, and rounds form a cycle. Workers merge their
changes after each round. They sample their tokens once for each cycle, so a run can resume after any cycle.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxnets.embeddings.options import Config
from jaxnets.errors import InputError
from jaxnets.resources import check_memory, count_cores
lazy from jaxnets.data.corpus import Corpus

MAX_SOFTMAX_WORDS = 20_000
MAX_EXACT_WINDOW = 32
"""A wider window is approximated by shuffling tokens locally, so that its cost stays bounded."""
CPU_BATCH_TOKENS = 480
"""The rows of a batch then stay in a core's cache."""
ACCELERATOR_BATCH_TOKENS = 1 << 15

_MIN_BLOCK_SPAN = 5  # a block for a narrower window is no faster
_SKIPGRAM_BLOCK_WINDOWS = 1.6  # such a block covers about 70% of the pairs, and weights make up for the rest
_CBOW_BLOCK_WINDOWS = 2  # no weight makes up for a truncated context
_GROUP_SIZE = 4  # the tokens of a block share a topic, so negative samples from fewer blocks are too correlated
_MIN_BATCH_GROUPS = 2
_MIN_STEPS = 2000  # a small corpus gets smaller batches
_MIN_ROUNDS_PER_WORKER = 20  # and shorter rounds, so that workers merge often enough
_MAX_PREFERRED_ROUNDS = 200
_ROUND_TOKENS_PER_WORD = 4  # between those bounds, a large vocabulary gets long rounds, to amortise copying its rows
_MIN_CYCLES = 10  # each gives an entry of the history and a call of the callback
_CPU_ROUND_TOKENS = 1 << 18  # amortises copying rows and waiting for the slowest worker
_CYCLE_TOKENS = 1 << 20  # for each worker
_MAX_CYCLE_ROUNDS = 32  # bounds the sampler's memory when there are many workers
_MIN_SEGMENT_LENGTH = 512
_MAX_SEGMENT_LENGTH = 1 << 22
_SEGMENT_WINDOWS = 32  # few pairs are then lost at the ends of a segment
_MAX_PREFETCH_CYCLES = 16

# These defaults were tuned on corpora of one to eight million tokens.
_REFERENCE_TOKENS = 1e6
_REFERENCE_EPOCHS = 5
_SUBWORD_REFERENCE_EPOCHS = 10  # n-grams are fitted to the rare words, whose vectors converge last
_SKIPGRAM_REFERENCE_RATE = 0.11
_CBOW_REFERENCE_RATE = 0.21
_TRAINED_TOKENS_PER_WORD = 640
_MIN_SKIPGRAM_EPOCHS = 3
_CBOW_EPOCHS = 4
_MAX_DEFAULT_EPOCHS = 200
_FULL_RATE_COUNT = 20  # a word that is kept more often in an epoch gets a lower learning rate
_RATE_DECAY_EXPONENT = 0.2
_CONVERGENCE_MASS = 0.3  # the sum of step sizes that takes a row most of the way to its optimum

_TOKENS_PER_SQUARED_WORKER = 500_000  # with fewer, merging costs too much quality
_FLOAT_BYTES = 4
_SAMPLER_BYTES_PER_TOKEN = 48
_BATCH_BUFFER_COUNT = 12  # arrays of a batch's size that a step holds
_ROW_COPY_COUNT = 2  # a worker holds its trained rows and their change
_MIN_ROW_COPY_BYTES = 128e6
_ROW_COPY_TABLE_FRACTION = 0.2  # all workers' copies, relative to the tables
_CAPACITY_MARGIN = 1.02
_CAPACITY_DEVIATIONS = 4  # a round with more rows than planned is compiled again
_ROUND_SHRINK_FACTOR = 0.7


class Hardware(NamedTuple):
    """The devices of all processes. `accelerator_memory` is one device's free bytes, or None for a CPU."""

    accelerator_memory: int | None = None
    device_count: int = 1
    process_count: int = 1


class BlockShape(NamedTuple):
    """The geometry of a block.

    Attributes:
        length: Its number of tokens.
        group_size: How many blocks one product scores. The tokens of each are the others' negative samples.
        window: The window size of the loss.
        jitter: How far tokens are shuffled within their document, to widen `window` to the configured size.
    """

    length: int
    group_size: int
    window: int
    jitter: int

    @property
    def group_width(self) -> int:
        """The number of tokens in a group of blocks."""
        return self.group_size * self.length


@dataclass(frozen=True)
class Plan:
    """Everything that determines a run's result, apart from the text.

    Attributes:
        config: The settings, with nothing left as None.
        epochs: Passes over the text.
        learning_rate: The initial learning rate.
        worker_count: Over all devices.
        device_count: How many devices are used.
        is_accelerated: Whether they are accelerators, which leave the host's cores free to sample.
        block: The geometry of a block.
        batch_size: Blocks in a step.
        step_capacity: The number of steps that a round's arrays are padded to.
        row_capacity: The number of rows that a worker's copy is padded to.
        round_count: Rounds in a cycle.
        cycle_count: Cycles in the run.
        segment_length: The length of the pieces of the corpus that are shuffled in each epoch.
        keep_probabilities: For each word, the probability that subsampling keeps a token.
        importance: For each word, its probability as a negative sample over that as a kept token.
        rate_scales: For each word, the factor of its learning rate.
        update_masses: For each word, its expected count in a worker's round times `rate_scales`.
    """

    config: Config
    epochs: int
    learning_rate: float
    worker_count: int
    device_count: int
    is_accelerated: bool
    block: BlockShape
    batch_size: int
    step_capacity: int
    row_capacity: int
    round_count: int
    cycle_count: int
    segment_length: int
    keep_probabilities: np.ndarray
    importance: np.ndarray
    rate_scales: np.ndarray
    update_masses: np.ndarray

    @property
    def prefetch_count(self) -> int:
        """How many cycles are sampled in advance."""
        if not self.is_accelerated:
            return 1
        return max(1, min(count_cores() // self.device_count, _MAX_PREFETCH_CYCLES))

    def compute_merge_weights(self, word_ids: np.ndarray, learning_rate: float) -> np.ndarray:
        """Return the weight of a worker's change to each word: 1 for a rare word, and `1 / workers` for a frequent one.

        If one worker's round takes a row the fraction `1 − exp(−x)` of the way to its optimum, w rounds in sequence
        take it `1 − exp(−w x)` of the way. The weights make w parallel rounds add up to that. A plain sum would
        diverge, and a plain mean would undertrain rare words.
        """
        progress = np.maximum(self.update_masses[word_ids] * (learning_rate / _CONVERGENCE_MASS), 1e-9)
        return np.expm1(-self.worker_count * progress) / (self.worker_count * np.expm1(-progress))


def compute_keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    """Return word2vec's `√(t/f) + t/f` for each frequency f, scaled up if even the rarest word would be subsampled."""
    if not sample:
        return np.ones(len(counts))
    ratios = sample * counts.sum() / counts
    probabilities = np.sqrt(ratios) + ratios
    return np.minimum(probabilities / min(probabilities.max(), 1), 1)


def compute_noise_distribution(counts: np.ndarray, objective: str) -> np.ndarray:
    """Return word2vec's `count^¾` for CBOW. Skip-gram scores better with the counts after default subsampling."""
    weights = counts * compute_keep_probabilities(counts, Config.sample) if objective == "skipgram" else counts**0.75
    return weights / weights.sum()


def choose_block_shape(config: Config, max_distance: int) -> BlockShape:
    """Size a block for the window and the negatives, given the largest distance between two tokens of a document."""
    effective_window = min(config.window, max_distance)
    span = min(max(effective_window, config.negatives, _MIN_BLOCK_SPAN), MAX_EXACT_WINDOW)
    is_skipgram = config.objective == "skipgram"
    length = math.ceil(span * (_SKIPGRAM_BLOCK_WINDOWS if is_skipgram else _CBOW_BLOCK_WINDOWS))
    if effective_window <= MAX_EXACT_WINDOW:
        return BlockShape(length, _GROUP_SIZE, window=min(config.window, 2**31 - 1), jitter=0)
    return BlockShape(length, _GROUP_SIZE, MAX_EXACT_WINDOW, jitter=min(config.window - MAX_EXACT_WINDOW, 2**31))


def _scale_epochs(reference_epochs: int, token_count: int) -> int:
    return min(round(reference_epochs * math.sqrt(_REFERENCE_TOKENS / token_count)), _MAX_DEFAULT_EPOCHS)


def _choose_epochs(token_count: int, word_count: int, config: Config) -> int:
    """A small corpus needs more passes, and a large one with many tokens for each word needs fewer."""
    subword_epochs = _scale_epochs(_SUBWORD_REFERENCE_EPOCHS, token_count)
    if config.subwords and subword_epochs > _REFERENCE_EPOCHS:
        return subword_epochs
    if token_count < _REFERENCE_TOKENS:
        return _scale_epochs(_REFERENCE_EPOCHS, token_count)
    if config.objective != "skipgram":
        return _CBOW_EPOCHS
    epochs = round(_TRAINED_TOKENS_PER_WORD * word_count / token_count)
    return int(np.clip(epochs, _MIN_SKIPGRAM_EPOCHS, _REFERENCE_EPOCHS))


def _choose_learning_rate(token_count: int, objective: str) -> float:
    """A larger corpus has more steps, and gains from less noise in each."""
    reference_rate = _SKIPGRAM_REFERENCE_RATE if objective == "skipgram" else _CBOW_REFERENCE_RATE
    rate = reference_rate * min(_REFERENCE_TOKENS / token_count, 1) ** (1 / 8)
    return float(f"{rate:.2g}")


def _assign_workers(config: Config, hardware: Hardware, total_tokens: float) -> tuple[int, int]:
    """Return the number of workers, and the number of devices that share them equally."""
    if config.workers:
        if hardware.process_count == 1:
            return config.workers, math.gcd(config.workers, hardware.device_count)
        if config.workers % hardware.device_count:
            raise InputError(f"`workers` counts those of all {hardware.device_count} devices, so it must be a multiple")
        return config.workers, hardware.device_count

    is_accelerated = hardware.accelerator_memory is not None
    available_count = hardware.device_count if is_accelerated else count_cores() * hardware.process_count
    worker_count = min(available_count, math.ceil(math.sqrt(total_tokens / _TOKENS_PER_SQUARED_WORKER)))
    device_count = hardware.device_count if hardware.process_count > 1 else min(worker_count, hardware.device_count)
    return max(1, worker_count // device_count) * device_count, device_count


def _estimate_row_capacity(frequencies: np.ndarray, token_count: float) -> int:
    """Return a likely upper bound on the number of distinct words among `token_count` tokens."""
    expected_count = -np.expm1(-token_count * frequencies).sum()
    return min(
        len(frequencies),
        math.ceil(_CAPACITY_MARGIN * expected_count + _CAPACITY_DEVIATIONS * math.sqrt(expected_count)),
    )


def _limit_round_tokens(token_count: float, frequencies: np.ndarray, max_rows: float, min_tokens: int) -> float:
    """Shorten a round until a worker's copy has at most `max_rows` rows."""
    while token_count > min_tokens and _estimate_row_capacity(frequencies, token_count) > max_rows:
        token_count *= _ROUND_SHRINK_FACTOR
    return max(token_count, min_tokens)


def _check_corpus(corpus: Corpus, config: Config) -> None:
    if corpus.max_document_length < 2:
        if corpus.summary.rare_tokens or corpus.summary.surplus_tokens:
            cause = " that are in the vocabulary; lower `min_count`, or"
        else:
            cause = ", so no word has a context;"
        raise InputError(f"no line or document has two words{cause} put words that belong together on one line")
    if config.objective == "softmax" and len(corpus.words) > MAX_SOFTMAX_WORDS:
        raise InputError(
            f"`objective='softmax'` takes at most {MAX_SOFTMAX_WORDS:,} words, not {len(corpus.words):,}; "
            "set `max_vocab`, or use `objective='cbow'`"
        )


def _check_plan_memory(plan: Plan, hardware: Hardware) -> None:
    word_count = len(plan.importance)
    dim = plan.config.dim
    row_bytes = 2 * _FLOAT_BYTES * dim
    batch_tokens = plan.batch_size * plan.block.length
    score_count = word_count if plan.config.objective == "softmax" else plan.block.group_width
    worker_bytes = _BATCH_BUFFER_COUNT * _FLOAT_BYTES * batch_tokens * (dim + score_count)
    if plan.worker_count > 1:
        worker_bytes += _ROW_COPY_COUNT * plan.row_capacity * row_bytes
    device_bytes = word_count * row_bytes + plan.worker_count // plan.device_count * worker_bytes

    cycle_tokens = plan.round_count * plan.step_capacity * batch_tokens * plan.worker_count // hardware.process_count
    host_bytes = _SAMPLER_BYTES_PER_TOKEN * cycle_tokens
    subject = f"the tables for {word_count:,} words of {dim:,} dimensions"
    hint = "lower `dim` or `max_vocab`"
    if hardware.accelerator_memory is None:
        host_bytes += plan.device_count // hardware.process_count * device_bytes
    else:
        check_memory(device_bytes, f"{subject}, on the device,", hint, hardware.accelerator_memory)
        host_bytes += word_count * row_bytes
    check_memory(host_bytes, subject, hint)


def make_plan(corpus: Corpus, config: Config, hardware: Hardware) -> Plan:
    """Resolve the defaults of `config`, and divide the run. Raises `InputError` if it can't run or does not fit."""
    _check_corpus(corpus, config)
    is_accelerated = hardware.accelerator_memory is not None
    token_count = int(corpus.counts.sum())
    epochs = config.epochs or _choose_epochs(token_count, len(corpus.words), config)
    learning_rate = config.learning_rate or _choose_learning_rate(token_count, config.objective)
    keep_probabilities = compute_keep_probabilities(corpus.counts, config.sample)
    kept_counts = corpus.counts * keep_probabilities
    frequencies = kept_counts / kept_counts.sum()
    total_tokens = float(kept_counts.sum()) * epochs
    worker_count, device_count = _assign_workers(config, hardware, total_tokens)

    max_distance = corpus.max_document_length - 1
    block = choose_block_shape(config, max_distance)
    row_budget = max(_ROW_COPY_TABLE_FRACTION * len(frequencies), _MIN_ROW_COPY_BYTES / (2 * _FLOAT_BYTES * config.dim))
    max_rows = math.inf if is_accelerated or worker_count == 1 else row_budget / worker_count
    max_batch_tokens = min(ACCELERATOR_BATCH_TOKENS if is_accelerated else CPU_BATCH_TOKENS, max_rows / 2)
    group_count = int(min(max_batch_tokens, total_tokens / _MIN_STEPS) // block.group_width)
    batch_size = block.group_size * max(_MIN_BATCH_GROUPS, group_count)
    batch_tokens = batch_size * block.length

    worker_tokens = total_tokens / worker_count
    amortised_round_count = worker_tokens / (_ROUND_TOKENS_PER_WORD * len(frequencies))
    preferred_round_count = np.clip(amortised_round_count, _MIN_ROUNDS_PER_WORKER * worker_count, _MAX_PREFERRED_ROUNDS)
    round_tokens = min(_CYCLE_TOKENS if is_accelerated else _CPU_ROUND_TOKENS, worker_tokens / preferred_round_count)
    round_tokens = _limit_round_tokens(round_tokens, frequencies, max_rows, min_tokens=batch_tokens)

    max_cycle_tokens = min(_CYCLE_TOKENS, _MAX_CYCLE_ROUNDS * round_tokens)
    cycle_count = max(_MIN_CYCLES, math.ceil(worker_tokens / max_cycle_tokens))
    round_count = max(1, round(worker_tokens / cycle_count / round_tokens))
    round_tokens = worker_tokens / cycle_count / round_count
    step_capacity = 2 * math.ceil(round_tokens / batch_tokens)  # unused steps cost no time
    segment_length = max(
        _MIN_SEGMENT_LENGTH, _SEGMENT_WINDOWS * min(config.window, max_distance), math.isqrt(corpus.length)
    )
    rate_scales = np.minimum(_FULL_RATE_COUNT / kept_counts, 1) ** _RATE_DECAY_EXPONENT
    row_capacity = _estimate_row_capacity(frequencies, round_tokens + batch_tokens)

    plan = Plan(
        config=replace(config, workers=worker_count, epochs=epochs, learning_rate=learning_rate),
        epochs=epochs,
        learning_rate=learning_rate,
        worker_count=worker_count,
        device_count=device_count,
        is_accelerated=is_accelerated,
        block=block,
        batch_size=batch_size,
        step_capacity=step_capacity,
        row_capacity=len(frequencies) if config.objective == "softmax" else row_capacity,
        round_count=round_count,
        cycle_count=cycle_count,
        segment_length=min(segment_length, _MAX_SEGMENT_LENGTH),
        keep_probabilities=keep_probabilities,
        importance=(compute_noise_distribution(corpus.counts, config.objective) / frequencies).astype(np.float32),
        rate_scales=rate_scales.astype(np.float32),
        update_masses=(round_tokens * frequencies * rate_scales).astype(np.float32),
    )
    _check_plan_memory(plan, hardware)
    return plan
