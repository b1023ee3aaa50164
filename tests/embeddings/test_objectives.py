from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxnets.embeddings import sgd
from jaxnets.embeddings.objectives import Block, Noise, Params, cbow_loss, skipgram_loss, softmax_loss

LENGTH = 8
WINDOW = 3
NEGATIVES = 4
WORD_COUNT = 7
GROUP_SIZE = 3
OBJECTIVES = ["skipgram", "cbow", "softmax"]
BLOCK = Block(
    words=np.array([3, 1, 4, 1, 5, 2, 6, 0]),
    documents=np.array([0, 0, 0, 0, 0, 1, 2, 2]),
    window_sizes=np.array([1, 2, 3, 1, 2, 3, 1, 2]),
)


def make_batch(length):
    """Return two groups of random blocks, each with up to three documents."""
    rng = np.random.default_rng(2)
    shape = (2 * GROUP_SIZE, length)
    documents = np.sort(rng.integers(3, size=shape))
    return Block(rng.integers(WORD_COUNT, size=shape), documents, rng.integers(1, WINDOW + 1, shape))


BATCH = make_batch(LENGTH)


def list_context(center, window_size):
    in_window = (index for index in range(LENGTH) if 0 < abs(center - index) <= window_size)
    return [index for index in in_window if BLOCK.documents[index] == BLOCK.documents[center]]


CONTEXTS = {
    center: context for center in range(LENGTH) if (context := list_context(center, BLOCK.window_sizes[center]))
}


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    inputs, outputs, noise_outputs = rng.normal(size=(3, LENGTH, 5)).astype(np.float32)
    noise = Noise(noise_outputs, rng.random(LENGTH, np.float32))
    return SimpleNamespace(inputs=inputs, outputs=outputs, rows=Params(inputs, outputs), noise=noise)


def compute_loss(objective, rows, block, noise):
    if objective == "skipgram":
        return skipgram_loss(rows, block, noise, window=WINDOW, negatives=NEGATIVES)
    if objective == "cbow":
        return cbow_loss(rows, block, noise, negatives=NEGATIVES)
    return softmax_loss(rows, block)


def compute_pair_loss(hidden, target, noise):
    return np.log1p(np.exp(-hidden @ target)) + NEGATIVES * noise.weights @ np.log1p(np.exp(noise.outputs @ hidden))


def test_skipgram_is_the_mean_over_word2vecs_random_windows(case):
    expected = sum(
        compute_pair_loss(case.inputs[i], case.outputs[j], case.noise) * LENGTH / (LENGTH - abs(i - j)) / WINDOW
        for window_size in range(1, WINDOW + 1)
        for i in range(LENGTH)
        for j in list_context(i, window_size)
    )
    assert compute_loss("skipgram", case.rows, BLOCK, case.noise).total == pytest.approx(expected, rel=1e-5)


def test_cbow_matches_a_loop(case):
    expected = sum(
        compute_pair_loss(case.inputs[context].mean(axis=0), case.outputs[center], case.noise)
        for center, context in CONTEXTS.items()
    )
    assert compute_loss("cbow", case.rows, BLOCK, case.noise) == pytest.approx((expected, 7), rel=1e-5)


def test_softmax_matches_a_loop(case):
    expected = 0
    for center, context in CONTEXTS.items():
        scores = np.exp(case.outputs @ case.inputs[context].mean(axis=0))
        expected -= np.log(scores[BLOCK.words[center]] / scores.sum())
    assert softmax_loss(case.rows, BLOCK) == pytest.approx((expected, 7), rel=1e-5)


@pytest.mark.parametrize("objective", ["skipgram", "softmax"])
def test_gradients_match_finite_differences(objective, case):
    with jax.enable_x64():
        rows = Params(jnp.array(case.inputs, float), jnp.array(case.outputs, float))
        check_grads(jax.jit(lambda rows: compute_loss(objective, rows, BLOCK, case.noise).total), (rows,), order=1)


