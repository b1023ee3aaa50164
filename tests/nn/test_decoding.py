from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnets.nn import decoding

# A trigram model: the log-probabilities of a token, given the two previous tokens. Token 0 ends a sequence.
TRIGRAMS = np.log(np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))).astype(np.float32)


def step_trigram_model(previous_tokens, tokens):
    return jnp.asarray(TRIGRAMS)[previous_tokens, tokens], tokens


@pytest.mark.parametrize(
    ("temperature", "top_k", "weights"),
    [(1, None, [1, 2, 5]), (0.5, None, [1, 4, 25]), (1, 2, [0, 2, 5]), (0, 9, [0, 0, 1])],
)
def test_samples_follow_the_tempered_distribution(temperature, top_k, weights):
    keys = jax.random.split(jax.random.key(0), 20_000)
    logits = np.log([1, 2, 5])
    tokens = jax.jit(jax.vmap(lambda key: decoding.sample_token(key, logits, temperature, top_k)))(keys)
    np.testing.assert_allclose(np.bincount(tokens) / len(keys), np.divide(weights, sum(weights)), atol=0.012)


def test_greedy_sampling_is_autoregressive():
    expected = [1, 2]
    for _ in range(6):
        expected.append(TRIGRAMS[expected[-2], expected[-1]].argmax())
    sample = decoding.sample(step_trigram_model, TRIGRAMS[1, 2], jnp.int32(2), jax.random.key(0), 6, temperature=0)
    assert sample.tokens.tolist() == expected[2:]


def search_exhaustively(prefix, length, penalty):
    """Return every sequence, padded to four tokens, with its score, in descending order of score."""
    scores = {}
    for tokens in product(range(3), repeat=length):
        sequence = tokens[: [*tokens, 0].index(0) + 1]
        path = [*prefix, *sequence]
        log_probability = sum(TRIGRAMS[*path[index : index + 3]] for index in range(len(sequence)))
        scores[(*sequence, 0, 0, 0)[:4]] = log_probability / ((5 + len(sequence)) / 6) ** penalty
    return sorted(scores.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("keep", [40, 2])
def test_a_wide_beam_equals_exhaustive_search_for_each_row_of_a_batch(keep):
    def search(previous_token, token, limit, penalty):
        keywords = {"width": 40, "length": 4, "end": 0, "keep": keep, "limit": limit, "penalty": penalty}
        return decoding.beam_search(step_trigram_model, jnp.asarray(TRIGRAMS)[previous_token, token], token, **keywords)

    cases = list(product(range(3), range(3), [2, 4], [0.0, 1.0, 5.0]))
    hypotheses = jax.jit(jax.vmap(search))(*map(np.array, zip(*cases, strict=True)))
    for case, rows, scores in zip(cases, hypotheses.tokens.tolist(), hypotheses.scores.tolist(), strict=True):
        *prefix, limit, penalty = case
        expected = dict(search_exhaustively(prefix, limit, penalty)[:keep])
        actual = dict(zip(map(tuple, rows), scores[: len(expected)], strict=False))
        assert scores == pytest.approx([*expected.values(), *[-np.inf] * (keep - len(expected))], rel=1e-5)
        assert actual == pytest.approx(expected, rel=1e-5)
    assert any(search_exhaustively(case[:2], 4, 0)[0][0] != search_exhaustively(case[:2], 4, 5)[0][0] for case in cases)


def test_beam_search_over_a_large_vocabulary():
    logits = -np.random.default_rng(0).integers(400, size=(20, 1000)).astype(np.float32)
    logits[0, :-1] = -np.inf

    def search_first_token(logits):
        return decoding.beam_search(lambda state, _: (state, state), logits, logits, width=4, length=1, end=0)

    tokens, scores = jax.jit(jax.vmap(search_first_token))(logits)
    assert scores.tolist() == np.sort(logits)[:, :-5:-1].tolist()
    assert tokens[1:, :, 0].tolist() == np.argsort(-logits, stable=True)[1:, :4].tolist()
    assert tokens[0, 0, 0] == 999


@pytest.mark.parametrize("slot_count", [1, 4, 100])
def test_continuous_batching_equals_exhaustive_search(slot_count):
    def step(offset, previous_tokens, tokens):
        log_probabilities, state = step_trigram_model(previous_tokens, tokens)
        return log_probabilities + offset, state

    cases = list(product(range(3), range(3), [4, 1, 2]))
    previous_tokens, tokens, limits = map(np.array, zip(*cases, strict=True))
    offsets = np.where(limits == 1, np.nan, 0)  # a search that ends with its first token must ignore every step
    search = decoding.BeamSearch(width=40, length=4, end=0, penalty=1.0, keep=2)
    hypotheses = search.search_batch(
        step, offsets, TRIGRAMS[previous_tokens, tokens], tokens, limits, slot_count=slot_count
    )
    for (*prefix, limit), rows, scores in zip(cases, *jax.device_get(hypotheses), strict=True):
        actual = dict(zip(map(tuple, rows.tolist()), scores.tolist(), strict=True))
        assert actual == pytest.approx(dict(search_exhaustively(prefix, limit, 1.0)[:2]), rel=1e-5)
