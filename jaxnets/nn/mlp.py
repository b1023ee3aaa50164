"""The multilayer perceptron."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import jax
from jax import Array
lazy from jaxtyping import Bool, Float

from jaxnets.errors import InputError, check_choice, check_integer, check_number
from jaxnets.nn.choices import MAX_DROPOUT
from jaxnets.nn.layers import ACTIVATIONS, Dense, apply_dense, apply_dropout, init_dense, split_key, zero_padding
from jaxnets.nn.losses import cross_entropy, squared_error
from jaxnets.nn.mixed_precision import ComputeDtype

type Params = tuple[Dense, ...]

_OUTPUT_ACTIVATIONS = ACTIVATIONS | {"softmax": jax.nn.softmax}


@dataclass(frozen=True)
class Config:
    """The architecture of an MLP.

    Attributes:
        sizes: The sizes of the input, each hidden layer and the output.
        activation: The activation of the hidden layers: sigmoid, tanh, relu, gelu or identity.
        output: The activation of the last layer: one of those, or softmax.
        bias: Whether the layers have biases.
        dropout: The dropout rate after each hidden layer.
    """

    sizes: tuple[int, ...]
    activation: str = "relu"
    output: str = "identity"
    bias: bool = True
    dropout: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes", tuple(self.sizes))  # a static argument of `jit` must be hashable
        if len(self.sizes) < 2:
            raise InputError(f"`sizes` must include at least the input size and the output size, not {self.sizes}")
        for size in self.sizes:
            check_integer("sizes", size)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("output", self.output, _OUTPUT_ACTIVATIONS)
        check_number("dropout", self.dropout, allow_zero=True, maximum=MAX_DROPOUT)


class Trace(NamedTuple):
    """The intermediate values of a forward pass.

    Attributes:
        sums: Each layer's pre-activations, x·W + b.
        activations: The input, then each layer's activations.
    """

    sums: tuple[Array, ...]
    activations: tuple[Array, ...]


def init(key: Array, config: Config) -> Params:
    """Initialize the layers with Glorot weights and zero biases."""
    keys = jax.random.split(key, len(config.sizes) - 1)
    return tuple(
        init_dense(layer_key, input_size, output_size, bias=config.bias)
        for layer_key, (input_size, output_size) in zip(keys, pairwise(config.sizes), strict=True)
    )


def forward(
    params: Params,
    inputs: Float[Array, "... features"],
    *,
    config: Config,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Trace:
    """Compute x_l = f(x_{l−1}·W_l + b_l) and return every intermediate value. The arguments are those of `apply`."""
    *hidden_layers, output_layer = params
    sums = []
    activations = [inputs]
    for layer, layer_key in zip(hidden_layers, split_key(key, len(hidden_layers)), strict=True):
        sums.append(apply_dense(layer, activations[-1], compute_dtype=compute_dtype))
        activations.append(apply_dropout(ACTIVATIONS[config.activation](sums[-1]), config.dropout, layer_key))
    sums.append(apply_dense(output_layer, activations[-1], compute_dtype=compute_dtype))
    activations.append(_OUTPUT_ACTIVATIONS[config.output](sums[-1]))
    return Trace(tuple(sums), tuple(activations))


def apply(
    params: Params,
    inputs: Float[Array, "... features"],
    *,
    config: Config,
    mask: Bool[Array, "..."] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "... outputs"]:
    """Compute the activations of the last layer.

    Args:
        params: The layers, from `init`.
        inputs: Shape `[..., input_size]`.
        config: The architecture.
        mask: True for valid rows, of shape `[...]`. Other rows give zeros.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        Outputs, of shape `[..., output_size]`.

    Examples:
        >>> config = Config((2, 3, 1), activation="tanh")
        >>> apply(init(jax.random.key(0), config), jax.numpy.ones((5, 2)), config=config).shape
        (5, 1)
    """
    trace = forward(params, zero_padding(inputs, mask), config=config, key=key, compute_dtype=compute_dtype)
    return zero_padding(trace.activations[-1], mask)


def loss(
    params: Params,
    inputs: Float[Array, "... features"],
    targets: Array,
    *,
    config: Config,
    mask: Bool[Array, "..."] | None = None,
    key: Array | None = None,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, "..."]:
    """Compute each example's loss: cross-entropy if `config.output` is softmax, and squared error otherwise.

    Args:
        params: The layers, from `init`.
        inputs: Shape `[..., input_size]`.
        targets: Shape `[..., output_size]`. With a softmax output, they may be integer labels of shape `[...]`.
        config: The architecture.
        mask: True for valid rows, of shape `[...]`. Other rows have a loss of zero.
        key: A PRNG key, which enables dropout.
        compute_dtype: The dtype of the operands of large products; see `matmul`.

    Returns:
        The losses, of shape `[...]`.
    """
    trace = forward(params, zero_padding(inputs, mask), config=config, key=key, compute_dtype=compute_dtype)
    targets = zero_padding(targets, mask)
    if config.output == "softmax":
        return zero_padding(cross_entropy(trace.sums[-1], targets), mask)
    return zero_padding(squared_error(trace.activations[-1], targets), mask)
