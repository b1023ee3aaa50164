"""Each matcher's formula, written again in NumPy with loops over unpadded texts."""

import inspect
import math
from functools import partial
from importlib import import_module
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from contract import check_lowering
from scipy.signal import correlate2d
from scipy.special import softmax

from jaxnets.data.ragged import RaggedArray
from jaxnets.embeddings import WordVectors
from jaxnets.matching.lexicon import TRIGRAM_BUCKET_COUNT, Lexicon
from jaxnets.matching.networks import ARCHITECTURES, knrm
from jaxnets.matching.networks.matchpyramid import pool_segments
from jaxnets.matching.scoring import build_inputs
from jaxnets.nn import Dense
from jaxnets.training.trees import get_param_shapes

WORDS = ["boat", "boats", "coat", "a", "internationalization", "fog", "unseen"]
VOCABULARY_SIZE = len(WORDS) - 1
DIM = 8
QUERY = [0, 3, 6]
DOCUMENTS = [[1, 0, 2, 6, 4, 0, 5, 3, 3], [2, 5], [6]]


def normalize(vector):
    return vector / np.linalg.norm(vector)


def apply_layer(layer, x):
    return x @ layer.W + layer.b


def convolve(filters, vectors):
    padded = np.pad(vectors, ((1, 1), (0, 0)))
    outputs = [sum(padded[start + offset] @ filters.W[offset] for offset in range(3)) for start in range(len(vectors))]
    return np.array(outputs) + filters.b


def list_trigrams(table, word):
    return [bucket for bucket in table.trigrams[word] if bucket >= 0]


def pool_trigram_convolution(embeddings, filters, table, text):
    vectors = np.array([embeddings[list_trigrams(table, word)].sum(axis=0) for word in text])
    return np.tanh(convolve(filters, vectors)).max(axis=0)


def compute_cosines(table, query, document, offsets=None):
    vectors = table.vectors.astype(np.float64)
    if offsets is not None:
        vectors[:VOCABULARY_SIZE] += offsets
    return np.array([[normalize(vectors[i]) @ normalize(vectors[j]) for j in document] for i in query])


def score_dssm(params, table, query, document):
    def encode_text(text):
        buckets = [bucket for word in text for bucket in list_trigrams(table, word)]
        hidden = np.tanh(apply_layer(params.hidden, np.bincount(buckets, minlength=TRIGRAM_BUCKET_COUNT)))
        return normalize(np.tanh(apply_layer(params.semantic, hidden)))

    return 5 * encode_text(query) @ encode_text(document)


def score_cdssm(params, table, query, document):
    def encode_text(text):
        pooled = pool_trigram_convolution(params.trigram_embeddings, params.filters, table, text)
        return normalize(np.tanh(apply_layer(params.semantic, pooled)))

    return 5 * encode_text(query) @ encode_text(document)


def score_drmm(params, table, query, document):
    word_scores = []
    for word, cosines in zip(query, compute_cosines(table, query, document), strict=True):
        histogram, _ = np.histogram(cosines[np.array(document) != word], bins=15, range=(-1, 1))
        hidden = np.tanh(apply_layer(params.hidden, np.log1p([*histogram, document.count(word)])))
        word_scores.append(apply_layer(params.output, hidden)[0])
    return 5 * softmax(params.gate.W[0, 0] * table.idf[query]) @ word_scores


def score_knrm(params, table, query, document):
    cosines = compute_cosines(table, query, document, params.vector_offsets)
    kernels = [*((mean / 10, 0.1) for mean in range(-9, 10, 2)), (1, 0.001)]
    features = [
        np.log1p(np.exp(-((cosines - mean) ** 2) / (2 * width**2)).sum(axis=1)).sum() for mean, width in kernels
    ]
    return apply_layer(params.output, 0.3 * np.array(features))[0]


def score_matchpyramid(params, table, query, document):
    cosines = compute_cosines(table, query, document, params.vector_offsets).T
    channels = [cosines, cosines * 2 * table.idf[query]]
    features = np.zeros((4, 8))
    for index in range(8):
        kernels = params.filters.W[..., index].transpose(2, 0, 1)
        feature_map = sum(map(partial(correlate2d, mode="full"), channels, kernels, strict=True))[1:-1, 1:-1]
        feature_map = np.maximum(feature_map + params.filters.b[index], 0)
        for segment in range(4):
            start = math.floor(segment * len(document) / 4)
            end = math.ceil((segment + 1) * len(document) / 4)
            features[segment, index] = 0.3 * feature_map[start:end].max(axis=0).sum()
    return apply_layer(params.output, np.maximum(apply_layer(params.hidden, features.ravel()), 0))[0]


