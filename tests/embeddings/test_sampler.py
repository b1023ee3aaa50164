from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from jaxnets.data.corpus import open_corpus
from jaxnets.data.documents import CorpusReader
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.embeddings.options import Config
from jaxnets.embeddings.plan import Hardware, compute_keep_probabilities, make_plan
from jaxnets.embeddings.sampler import Sampler


def sample_run(lines, plan_overrides=(), **settings):
    """Return the corpus, the plan, and the whole run's words and documents as `[blocks, length]`."""
    words = []
    documents = []
    with open_corpus(CorpusReader().read_chunks(lines), Tokenizer.WORDS) as corpus:
        plan = replace(make_plan(corpus, Config(**settings), Hardware()), **dict(plan_overrides))
        sampler = Sampler(corpus, plan)
        for cycle, worker in np.ndindex(plan.cycle_count, plan.worker_count):
            for batches, selection in sampler.sample_rounds(cycle, worker):
                round_words = batches.blocks.words[: batches.step_count]
                words.append(round_words if selection is None else selection.word_ids[round_words])
                documents.append(batches.blocks.documents[: batches.step_count])
    shape = (-1, plan.block.length)
    return SimpleNamespace(
        corpus=corpus,
        plan=plan,
        words=np.concatenate(words).reshape(shape),
        documents=np.concatenate(documents).reshape(shape),
    )


@pytest.mark.parametrize(
    ("workers", "epochs", "window", "plan_overrides"),
    [(1, 1, 5, {}), (3, 2, 5, {}), (2, 7, 100, {}), (2, 2, 5, {"row_capacity": 7, "step_capacity": 1})],
)
def test_each_token_occurs_once_an_epoch_and_only_with_its_own_line(workers, epochs, window, plan_overrides):
    lengths = np.random.default_rng(workers).integers(1, 150, 60)
    lines = [[f"{line}:{position}" for position in range(length)] for line, length in enumerate(lengths)]
    run = sample_run(lines, plan_overrides, sample=0, workers=workers, epochs=epochs, window=window)
    is_token = run.documents >= 0
    assert set(np.bincount(run.words[is_token], minlength=lengths.sum())) == {epochs}
    line_ids = np.array([int(word.split(":")[0]) for word in run.corpus.words])[run.words]
    is_pair = (run.documents[:, :, None] == run.documents[:, None, :]) & is_token[:, None]
    assert (line_ids[:, :, None] == line_ids[:, None, :])[is_pair].all()
    assert is_pair.sum() > 5 * epochs * lengths.sum()


def test_subsampling_follows_word2vec(topics):
    run = sample_run([*topics, "rare word"], epochs=10)
    frequency = run.corpus.counts[0] / run.corpus.counts.sum()
    kept_fraction = np.sum(run.words[run.documents >= 0] == 0) / (10 * run.corpus.counts[0])
    assert kept_fraction == pytest.approx((np.sqrt(frequency / 1e-3) + 1) * 1e-3 / frequency, rel=0.06)


def test_the_rarest_word_is_never_subsampled():
    assert compute_keep_probabilities(np.array([10, 10, 10]), 1e-3).tolist() == [1, 1, 1]


def test_a_wide_window_has_word2vecs_distribution_of_distances():
    run = sample_run([list(map(str, range(30_000)))], sample=0, epochs=1, window=600)
    positions = np.array(run.corpus.words, int)[run.words]
    distances = np.abs(np.diff(positions))[np.diff(run.documents) == 0]
    assert run.plan.block.length < 100
    assert distances.mean() == pytest.approx(600 / 3, rel=0.1)  # the mean of a triangular distribution
    assert distances.max() <= 600


def make_zipf_plan(word_count, **settings):
    counts = 100 * word_count // np.arange(1, word_count + 1)
    corpus = SimpleNamespace(words=range(word_count), counts=counts, length=counts.sum(), max_document_length=20)
    return make_plan(corpus, Config(**settings), Hardware())


def test_merging_sums_the_changes_of_rare_words_and_averages_those_of_frequent_ones():
    weights = make_zipf_plan(100_000, workers=4).compute_merge_weights(np.array([0, 99_999]), 0.05)
    assert weights == pytest.approx([1 / 4, 1], rel=0.05)


@pytest.mark.parametrize("workers", [2, 16, 128])
def test_all_workers_copies_are_a_fraction_of_the_table(workers, monkeypatch):
    monkeypatch.setattr("jaxnets.resources.get_free_memory", lambda: 10**11)
    plan = make_zipf_plan(300_000, dim=300, workers=workers)
    assert plan.row_capacity * workers < 0.3 * 300_000


@pytest.mark.parametrize(
    ("token_count", "options", "expected"),
    [
        (250_000, {}, 10),
        (250_000, {"subwords": True}, 20),
        (10**8, {}, 3),
        (10**8, {"subwords": True}, 3),
        (10**8, {"objective": "cbow"}, 4),
    ],
)
def test_default_epochs_follow_the_corpus_size(token_count, options, expected):
    counts = np.full(1000, token_count // 1000)
    corpus = SimpleNamespace(words=range(len(counts)), counts=counts, length=token_count, max_document_length=100)
    assert make_plan(corpus, Config(**options), Hardware()).epochs == expected
