"""The losses that all architectures share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Float

from jaxnets.classification.networks.inputs import Inputs
from jaxnets.classification.options import LossFunction
from jaxnets.nn.losses import label_cross_entropy, squared_error
from jaxnets.training.architectures import build_dtype_keywords
lazy from jaxnets.training.trees import PyTree


def compute_task_loss(outputs: Float[Array, "... outputs"], targets: Array) -> Float[Array, "..."]:
    """Compute each example's negative log-likelihood.

    Args:
        outputs: A network's outputs, of shape `[..., output_size]`.
        targets: Class ids of shape `[...]` give the softmax cross-entropy. Booleans of the shape of `outputs` give the
            sigmoid cross-entropy, summed over labels, and floats of that shape the squared error.

    Returns:
        The losses, of shape `[...]`.
    """
    if targets.dtype == bool:
        return jax.nn.softplus(jnp.where(targets, -outputs, outputs)).sum(axis=-1)
    if jnp.issubdtype(targets.dtype, jnp.integer):
        return label_cross_entropy(outputs, targets)
    return squared_error(outputs, targets)


def compute_absolute_error(outputs: Float[Array, "... outputs"], targets: Array) -> Float[Array, "..."]:
    """Compute Σ |y − ŷ| over the last axis."""
    return jnp.abs(outputs - targets).sum(axis=-1)


LOSSES: dict[str, LossFunction] = {
    "cross-entropy": compute_task_loss,
    "squared-error": squared_error,
    "absolute-error": compute_absolute_error,
}


def make_loss(apply: Callable[..., Array], loss_function: LossFunction = compute_task_loss) -> Callable[..., Array]:
    """Return an architecture's `loss`, given its `apply` and a function of outputs and targets."""

    def loss(
        params: PyTree,
        inputs: Inputs,
        targets: Array,
        *,
        config: object,
        mask: Array | None = None,
        key: Array | None = None,
        compute_dtype: jax.typing.DTypeLike | None = None,
    ) -> Float[Array, " rows"]:
        """Compute each example's loss. The other arguments are those of `apply`."""
        dtype_keywords = build_dtype_keywords(apply, compute_dtype)
        outputs = apply(params, inputs, config=config, mask=mask, key=key, **dtype_keywords)
        losses = loss_function(outputs, targets)
        if jnp.shape(losses) == outputs.shape:  # optax's elementwise losses
            return losses.sum(axis=-1)
        return losses

    return loss
