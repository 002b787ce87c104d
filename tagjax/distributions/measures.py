"""The measures of Geng, "Label Distribution Learning", 2016.

Each compares a true distribution d with a predicted one p over the last axis. A 0/0 term, and a KL
term with d = 0, count as 0.
"""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import rel_entr

from tagjax.distributions.learner import raise_to_power


def chebyshev(d: Array, p: Array) -> Array:
    """Compute the Chebyshev distance, max |d − p|.

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; lower is better.
    """
    return jnp.abs(d - p).max(-1)


def clark(d: Array, p: Array) -> Array:
    """Compute the Clark distance, √Σ ((d − p) / (d + p))².

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; lower is better.
    """
    return raise_to_power(jnp.sum(_compute_relative_errors(d, p) ** 2, -1), 0.5)


def canberra(d: Array, p: Array) -> Array:
    """Compute the Canberra distance, Σ |d − p| / (d + p).

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; lower is better.
    """
    return _compute_relative_errors(d, p).sum(-1)


def kl(d: Array, p: Array) -> Array:
    """Compute the Kullback-Leibler divergence, Σ d · ln(d / p).

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; lower is better.
    """
    return rel_entr(d, p).sum(-1)


def cosine(d: Array, p: Array) -> Array:
    """Compute the cosine similarity, d · p / (‖d‖ ‖p‖).

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; higher is better.
    """
    return jnp.sum(d * p, -1) / jnp.sqrt(jnp.sum(d * d, -1) * jnp.sum(p * p, -1))


def intersection(d: Array, p: Array) -> Array:
    """Compute the intersection similarity, Σ min(d, p).

    Args:
        d: the true distributions, float[..., labels].
        p: the predicted distributions, float[..., labels].

    Returns:
        float[...]; higher is better.
    """
    return jnp.minimum(d, p).sum(-1)


MEASURES = {
    measure.__name__: measure for measure in (chebyshev, clark, canberra, kl, cosine, intersection)
}


def _compute_relative_errors(d: Array, p: Array) -> Array:
    return jnp.abs(d - p) / jnp.where(d + p > 0, d + p, 1)
