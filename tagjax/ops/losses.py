"""Losses over tag sets, computed without a dense target."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tagjax.data.batch import Sparse
from tagjax.ops.sparse import gather_entries, sum_rows


def smoothed_cross_entropy(logits: Array, tags: Sparse, smoothing: ArrayLike = 0.0) -> Array:
    """Compute the cross-entropy between softmax(logits) and each item's smoothed tag set.

    The target is (1 − ε)/|S| on the item's tags S and ε/(N − |S|) elsewhere, with ε = 0 where
    |S| = N. The loss is logsumexp(z) − (1 − ε) · mean(z on S) − ε · mean(z off S).

    Args:
        logits: float[B, N].
        tags: binary sparse [B, N].
        smoothing: ε, in [0, 1).

    Returns:
        float[B], which is 0 for an item with no tags.
    """
    positive_sum = sum_rows(tags, gather_entries(logits, tags) * tags.value)
    positive_count = sum_rows(tags, tags.value)
    negative_sum = logits.sum(axis=1) - positive_sum
    negative_count = logits.shape[1] - positive_count
    epsilon = jnp.where(negative_count > 0, smoothing, 0.0)
    positive_term = (1 - epsilon) * positive_sum / jnp.maximum(positive_count, 1)
    negative_term = epsilon * negative_sum / jnp.maximum(negative_count, 1)
    losses = jax.nn.logsumexp(logits, axis=1) - (positive_term + negative_term)
    return jnp.where(positive_count > 0, losses, 0.0)


def gaussian_kl(mean: Array, log_variance: Array) -> Array:
    """Compute KL(N(μ, σ²) ‖ N(0, I)) = ½ Σ (σ² + μ² − 1 − log σ²).

    Args:
        mean: float[..., D], μ.
        log_variance: float[..., D], log σ².

    Returns:
        float[...].
    """
    chex.assert_equal_shape([mean, log_variance])
    return 0.5 * jnp.sum(jnp.exp(log_variance) + mean**2 - 1 - log_variance, axis=-1)


def mean_over_tagged(losses: Array, tags: Sparse) -> Array:
    """Average over the items that have tags, which excludes padding.

    Args:
        losses: float[B].
        tags: sparse [B, N].

    Returns:
        A scalar, which is 0 if no item has tags.
    """
    chex.assert_shape(losses, (tags.n_items,))
    tagged_mask = tags.lengths > 0
    return jnp.sum(losses, where=tagged_mask) / jnp.maximum(tagged_mask.sum(), 1)


def prior_distance(codes: Array | np.ndarray) -> Array | np.floating:
    """Compute the squared Fréchet distance, per dimension, between the codes and N(0, I).

    It is (‖mean‖² + Σ (√λ − 1)²) / D over the covariance's eigenvalues λ. Codes that are all at the
    origin give 1, and a sample of the prior gives about D / (4 · items).

    Args:
        codes: float[items, D]. A NumPy array is processed on the host, with no compilation.

    Returns:
        A scalar.
    """
    chex.assert_rank(codes, 2)
    namespace: Any = codes.__array_namespace__()
    mean = codes.mean(axis=0)
    with jax.default_matmul_precision("highest"):
        covariance = (codes - mean).T @ (codes - mean) / len(codes)
    deviations = namespace.sqrt(namespace.linalg.eigvalsh(covariance).clip(min=0))
    return (mean**2).mean() + ((deviations - 1) ** 2).mean()
