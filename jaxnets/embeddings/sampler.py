"""Subsample and shuffle the corpus into batches of blocks, on the host, where random numbers are cheap."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxnets.data.corpus import Corpus
from jaxnets.data.encoding import DOCUMENT_BOUNDARY
from jaxnets.embeddings.objectives import AnyArray, Block
from jaxnets.embeddings.plan import Plan
from jaxnets.embeddings.sgd import Batches
from jaxnets.embeddings.workers import RowSelection

_EPOCH_STREAM = 0
_SHARD_STREAM = 1


class Round(NamedTuple):
    """One worker's inputs for a round. With several workers, the word ids in `batches` index `selection`."""

    batches: Batches
    selection: RowSelection | None


def _pad_to_multiple(values: AnyArray, capacity: int, fill_value: int = 0) -> np.ndarray:
    """Pad the first axis to `capacity`, or to a multiple if that is too small. Each new shape is compiled again."""
    length = capacity * max(1, math.ceil(len(values) / capacity))
    padded = np.full((length, *values.shape[1:]), fill_value, values.dtype)
    padded[: len(values)] = values
    return padded


class Sampler:
    """Divides a run into shards, one for each worker in each cycle. A shard depends only on the seed and its index.

    Each epoch cuts the corpus into segments at a new offset and shuffles them, so the text's order does not matter.
    """

    def __init__(self, corpus: Corpus, plan: Plan) -> None:
        self._corpus = corpus
        self._plan = plan
        self._segment_count = math.ceil(corpus.length / plan.segment_length) + 1
        # As an index, DOCUMENT_BOUNDARY selects the final 0.
        self._keep_probabilities = np.append(plan.keep_probabilities, 0).astype(np.float32)
        self._get_segment_starts = lru_cache(2)(self._shuffle_segments)

    def _shuffle_segments(self, epoch: int) -> np.ndarray:
        """Return the starts of an epoch's segments in random order. The outermost two extend past the corpus."""
        rng = np.random.default_rng([self._plan.config.seed, _EPOCH_STREAM, epoch])
        segment_length = self._plan.segment_length
        return (rng.permutation(self._segment_count) - 1) * segment_length + rng.integers(segment_length)

    def _read_shard(self, shard: int) -> np.ndarray:
        plan = self._plan
        run_segment_count = self._segment_count * plan.epochs
        shard_count = plan.cycle_count * plan.worker_count
        first = run_segment_count * shard // shard_count
        last = run_segment_count * (shard + 1) // shard_count
        parts = [np.empty(0, np.int64)]
        for epoch in range(first // self._segment_count, math.ceil(last / self._segment_count)):
            offset = epoch * self._segment_count
            parts.append(self._get_segment_starts(epoch)[max(first - offset, 0) : last - offset])
        starts = np.concatenate(parts)
        starts, ends = np.clip([starts, starts + plan.segment_length], 0, self._corpus.length)
        return self._corpus.file.read_segments(starts, ends - starts)

    def sample_blocks(self, shard: int) -> Block:
        """Return a shard's blocks in random order, as arrays of shape `[steps, batch_size, length]`."""
        plan = self._plan
        length = plan.block.length
        rng = np.random.default_rng([plan.config.seed, _SHARD_STREAM, shard])
        ids = self._read_shard(shard)
        positions = np.flatnonzero(rng.random(len(ids), np.float32) < self._keep_probabilities.take(ids))
        documents = np.cumsum(ids == DOCUMENT_BOUNDARY, dtype=np.int32).take(positions)
        if plan.block.jitter:
            # The original distance of two new neighbours has a triangular distribution, as in word2vec's window.
            jittered_positions = np.arange(len(positions)) + plan.block.jitter * rng.random(len(positions))
            positions = positions[np.lexsort([jittered_positions, documents])]

        offset = int(rng.integers(length))  # so that no two neighbours always fall in different blocks
        block_count = math.ceil((offset + len(positions)) / length)
        step_count = math.ceil(block_count / plan.batch_size)
        block_order = np.arange(step_count * plan.batch_size)
        rng.shuffle(block_order[:block_count])  # padding stays last, since it gives its group no negative samples
        block_order = block_order.reshape(step_count, plan.batch_size)
        slot_count = block_order.size * length

        def arrange_blocks(values: np.ndarray, slots: np.ndarray) -> np.ndarray:
            slots[offset : offset + len(values)] = values
            return slots.reshape(-1, length).take(block_order, axis=0)

        words = arrange_blocks(ids.take(positions), np.zeros(slot_count, np.int32))
        documents = arrange_blocks(documents, np.arange(-slot_count, 0, dtype=np.int32))
        window_sizes = None
        if plan.config.objective != "skipgram":  # which weights pairs by the random window's expectation instead
            window_sizes = rng.integers(1, plan.block.window, words.shape, np.int32, endpoint=True)
        return Block(words, documents, window_sizes)

    def _select_rows(self, words: np.ndarray, learning_rate: float) -> tuple[np.ndarray, RowSelection]:
        """Return `words` as indices into the distinct ones, and the selection of those."""
        plan = self._plan
        is_used = np.full(len(plan.importance), plan.config.objective == "softmax")
        is_used[words] = True
        word_ids = np.flatnonzero(is_used).astype(np.int32)
        row_by_word = np.empty(len(is_used), np.int32)
        row_by_word[word_ids] = np.arange(len(word_ids))
        merge_weights = plan.compute_merge_weights(word_ids, learning_rate)
        selection = RowSelection(*(_pad_to_multiple(array, plan.row_capacity) for array in (word_ids, merge_weights)))
        return row_by_word.take(words), selection

    def make_round(self, blocks: Block, round_index: int) -> Round:
        """Return the inputs of a round of `blocks`, given its index in the whole run."""
        plan = self._plan
        step_count = len(blocks.words)
        completed_rounds = round_index + np.arange(step_count) / max(step_count, 1)
        learning_rates = plan.learning_rate * (1 - completed_rounds / (plan.cycle_count * plan.round_count))
        words = np.asarray(blocks.words)
        selection = None
        if plan.worker_count > 1:
            words, selection = self._select_rows(words, float(learning_rates.max(initial=0)))
        padded_blocks = Block(
            _pad_to_multiple(words, plan.step_capacity),
            _pad_to_multiple(blocks.documents, plan.step_capacity, fill_value=-1),
            None if blocks.window_sizes is None else _pad_to_multiple(blocks.window_sizes, plan.step_capacity),
        )
        padded_rates = _pad_to_multiple(learning_rates.astype(np.float32), plan.step_capacity)
        return Round(Batches(padded_blocks, padded_rates, np.array(step_count, np.int32)), selection)

    def make_empty_round(self) -> Round:
        """Return a round without steps, which has the shapes of any other."""
        ids = np.empty((0, self._plan.batch_size, self._plan.block.length), np.int32)
        return self.make_round(Block(ids, ids, None if self._plan.config.objective == "skipgram" else ids), 0)

    def sample_rounds(self, cycle: int, worker: int) -> list[Round]:
        """Return a worker's rounds for a cycle. Their numbers of steps differ by at most one."""
        plan = self._plan
        blocks = self.sample_blocks(cycle * plan.worker_count + worker)
        rounds = []
        for index in range(plan.round_count):
            steps = slice(*(len(blocks.words) * bound // plan.round_count for bound in (index, index + 1)))
            round_blocks = Block._make(None if array is None else array[steps] for array in blocks)
            rounds.append(self.make_round(round_blocks, cycle * plan.round_count + index))
        return rounds
