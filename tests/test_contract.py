"""The contract of `jaxnets.nn.Network`, over every architecture in `contract_cases/`."""

import dataclasses
import importlib
from functools import cached_property, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from contract import assert_trees_close, check_lowering, stack_twice
from scipy.optimize import minimize

from jaxnets.nn import check_network, make_key
from jaxnets.serialization import Contents, read_file, write_file
from jaxnets.training.trees import flatten_params, unflatten_params


def collect_cases():
    cases = {}
    for path in sorted(Path(__file__).with_name("contract_cases").glob("*.py")):
        module = importlib.import_module(f"contract_cases.{path.stem}")
        cases |= {f"{path.stem}: {name}": case for name, case in module.make_cases().items()}
    return cases


CASES = collect_cases()


class CompiledCase:
    """A case with parameters. Compilation dominates the time, so the tests share two compiled functions."""

    def __init__(self, case):
        self.case = case
        self.apply = partial(case.network.apply, config=case.config)
        self.loss = partial(case.network.loss, config=case.config)
        rng = np.random.default_rng(0)
        params = jax.device_get(jax.jit(case.network.init, static_argnums=1)(make_key(0), case.config))
        # The noise keeps a zero-initialized layer from blocking the gradients of the layers before it.
        self.params = jax.tree.map(lambda leaf: leaf + rng.normal(0, 0.02, leaf.shape).astype(leaf.dtype), params)
        self._differentiate = jax.jit(jax.grad(self._sum_losses, has_aux=True))

    def _sum_losses(self, params, inputs, targets, mask):
        losses = self.loss(params, inputs, targets, mask=mask, key=None)
        return losses.sum(), losses

    def compute_gradients_and_losses(self, **overrides):
        case = self.case
        arguments = {"params": self.params, "inputs": case.inputs, "targets": case.targets, "mask": case.mask}
        return jax.device_get(self._differentiate(*(arguments | overrides).values()))

    @cached_property
    def outputs(self):
        """The outputs of `apply` without a key, under `vmap`, and with the keys 1, 1 and 2."""

        @jax.jit
        def compute(params, inputs, mask, seeds):
            def apply(inputs, mask, key=None):
                return self.apply(params, inputs, mask=mask, key=key)

            return {
                "plain": apply(inputs, mask),
                "mapped": jax.vmap(apply)(*stack_twice((inputs, mask))),
                "dropout": jax.lax.map(lambda seed: apply(inputs, mask, make_key(seed)), seeds),
            }

        return jax.device_get(compute(self.params, self.case.inputs, self.case.mask, np.array([1, 1, 2])))


@pytest.fixture(scope="module", params=CASES)
def compiled(request):
    return CompiledCase(CASES[request.param])


def select_row(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def concatenate_leaves(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def test_the_config_is_frozen_and_hashable(compiled):
    config = compiled.case.config
    check_network("model", compiled.case.network)
    assert isinstance(config, compiled.case.network.Config)
    assert hash(config) == hash(dataclasses.replace(config))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(config, dataclasses.fields(config)[0].name, None)


def test_every_parameter_is_trained(compiled):
    gradients, _ = compiled.compute_gradients_and_losses()
    for path, gradient in flatten_params(gradients).items():
        assert gradient.dtype == np.float32, path
        assert np.isfinite(gradient).all(), path
        # A ranking loss is invariant to a shift of all scores, so the gradient of the output bias may be zero.
        assert gradient.any() or gradient.size == 1, path


def test_the_loss_is_per_example(compiled):
    case = compiled.case
    _, losses = compiled.compute_gradients_and_losses()
    batch = {"inputs": case.inputs, "targets": case.targets, "mask": case.mask}
    assert {len(leaf) for leaf in jax.tree.leaves(batch)} == {len(losses)}
    assert np.isfinite(losses).all()
    rows = np.arange(len(losses))[::-1].copy()
    if case.independent_rows:
        rows[0] = rows[1]
    assert_trees_close(compiled.compute_gradients_and_losses(**select_row(batch, rows))[1], losses[rows])


def test_vmap_changes_nothing(compiled):
    assert_trees_close(select_row(compiled.outputs["mapped"], 1), compiled.outputs["plain"])


def test_a_key_enables_dropout(compiled):
    plain = concatenate_leaves(compiled.outputs["plain"])
    first, repeated, second = (concatenate_leaves(select_row(compiled.outputs["dropout"], row)) for row in range(3))
    assert first.tolist() == repeated.tolist()
    assert np.allclose(first, plain, atol=1e-6) != compiled.case.has_dropout
    assert np.allclose(first, second, atol=1e-6) != compiled.case.has_dropout


def test_padding_changes_neither_losses_nor_gradients(compiled):
    case = compiled.case
    if case.mask is None:
        assert case.altered_inputs is None
        return
    assert not np.array_equal(concatenate_leaves(case.altered_inputs), concatenate_leaves(case.inputs))
    actual = compiled.compute_gradients_and_losses(inputs=case.altered_inputs)
    assert_trees_close(actual, compiled.compute_gradients_and_losses())
    empty_mask = jax.tree.map(np.zeros_like, case.mask)
    empty_results = compiled.compute_gradients_and_losses(inputs=case.altered_inputs, mask=empty_mask)
    assert np.isfinite(concatenate_leaves(empty_results)).all()


def test_optimization_fits_the_batch(compiled):
    leaves, structure = jax.tree.flatten(compiled.params)
    offsets = np.cumsum([leaf.size for leaf in leaves])[:-1]

    def compute_loss_and_gradient(vector):
        parts = np.split(vector.astype(np.float32), offsets)
        params = structure.unflatten([part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)])
        gradients, losses = compiled.compute_gradients_and_losses(params=params)
        return float(losses.sum()), concatenate_leaves(gradients).astype(float)

    vector = concatenate_leaves(leaves).astype(float)
    initial_loss, _ = compute_loss_and_gradient(vector)
    required_loss = initial_loss / 4 if compiled.case.can_overfit else initial_loss - 1e-4

    def stop_when_fitted(intermediate_result):
        if intermediate_result.fun < required_loss:
            raise StopIteration

    result = minimize(
        compute_loss_and_gradient,
        vector,
        jac=True,
        method="L-BFGS-B",
        callback=stop_when_fitted,
        options={"maxiter": 100},
    )
    assert result.fun < required_loss


def test_stored_parameters_give_the_same_losses(compiled):
    case = compiled.case
    write_file("params", Contents("test", {}, flatten_params(compiled.params)))
    shapes = jax.eval_shape(lambda: case.network.init(jax.random.key(0), case.config))
    with read_file("params", "test") as contents:
        params = unflatten_params(contents.arrays, shapes)
    _, losses = compiled.compute_gradients_and_losses(params=jax.device_get(params))
    assert losses.tolist() == compiled.compute_gradients_and_losses()[1].tolist()


def test_training_and_inference_lower_for_cuda_and_tpu(compiled):
    def train_and_apply(params, inputs, targets, mask, key):
        def sum_losses(params):
            return compiled.loss(params, inputs, targets, mask=mask, key=key, compute_dtype=jnp.bfloat16).sum()

        return jax.grad(sum_losses)(params), compiled.apply(params, inputs, mask=mask)

    case = compiled.case
    check_lowering(train_and_apply, compiled.params, case.inputs, case.targets, case.mask, jax.random.key(0))
