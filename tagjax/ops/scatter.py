"""Indexed sums whose results do not depend on the order in which a device adds the terms.

A float scatter-add on GPU uses atomic additions, whose order changes from run to run. Integer
addition is associative, so accelerators sum in fixed point.
"""

from functools import cache, partial

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.ops.kernel import Kernel

# One bit of an int32 is the sign, and one is headroom for rounding.
_FIXED_POINT_BITS = 30
_MIN_BOUND = 2.0**-90


def scatter_add(total: ArrayLike, indices: ArrayLike, values: ArrayLike) -> Array:
    """Return `total.at[indices].add(values)`, with the same result in every run on every platform.

    Args:
        total: float[N, ...].
        indices: int of any shape S, each in [0, N).
        values: float[*S, ...], or a shape that broadcasts to it. The values must be finite: on an
            accelerator, one that is not makes the whole result NaN. `total` may hold infinities.

    Returns:
        float[N, ...]: result[n] = total[n] + Σ values[s] over all s with indices[s] = n.
    """
    total, indices = jnp.asarray(total), jnp.asarray(indices)
    chex.assert_type(indices, int)
    row_shape = total.shape[1:]
    values = jnp.broadcast_to(jnp.asarray(values, total.dtype), indices.shape + row_shape)
    flat_values = values.reshape(indices.size, *row_shape)
    kernel = Kernel(_add_in_order, _add_in_fixed_point, total.shape, reference=_add_in_order)
    return kernel(total, indices.ravel(), flat_values)


def gather_rows(table: ArrayLike, indices: ArrayLike) -> Array:
    """Return `table[indices]`, with a gradient that is repeatable on every platform.

    The gradient of plain indexing is a float scatter-add; this one's is `scatter_add`.

    Args:
        table: float[N, ...].
        indices: int of any shape S, each in [-N, N).

    Returns:
        float[*S, ...].
    """
    table, indices = jnp.asarray(table), jnp.asarray(indices)
    indices = jnp.where(indices < 0, indices + len(table), indices)
    return _make_gather_kernel(table.shape, indices.shape)(table, indices)


def compute_fixed_point_scale(bound: Array) -> Array:
    """Return a power of two that keeps sums of magnitude up to `bound` within an int32.

    Args:
        bound: float of any shape, not negative.

    Returns:
        2^(30 − e), where 2^(e − 1) ≤ bound < 2^e.
    """
    _, exponent = jnp.frexp(jnp.maximum(bound, _MIN_BOUND))
    return jnp.ldexp(jnp.ones_like(bound), _FIXED_POINT_BITS - exponent)


@cache
def _make_gather_kernel(table_shape: tuple[int, ...], index_shape: tuple[int, ...]) -> Kernel:
    def transpose(cotangent: Array, _: None, indices: Array) -> Array:
        return scatter_add(jnp.zeros(table_shape, cotangent.dtype), indices, cotangent)

    gather = partial(jnp.take, axis=0, mode="clip")
    return Kernel(gather, gather, index_shape + table_shape[1:], transposes=(transpose,))


def _add_in_order(total: Array, indices: Array, values: Array) -> Array:
    return total.at[indices].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def _add_in_fixed_point(total: Array, indices: Array, values: Array) -> Array:
    """Sum each value as two int32 limbs: a rounded multiple of 1 / scale, and the remainder.

    With P terms, each is exact to P · 2^-60 of its column's sum of magnitudes.
    """
    values = values.astype(jnp.promote_types(values.dtype, jnp.float32))
    bound = jnp.abs(values).sum(axis=0)
    scale = compute_fixed_point_scale(bound)
    remainder_scale = 2.0 ** (_FIXED_POINT_BITS - len(values).bit_length())
    high = jnp.round(values * scale)
    low = jnp.round((values * scale - high) * remainder_scale)
    limbs = jnp.stack([high, low], axis=1).astype(jnp.int32)
    zeros = jnp.zeros((len(total), *limbs.shape[1:]), jnp.int32)
    limb_sums = _add_in_order(zeros, indices, limbs).astype(values.dtype)
    sums = (limb_sums[:, 0] + limb_sums[:, 1] / remainder_scale) / scale
    return total + jax.lax.convert_element_type(
        jnp.where(bound < jnp.inf, sums, jnp.nan), total.dtype
    )
