from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen
from jax.test_util import check_grads

from jaxnets.nn import cells, rnn
from jaxnets.nn.choices import CELLS

INPUTS = np.random.default_rng(1).normal(size=(2, 5, 3)).astype(np.float32)
MASK = np.array([[True] * 5, [False, True, True, False, False]])


def make_network(cell, **keywords):
    rng = np.random.default_rng(0)
    config = rnn.Config(3, 4, cell, **keywords)
    shapes = jax.eval_shape(lambda: rnn.init(jax.random.key(0), config))
    return config, jax.tree.map(lambda leaf: rng.normal(0, 0.6, leaf.shape).astype(np.float32), shapes)


def assert_close(actual, expected):
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-5, rtol=1e-4), actual, expected)


@pytest.mark.parametrize(("activation", "f"), [("tanh", np.tanh), ("relu", lambda x: np.maximum(x, 0))])
def test_elman_matches_its_equation(activation, f):
    config, params = make_network("elman", activation=activation, bias=False)
    s = np.zeros(4)
    expected = []
    for x in INPUTS[0]:
        s = f(x @ params[0][0].U + s @ params[0][0].W)
        expected.append(s)
    assert_close(rnn.apply(params, INPUTS[0], config=config), np.array(expected))
    assert_close(
        rnn.loss(params, INPUTS[0], np.ones((5, 4)), config=config), np.square(1 - np.array(expected)).sum(1) / 2
    )


def convert_to_flax(cell, kind):
    gates = {"elman": [""], "gru": "rzn", "lstm": "ifgo"}[kind]
    bias_prefix = "h" if kind == "lstm" else "i"
    params = {}
    for gate, U, W, b in zip(gates, *(np.split(array, len(gates), axis=-1) for array in cell[:3]), strict=True):
        params |= {f"i{gate}": {"kernel": U}, f"h{gate}": {"kernel": W}}
        params[f"{bias_prefix}{gate}"]["bias"] = b
    if kind == "gru":
        params["hn"]["bias"] = cell.b_reset
    return {"elman": linen.SimpleCell, "gru": linen.GRUCell, "lstm": linen.LSTMCell}[kind](4), {"params": params}


@pytest.mark.parametrize("kind", CELLS)
def test_cells_match_flax(kind):
    config, params = make_network(kind)
    module, variables = convert_to_flax(params[0][0], kind)
    carry = module.initialize_carry(jax.random.key(0), (2, 3))
    expected = []
    for time in range(5):
        carry, output = module.apply(variables, carry, INPUTS[:, time])
        expected.append(output)
    assert_close(rnn.apply(params, INPUTS, config=config), np.stack(expected, axis=1))


def apply_unrolled(params, inputs, kind):
    """Run one unpadded sequence through Python loops."""
    for layer in params:
        direction_outputs = []
        for cell, direction in zip(layer, (1, -1), strict=False):
            state = cells.init_state(cell, kind)
            outputs = []
            for x in inputs[::direction]:
                state = cells.step(cell, state, x, kind)
                outputs.append(state.s)
            direction_outputs.append(jnp.stack(outputs[::direction]))
        inputs = jnp.concatenate(direction_outputs, axis=-1)
    return inputs


@pytest.mark.parametrize("kind", CELLS)
def test_a_masked_bidirectional_stack_matches_unrolled_loops_in_value_and_gradient(kind):
    config, params = make_network(kind, layers=2, bidirectional=True)
    weights = np.random.default_rng(2).normal(size=(2, 5, 8)).astype(np.float32)
    padded_inputs = np.where(MASK[..., None], INPUTS, np.nan)

    def compute_with_scan(params):
        return jnp.sum(weights * rnn.apply(params, padded_inputs, config=config, mask=MASK))

    def compute_with_loops(params):
        rows = zip(INPUTS, weights, MASK, strict=True)
        return sum(jnp.sum(row_weights[mask] * apply_unrolled(params, x[mask], kind)) for x, row_weights, mask in rows)

    assert_close(jax.jit(jax.value_and_grad(compute_with_scan))(params), jax.value_and_grad(compute_with_loops)(params))


@pytest.mark.parametrize("kind", CELLS)
def test_forward_and_reverse_mode_match_finite_differences(kind):
    config, params = make_network(kind)
    with jax.enable_x64():
        states = jax.tree.map(lambda leaf: leaf + 0.3, rnn.init_states(params, config, (2,)))
        arguments = jax.tree.map(lambda leaf: jnp.array(leaf, float), (params, INPUTS, states))
        run = jax.jit(lambda params, x, states: rnn.run(params, x, config=config, states=states, mask=MASK))
        check_grads(run, arguments, order=1)


def test_windows_and_single_steps_continue_from_the_state():
    config, params = make_network("lstm", layers=2)
    expected = rnn.apply(params, INPUTS, config=config)
    _, states = rnn.run(params, INPUTS[:, :3], config=config)
    assert_close(rnn.run(params, INPUTS[:, 3:], config=config, states=states)[0], expected[:, 3:])
    assert_close(rnn.advance(params, states, INPUTS[:, 3], config=config)[0], expected[:, 3])


def test_truncation_stops_the_gradient_and_preserves_the_values():
    config, params = make_network("gru")
    truncated_config = replace(config, truncate=3)
    assert_close(rnn.apply(params, INPUTS, config=truncated_config), rnn.apply(params, INPUTS, config=config))
    gradient = jax.jit(jax.grad(lambda x: rnn.encode(params, x, config=truncated_config).sum()))(INPUTS[0])
    assert gradient.any(axis=1).tolist() == [False, False, False, True, True]


def test_many_to_one_and_one_to_many():
    config, params = make_network("gru", bidirectional=True)
    outputs = apply_unrolled(params, INPUTS[1, 1:3], "gru")
    expected_encoding = np.concatenate([outputs[-1, :4], outputs[0, 4:]])
    assert_close(rnn.encode(params, INPUTS, config=config, mask=MASK)[1], expected_encoding)
    assert_close(
        rnn.expand(params, INPUTS[0, 0], 3, config=config), apply_unrolled(params, INPUTS[0, [0, 0, 0]], "gru")
    )
