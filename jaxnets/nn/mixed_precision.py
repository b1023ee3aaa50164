"""Matrix products with an explicit precision.

By default JAX multiplies float32 arrays in TF32 on a GPU and in bfloat16 on a TPU. These functions use full float32 on
every device unless they get `compute_dtype=jnp.bfloat16`.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
lazy from jaxtyping import Float

from jaxnets.errors import check_choice

type ComputeDtype = DTypeLike | None
"""The dtype of the operands of large matrix products: `jnp.bfloat16`, or `jnp.float32` or None for full precision."""

MIN_BFLOAT16_SIZE = 64
"""Smaller products are no faster in bfloat16, and a matrix with few columns is sensitive to rounding."""


def uses_bfloat16(compute_dtype: ComputeDtype, *sizes: int) -> bool:
    """Return whether a product with a weight matrix of these `sizes` has bfloat16 operands under `compute_dtype`."""
    if compute_dtype is None:
        return False
    dtype_name = jnp.dtype(compute_dtype).name
    check_choice("compute_dtype", dtype_name, ("bfloat16", "float32"))
    return dtype_name == "bfloat16" and min(sizes) >= MIN_BFLOAT16_SIZE


def to_bfloat16(x: Array) -> Array:
    """Round `x` to bfloat16."""
    return x.astype(jnp.bfloat16)


def transpose_to_bfloat16(matrix: Array) -> Array:
    """Return a transposed bfloat16 copy. The barrier stops XLA from folding the transpose into a product."""
    return lax.optimization_barrier(to_bfloat16(matrix).T)


def dot(a: Array, b: Array) -> Array:
    """Multiply two matrices in the dtype of `b`, accumulating in at least float32."""
    if b.dtype == jnp.float32 and b.shape[1] == 1:
        # Inside a scan, XLA's CPU backend multiplies by one float32 column four times slower than by two.
        return dot(a, jnp.pad(b, ((0, 0), (0, 1))))[:, :1]
    precision = None if b.dtype == jnp.bfloat16 else lax.Precision.HIGHEST
    accumulator_dtype = jnp.promote_types(b.dtype, jnp.float32)
    return jnp.dot(a.astype(b.dtype), b, precision=precision, preferred_element_type=accumulator_dtype)


def einsum(subscripts: str, *operands: ArrayLike) -> Array:
    """Compute `jnp.einsum(subscripts, *operands)` in full precision on every device."""
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def _bfloat16_matmul_forward(x: Array, W: Array) -> tuple[Array, tuple[Array, Array]]:
    # The first barrier stops XLA from fusing the cast into a gather, where it would not be vectorized.
    x, W = lax.optimization_barrier((x, W))
    x, W = lax.optimization_barrier((to_bfloat16(x), to_bfloat16(W)))
    return dot(x, W), (x, W)


def _bfloat16_matmul_backward(residuals: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    # XLA's CPU backend has a fast bfloat16 kernel only for operands that are not transposed.
    x, W = residuals
    gradient = lax.optimization_barrier(to_bfloat16(gradient))
    return dot(gradient, transpose_to_bfloat16(W)), dot(transpose_to_bfloat16(x), gradient)


@jax.custom_vjp
def _bfloat16_matmul(x: Array, W: Array) -> Array:
    product, _ = _bfloat16_matmul_forward(x, W)
    return product


_bfloat16_matmul.defvjp(_bfloat16_matmul_forward, _bfloat16_matmul_backward)


def matmul(
    x: Float[Array, "... inputs"], W: Float[Array, "... inputs outputs"], *, compute_dtype: ComputeDtype = None
) -> Float[Array, "... outputs"]:
    """Compute the matrix product x·W.

    Args:
        x: The left operand, with any shape that `jnp.matmul` accepts.
        W: The right operand.
        compute_dtype: With `jnp.bfloat16`, float32 operands are rounded to bfloat16 if `W` is a matrix whose sizes are
            both at least 64. Accumulation and the result stay in float32. Such a product has a custom gradient, so it
            supports reverse-mode differentiation only.

    Returns:
        The product.

    References:
        Micikevicius et al., "Mixed Precision Training", 2018.
    """
    is_float32_matrix_product = W.ndim == 2 and x.dtype == W.dtype == jnp.float32
    if not (is_float32_matrix_product and uses_bfloat16(compute_dtype, *W.shape)):
        return jnp.matmul(x, W, precision=lax.Precision.HIGHEST)
    input_size, output_size = W.shape
    return _bfloat16_matmul(x.reshape(-1, input_size), W).reshape(*x.shape[:-1], output_size)