def score_duet(params, table, query, document):
    local = 0
    for word, cosines in zip(query, compute_cosines(table, query, document), strict=True):
        counts = np.zeros((2, 8))
        for position, (other, cosine) in enumerate(zip(document, cosines, strict=True), 1):
            if other == word:
                counts[0, position.bit_length() - 1] += 1
            else:
                counts[1, position.bit_length() - 1] += max(cosine - 0.2, 0)
        features = table.idf[word] * counts.ravel()[: len(params.local_hidden.W)]
        local += np.tanh(apply_layer(params.local_hidden, features))
    query_features = pool_trigram_convolution(params.trigram_embeddings, params.query_filters, table, query)
    document_features = pool_trigram_convolution(params.trigram_embeddings, params.document_filters, table, document)
    distributed = np.tanh(apply_layer(params.query_semantic, query_features)) * document_features
    return (apply_layer(params.local_output, local) + apply_layer(params.distributed_output, distributed))[0]


def score_colbert(params, table, query, document):
    def encode_words(text):
        return list(map(normalize, table.vectors[text] + convolve(params.filters, table.vectors[text])))

    best_cosines = [max(vector @ other for other in encode_words(document)) for vector in encode_words(query)]
    return np.exp(params.log_scale) * table.idf[query] @ best_cosines


REFERENCES = [
    ("dssm", score_dssm, {"hidden": 5}),
    ("cdssm", score_cdssm, {"hidden": 5}),
    ("drmm", score_drmm, {"hidden": 5}),
    ("knrm", score_knrm, {}),
    ("knrm", score_knrm, {"dim": DIM, "tuned_count": VOCABULARY_SIZE}),
    ("matchpyramid", score_matchpyramid, {"hidden": 5, "dim": DIM, "tuned_count": VOCABULARY_SIZE}),
    ("duet", score_duet, {"hidden": 5}),
    ("duet", score_duet, {"hidden": 5, "pretrained_dim": DIM}),
    ("colbert", score_colbert, {"dim": DIM}),
]


@pytest.fixture(scope="module")
def table():
    # Random vectors keep every cosine away from the edges of DRMM's bins.
    vectors = WordVectors.from_arrays(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), DIM)))
    documents = RaggedArray.from_rows([[0, 1, 3], [3, 2], [3, 4, 5]])
    return Lexicon.fit(WORDS[:VOCABULARY_SIZE], documents, vectors, DIM).build_table(WORDS)


@pytest.fixture(scope="module")
def inputs(table):
    query_ids = RaggedArray.from_rows([QUERY]).to_padded(np.arange(1), 5)
    document_ids = RaggedArray.from_rows(DOCUMENTS).to_padded(np.arange(len(DOCUMENTS)), 11)
    return build_inputs(table, query_ids, document_ids[None])


def test_every_architecture_has_a_reference():
    assert {name for name, _, _ in REFERENCES} == set(ARCHITECTURES)


@pytest.mark.parametrize(("name", "score_reference", "options"), REFERENCES)
def test_scores_follow_the_formula(name, score_reference, options, table, inputs):
    network = import_module(ARCHITECTURES[name])
    config = network.Config(**options)
    rng = np.random.default_rng(0)
    shapes = get_param_shapes(network.init, config)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)
    actual = jax.jit(partial(network.apply, config=config))(params, inputs)
    expected = [score_reference(params, table, QUERY, document) for document in DOCUMENTS]
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(actual[0], expected, atol=1e-4)


@pytest.mark.parametrize("compute_dtype", [None, jnp.bfloat16])
def test_the_exact_match_kernel_counts_equal_words_at_any_precision(compute_dtype):
    # Both sides of the product have 64 or more elements, so mixed precision would apply to it.
    words = [f"word{index}" for index in range(64)]
    table = Lexicon(words, np.ones(64, np.float32), np.zeros((0, 64), np.float32)).build_table(words)
    inputs = build_inputs(table, np.arange(64)[None], np.arange(64)[None, None])
    params = knrm.Params(Dense(np.eye(11, dtype=np.float32)[:, -1:]), None)
    apply = partial(knrm.apply, config=knrm.Config(), compute_dtype=compute_dtype)
    assert jax.jit(apply)(params, inputs).item() == pytest.approx(0.3 * 64 * math.log(2), rel=1e-5)
    check_lowering(apply, params, inputs)


def test_dynamic_pooling_reads_every_valid_position():
    pool = jax.jit(partial(pool_segments, segment_count=4))
    x = np.random.default_rng(0).normal(size=11).astype(np.float32)
    for length in range(1, 12):
        expected = [x[segment * length // 4 : math.ceil((segment + 1) * length / 4)].max() for segment in range(4)]
        assert pool(x, length).tolist() == expected


def test_the_documented_example_is_the_built_in_module():
    page = Path(__file__).parents[2] / "docs" / "architecture.md"
    assert inspect.getsource(import_module(ARCHITECTURES["colbert"])) in page.read_text()
