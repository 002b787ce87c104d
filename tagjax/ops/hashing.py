"""Cheap mixing of integers, for hash tables and for noise."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def hash_uint32(x: Any) -> Any:
    """Apply a fixed bijective hash to each element of a JAX or NumPy uint32 array."""
    x = (x ^ (x >> 16)) * np.uint32(0x45D9F3B)
    x = (x ^ (x >> 16)) * np.uint32(0x45D9F3B)
    return x ^ (x >> 16)


def derive_key(key: Array, number: Any) -> Array:
    """Derive a key, as `jax.random.fold_in` does, but without its loops.

    Args:
        key: a PRNG key.
        number: an integer scalar.

    Returns:
        A key of the same implementation.
    """
    words = jax.random.key_data(key)
    mixed = hash_uint32(hash_uint32(words + jnp.asarray(number).astype(jnp.uint32)) + words[::-1])
    return jax.random.wrap_key_data(mixed, impl=jax.random.key_impl(key))


def sample_uniform(key: Array, n: int) -> Array:
    """Sample from [0, 1) by hashing. On CPU it is several times faster than `jax.random.uniform`.

    Args:
        key: a PRNG key.
        n: the number of samples.

    Returns:
        float32[n].
    """
    first, second = jax.random.key_data(key)[:2]
    bits = hash_uint32(hash_uint32(jnp.arange(n, dtype=jnp.uint32) + first) ^ second)
    return (bits >> 8).astype(jnp.int32) * 2.0**-24
