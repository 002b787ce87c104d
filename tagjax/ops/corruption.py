"""Noise for the input of a denoising autoencoder."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.data.batch import Sparse
from tagjax.ops.sparse import to_dense


def apply_masking_noise(key: Array, x: Sparse, level: ArrayLike) -> Sparse:
    """Drop each entry with probability p, and scale the others by 1 / (1 − p).

    Args:
        key: a PRNG key.
        x: sparse [B, N].
        level: p, in [0, 1).

    Returns:
        Sparse [B, N], with zeros at the dropped entries.
    """
    keep_mask = jax.random.uniform(key, x.value.shape) >= level
    return x._replace(value=jnp.where(keep_mask, x.value / (1 - jnp.asarray(level)), 0))


def apply_gaussian_noise(key: Array, x: Sparse, level: ArrayLike, width: int) -> Array:
    """Add noise from N(0, level² / N), whose norm in each row is about `level`.

    Args:
        key: a PRNG key.
        x: sparse [B, N].
        level: the expected norm of a row's noise.
        width: N.

    Returns:
        float[B, N].
    """
    return to_dense(x, width) + jax.random.normal(key, (x.n_items, width)) * level / width**0.5


def apply_salt_and_pepper_noise(key: Array, x: Sparse, level: ArrayLike, width: int) -> Array:
    """Remove each tag with probability level / 2, and add as many other tags on average.

    One probability for every column would add thousands of tags to an item that has a dozen.

    Args:
        key: a PRNG key.
        x: sparse [B, N], with equal values in each row.
        level: twice the probability of removing a tag.
        width: N.

    Returns:
        float[B, N].
    """
    dense, tag_counts = to_dense(x, width), x.lengths[:, None]
    samples, removal_probability = jax.random.uniform(key, dense.shape), jnp.asarray(level) / 2
    is_kept = samples >= removal_probability
    is_added = samples < removal_probability * tag_counts / jnp.maximum(width - tag_counts, 1)
    return jnp.where(dense > 0, is_kept, is_added) * dense.max(axis=1, keepdims=True)
