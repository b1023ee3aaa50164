"""Loss functions. Each returns one value per example."""

import jax
import jax.numpy as jnp
from jax import Array
lazy from jaxtyping import Float, Int

from jaxnets.errors import InputError
from jaxnets.nn.mixed_precision import ComputeDtype, einsum, matmul


def _check_target_shape(name: str, targets: Array, expected_shape: tuple[int, ...]) -> None:
    if jnp.shape(targets) != expected_shape:
        raise InputError(f"`{name}` must have shape {expected_shape}, not {jnp.shape(targets)}")


def _check_broadcasts_to(targets: Array, outputs: Array) -> None:
    """Allow targets that are shared by the examples, but none that would enlarge the result or its last axis."""
    target_shape = jnp.shape(targets)
    output_shape = jnp.shape(outputs)
    sizes = zip(reversed(target_shape), reversed(output_shape), strict=False)
    broadcasts = len(target_shape) <= len(output_shape) and all(size in (1, limit) for size, limit in sizes)
    if not broadcasts or target_shape[-1:] not in ((), output_shape[-1:]):
        _check_target_shape("targets", targets, output_shape)


def squared_error(
    predictions: Float[Array, "... outputs"], targets: Float[Array, "... outputs"]
) -> Float[Array, "..."]:
    """Compute ½ Σ (y − ŷ)² over the last axis.

    Args:
        predictions: ŷ, of shape `[..., output_size]`.
        targets: y, of the same shape.

    Returns:
        The loss of each example, of shape `[...]`.
    """
    _check_broadcasts_to(targets, predictions)
    return 0.5 * jnp.sum((targets - predictions) ** 2, axis=-1)


def cross_entropy(
    logits: Float[Array, "... classes"], targets: Float[Array, "... classes"] | Int[Array, "..."]
) -> Float[Array, "..."]:
    """Compute the softmax cross-entropy, −Σ y log softmax(logits).

    It is stable for large logits, and for a logit of −∞ where y is 0.

    Args:
        logits: Unnormalized log-probabilities, of shape `[..., class_count]`.
        targets: Distributions y, of the same shape, or integer labels, of shape `[...]`.

    Returns:
        The loss of each example, of shape `[...]`.

    Examples:
        >>> float(cross_entropy(jnp.array([1000.0, 0, -jnp.inf]), jnp.array([0.5, 0.5, 0])))
        500.0
    """
    targets = jnp.asarray(targets)
    if jnp.issubdtype(targets.dtype, jnp.integer) and targets.ndim < jnp.ndim(logits):
        return label_cross_entropy(logits, targets)
    _check_broadcasts_to(targets, logits)
    log_probabilities = jax.nn.log_softmax(logits)
    is_excluded = jnp.isneginf(log_probabilities) & (targets == 0)
    return -jnp.sum(targets * jnp.where(is_excluded, 0, log_probabilities), axis=-1)


def label_cross_entropy(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """Compute the softmax cross-entropy with integer labels, −log softmax(logits)[label].

    Args:
        logits: Unnormalized log-probabilities, of shape `[..., class_count]`.
        labels: Class ids, of shape `[...]`. An id outside `[0, class_count)` gives NaN.

    Returns:
        The loss of each example, of shape `[...]`.
    """
    _check_target_shape("labels", labels, jnp.shape(logits)[:-1])
    label_logits = jnp.take_along_axis(logits, jnp.expand_dims(labels, -1), axis=-1, wrap_negative_indices=False)
    return jax.nn.logsumexp(logits, axis=-1) - label_logits[..., 0]


def sampled_cross_entropy(
    features: Float[Array, "examples dim"],
    table: Float[Array, "classes dim"],
    bias: Float[Array, " classes"],
    labels: Int[Array, " examples"],
    candidates: Int[Array, " candidates"],
    inclusion_probabilities: Float[Array, " candidates"],
    *,
    compute_dtype: ComputeDtype = None,
) -> Float[Array, " examples"]:
    """Estimate `label_cross_entropy(features @ table.T + bias, labels)` by importance sampling.

    Σ_{c ≠ label} exp(logit_c) ≈ Σ_{candidates c ≠ label} exp(logit_c) / P(c is a candidate)

    Args:
        features: Inputs of the output layer, of shape `[example_count, dim]`.
        table: Output embeddings, of shape `[class_count, dim]`.
        bias: Output biases, of shape `[class_count]`.
        labels: Class ids, of shape `[example_count]`.
        candidates: Distinct sampled class ids, shared by all examples.
        inclusion_probabilities: The probability with which each candidate was sampled.
        compute_dtype: The dtype of the product's operands; see `matmul`.

    Returns:
        The loss of each example, of shape `[example_count]`.

    References:
        Jean et al., "On Using Very Large Target Vocabulary for Neural Machine Translation", 2015.
    """
    label_logits = einsum("ed,ed->e", features, table[labels]) + bias[labels]
    corrected_bias = bias[candidates] - jnp.log(inclusion_probabilities)
    candidate_logits = matmul(features, table[candidates].T, compute_dtype=compute_dtype) + corrected_bias[None, :]
    candidate_logits = jnp.where(candidates[None, :] == labels[:, None], -jnp.inf, candidate_logits)
    return jax.nn.softplus(jax.nn.logsumexp(candidate_logits, axis=-1) - label_logits)
