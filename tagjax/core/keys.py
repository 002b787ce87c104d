"""PRNG keys that are created without compiling a program."""

import jax
import numpy as np
from jax import Array


def create_key(seed: int) -> Array:
    """Return the same key as `jax.random.key(seed)`, which compiles programs on its first call."""
    if jax.config.jax_default_prng_impl != "threefry2x32" or not 0 <= seed < 2**31:
        return jax.random.key(seed)
    return jax.random.wrap_key_data(jax.device_put(np.array([0, seed], np.uint32)))