def test_cbow_gradient_is_word2vecs(case):
    expected = Params(np.zeros_like(case.inputs), np.zeros_like(case.outputs))
    for center, context in CONTEXTS.items():
        hidden = case.inputs[context].mean(axis=0)
        error = 1 / (1 + np.exp(hidden @ case.outputs[center]))
        noise_errors = NEGATIVES * case.noise.weights / (1 + np.exp(-case.noise.outputs @ hidden))
        expected.inputs[context] += -error * case.outputs[center] + noise_errors @ case.noise.outputs
        expected.outputs[center] = -error * hidden
    actual = jax.jit(jax.grad(lambda rows: compute_loss("cbow", rows, BLOCK, case.noise).total))(case.rows)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_block_without_pairs_has_no_gradient(objective, case):
    block = BLOCK._replace(documents=np.arange(LENGTH))
    loss, gradients = jax.jit(jax.value_and_grad(partial(compute_loss, objective), has_aux=True))(
        case.rows, block, case.noise
    )
    assert loss == (0, 0)
    assert not np.any(gradients)


def test_padding_is_never_a_negative_sample():
    words = np.arange(12).reshape(3, 4)
    batch = Block(words, np.where(np.isin(words, [1, 8, 9, 10, 11]), -1, 0))
    expected = [np.array([1, 0, 3, 4]) / 3, np.array([5, 6, 7, 8]) / 4, np.zeros(4)]
    np.testing.assert_allclose(sgd.compute_noise_weights(batch, np.arange(12.0) + 1), expected, rtol=1e-6)


def make_step(objective, learning_rate, scale=0.5, batch=BATCH):
    """Return a function that takes one step on `batch`, and its arguments."""
    params = Params(*np.random.default_rng(1).normal(0, scale, (2, WORD_COUNT, 5)).astype(np.float32))
    blocks = jax.tree.map(lambda values: np.stack([values, values]), batch)
    batches = sgd.Batches(blocks, np.full(2, learning_rate, np.float32), step_count=np.int32(1))
    weights = sgd.WordWeights(np.linspace(0.5, 2, WORD_COUNT, dtype="f4"), np.linspace(1, 0.5, WORD_COUNT, dtype="f4"))
    config = sgd.StepConfig(objective, WINDOW, NEGATIVES, GROUP_SIZE)
    return jax.jit(partial(sgd.run_sgd_steps, config=config)), (params, batches, weights)


@pytest.mark.parametrize(("objective", "length"), [*((objective, LENGTH) for objective in OBJECTIVES), ("cbow", 20)])
def test_a_sparse_step_follows_the_dense_gradient(objective, length):
    learning_rate = 0.002
    batch = make_batch(length)
    run_steps, (params, batches, weights) = make_step(objective, learning_rate, batch=batch)
    group_words = batch.words.reshape(-1, GROUP_SIZE, length)
    noise_words = np.stack(
        [np.delete(words, index, axis=0).ravel() for words in group_words for index in range(GROUP_SIZE)]
    )

    def compute_block_loss(params, block, noise_ids, importance):
        noise = Noise(params.outputs[noise_ids], importance / len(noise_ids))
        rows = params.rows(block.words)
        if objective == "softmax":
            rows = rows._replace(outputs=params.outputs)
        return compute_loss(objective, rows, block, noise).total

    def compute_total_loss(params):
        return jax.vmap(partial(compute_block_loss, params))(batch, noise_words, weights.importance[noise_words]).sum()

    expected_loss, gradients = jax.jit(jax.value_and_grad(compute_total_loss))(params)
    table_factors = np.array([1, sgd.CBOW_OUTPUT_RATE_FACTOR if objective == "cbow" else 1])
    step_sizes = learning_rate * table_factors[:, None, None] * weights.rate_scales[:, None]
    actual, loss = run_steps(params, batches, weights)
    np.testing.assert_allclose(actual, params - step_sizes * np.array(gradients), atol=1e-5)
    assert loss.total == pytest.approx(float(expected_loss), rel=1e-5)


def test_the_step_size_is_bounded_for_any_learning_rate():
    run_steps, arguments = make_step("skipgram", 1e3)
    _, faster_arguments = make_step("skipgram", 1e6)
    np.testing.assert_array_equal(run_steps(*arguments)[0], run_steps(*faster_arguments)[0])


def test_large_rows_get_relatively_small_updates():
    run_steps, (params, *arguments) = make_step("skipgram", 1e6, scale=100)
    updates = np.array(run_steps(params, *arguments)[0]) - params
    assert 0 < np.linalg.norm(updates) < 0.02 * np.linalg.norm(params)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_step_lowers_for_every_platform(objective):
    run_steps, arguments = make_step(objective, 0.1)
    exported = jax.export.export(run_steps, platforms=["cpu", "cuda", "tpu"])(*arguments)
    assert "stablehlo.scatter" in exported.mlir_module()
