import jax
import numpy as np
from scipy import sparse, special

from jaxnets.data.ragged import RaggedArray
from jaxnets.search import dataset, network
from jaxnets.search.analysis import Analyzer
from jaxnets.search.network import Targets, WeightedTerms

TERM_COUNT = 9


def make_texts(generator, length):
    """Return four texts, in which an id of -1 is padding."""
    return WeightedTerms(generator.integers(-1, TERM_COUNT, (4, length)), generator.random((4, length), np.float32))


def to_dense(texts):
    return np.einsum("rlt,rl->rt", texts.term_ids[:, :, None] == np.arange(TERM_COUNT)[None, None], texts.weights)


def compute_teacher_reference(queries, passages):
    return to_dense(queries._replace(weights=np.ones_like(queries.weights))) @ to_dense(passages).T


def test_the_teacher_sums_each_querys_weights():
    generator = np.random.default_rng(0)
    queries = make_texts(generator, 3)
    passages = make_texts(generator, 6)
    actual = jax.jit(network.compute_teacher_scores, static_argnums=2)(queries.term_ids, passages, TERM_COUNT)
    np.testing.assert_allclose(actual, compute_teacher_reference(queries, passages), 1e-5)


def test_the_loss_matches_its_formula():
    generator = np.random.default_rng(1)
    params = generator.normal(size=(TERM_COUNT, 5)).astype(np.float32)
    queries, contexts, passages = (make_texts(generator, length) for length in (3, 4, 6))

    def encode(texts):
        vectors = to_dense(texts) @ params
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    teacher_scores = compute_teacher_reference(queries, passages)
    np.fill_diagonal(teacher_scores, -np.inf)
    targets = 0.7 * np.eye(4) + 0.3 * special.softmax(teacher_scores, axis=1)
    expected = -np.sum(targets * special.log_softmax(encode(queries) @ encode(contexts).T / 0.25, axis=1), axis=1)
    compute_loss = jax.jit(network.loss, static_argnames="config")
    actual = compute_loss(params, queries, Targets(contexts, passages), config=network.Config(TERM_COUNT, 5))
    np.testing.assert_allclose(actual, expected, 1e-4)


def test_a_span_and_its_context_partition_the_passage():
    starts = np.arange(0, 2000, 20)
    rows = dataset.PassageRows(starts, np.full(100, 20), np.full(100, 3))
    table = dataset.TokenTable(np.arange(2000), np.ones(2000, np.float32), np.ones(2000, np.float32))
    queries, targets = jax.device_get(jax.jit(dataset.sample_spans)(jax.random.key(0), rows, table))
    title_count = 0
    for start, span, context in zip(starts, queries.term_ids, targets.contexts.term_ids, strict=True):
        span_ids = span[span >= 0].tolist()
        assert sorted([*span_ids, *context[context >= 0]]) == list(range(start, start + 20))
        if len(span_ids) == 3:
            assert span_ids == [start, start + 1, start + 2]
            title_count += 1
    assert 25 < title_count < 55


def test_the_dataset_has_titles_and_no_stop_words():
    analyzer = Analyzer.from_language("english")
    texts = ["tea", "The green tea\nboil the water for tea"]
    batch = analyzer.analyze_batch(texts)
    passages = RaggedArray(batch.term_ids, batch.lengths)
    counts = sparse.csc_array((np.ones(len(batch.term_ids)), (passages.row_indices, batch.term_ids)))
    vocabulary = dataset.select_vocabulary(counts, batch.terms)
    assert [batch.terms[id] for id in vocabulary] == ["tea", "green", "boil", "water"]
    rows, table = dataset.build_dataset(passages, texts, analyzer, counts, vocabulary, np.ones(4), seed=0)
    assert [column.tolist() for column in rows] == [[1], [5], [2]]
    assert table.term_ids.tolist() == [0, 1, 0, 2, 3, 0]
    assert table.weights.tolist() == [1] * 6  # a count of 2 is divided between two occurrences
