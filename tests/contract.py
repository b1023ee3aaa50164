"""The case record of `test_contract.py`, and the checks that every trained model must pass."""

import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True, kw_only=True)
class Case:
    """An architecture with a small batch. Each file in `contract_cases/` returns its cases from `make_cases()`.

    Attributes:
        network: The module or object that implements the contract.
        config: An instance of `network.Config`.
        inputs: The batch's inputs.
        targets: The batch's targets.
        mask: A mask with some false entries, or None if the inputs have no sequence or list axis.
        altered_inputs: `inputs` with other values where `mask` is false.
        has_dropout: Whether a key changes the outputs of `apply`.
        can_overfit: Whether optimization can bring the batch's loss below a quarter of its initial value.
        independent_rows: Whether a row's loss is independent of the other rows, unlike with in-batch negatives.
    """

    network: object
    config: object
    inputs: object
    targets: object
    mask: object = None
    altered_inputs: object = None
    has_dropout: bool = True
    can_overfit: bool = True
    independent_rows: bool = True


def assert_trees_close(actual, expected, atol=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=atol, equal_nan=False), actual, expected)


def stack_twice(tree):
    return jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), tree)


def check_lowering(function, *arguments):
    """Lower `function` for CUDA and TPU, which needs neither device, and require full-precision float32 products."""
    with jax.default_matmul_precision("default"):
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    for line in exported.mlir_module().splitlines():
        is_float32_product = re.search(r"stablehlo\.(dot_general|convolution).*: \(tensor<[\dx]*f32>", line)
        assert not is_float32_product or "HIGHEST" in line, f"a product has the default precision: {line}"


def check_trained_model(model, data):
    """Check that `model` is a pytree whose `apply` supports JAX's transformations, and return its outputs on `data`."""
    leaves, structure = jax.tree.flatten(model)
    assert len(leaves) >= len(jax.tree.leaves(model.params)) > 0
    assert type(structure.unflatten(leaves)) is type(model)
    inputs = model.encode(data)

    def sum_outputs(params, model, inputs):
        outputs = model.apply(params, inputs)
        finite_leaves = [jnp.where(jnp.isfinite(leaf), leaf, 0) for leaf in jax.tree.leaves(outputs)]
        return sum(jnp.sin(leaf).sum() for leaf in finite_leaves), outputs

    @jax.jit
    def transform(model, inputs):
        gradients, outputs = jax.grad(sum_outputs, has_aux=True)(model.params, model, inputs)
        return outputs, gradients, jax.vmap(model.apply, (None, 0))(model.params, stack_twice(inputs))

    outputs, gradients, mapped_outputs = jax.device_get(transform(model, inputs))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert any(leaf.any() for leaf in jax.tree.leaves(gradients))
    assert_trees_close(jax.tree.map(lambda leaf: leaf[1], mapped_outputs), outputs)

    exported = jax.export.export(jax.jit(lambda params, inputs: model.apply(params, inputs)))(model.params, inputs)
    assert_trees_close(exported.call(model.params, inputs), outputs)
    check_lowering(lambda params, inputs: model.apply(params, inputs), model.params, inputs)
    return outputs
