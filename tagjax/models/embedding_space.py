"""Cosines between text embeddings, measured from the mean of the training items.

The embeddings of one collection share a large component, most of all with models whose cosines all
lie between 0.7 and 1. Subtracting it leaves what distinguishes the items.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.types import Params
from tagjax.ops.linalg import exact_matmul

# The mean counts this many zero vectors too, so that a few items are not centered on themselves.
_MEAN_PRIOR_COUNT = 10
_MIN_NORM = 1e-2  # far above the rounding error of float16


def fit_embedding_space(embeddings: np.ndarray) -> Params:
    """Store the training items' embeddings for a search by centered cosine.

    Args:
        embeddings: float32[M, E], of unit length, and zeros where an item has no text.

    Returns:
        The embeddings x in float16 as "items", their shrunk "mean" m, and as "scales" each
        item's 1 / ‖x − m‖, or 0 if it has no text.
    """
    has_text = embeddings.any(axis=1)
    mean = has_text.astype(np.float32) @ embeddings / np.float32(has_text.sum() + _MEAN_PRIOR_COUNT)
    squared_norms = 1 - 2 * (embeddings @ mean) + mean @ mean
    scales = has_text / np.sqrt(np.maximum(squared_norms, _MIN_NORM**2))
    return {"items": embeddings.astype(np.float16), "mean": mean, "scales": scales}


def center_embeddings(space: Params, embeddings: Array) -> Array:
    """Return float32[B, E], (x − m) / ‖x − m‖ for each embedding x, and zeros where x is zero."""
    centered = (embeddings - space["mean"]) * embeddings.any(axis=1, keepdims=True)
    return centered / jnp.maximum(jnp.linalg.norm(centered, axis=1, keepdims=True), _MIN_NORM)


def compute_item_cosines(space: Params, centered: Array) -> Array:
    """Return float32[B, M], the cosines of `center_embeddings`' rows with the training items."""
    products = exact_matmul(centered, space["items"].astype(jnp.float32).T)
    return (products - exact_matmul(centered, space["mean"][:, None])) * space["scales"]


def gather_centered_items(space: Params, rows: Array) -> Array:
    """Return float32[len(rows), E], these training items as `center_embeddings` would give them."""
    return (space["items"][rows].astype(jnp.float32) - space["mean"]) * space["scales"][rows, None]
