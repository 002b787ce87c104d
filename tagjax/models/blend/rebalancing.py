"""Keeping a tag's count from revealing that the excluded item has the tag.

Leave-one-out lowers the counts of exactly the tags that are to be predicted. Where the full count
can be inferred, as with balanced classes or a few frequent tags, the ranker would learn to select
the tag that has one item too few. So in training, each such tag that the excluded item lacks loses
one random item as well, as in a stratified fold.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.ops.hashing import hash_uint32

_MIN_TAGS_PER_COUNT = 5
_MAX_HISTOGRAM_RATIO = 5


def compute_drop_rates(tag_counts: np.ndarray) -> np.ndarray:
    """Decide which tags are rebalanced.

    A count c reveals nothing if similarly many tags have the counts c − 1 and c + 1. That holds in
    a long tail, where plain leave-one-out also gives the best estimate for a rare tag.

    Args:
        tag_counts: int[N], the number of items that have each tag.

    Returns:
        float32[N]: for a rebalanced tag 1 / c, the fraction of its items that it loses, else 0.
    """
    histogram = np.bincount(tag_counts, minlength=tag_counts.max() + 2)
    adjacent = np.minimum(histogram[tag_counts - 1], histogram[tag_counts + 1])
    min_adjacent = np.maximum(histogram[tag_counts] / _MAX_HISTOGRAM_RATIO, _MIN_TAGS_PER_COUNT)
    is_rebalanced = (adjacent < min_adjacent) & (tag_counts > 1)
    return np.float32(is_rebalanced / np.maximum(tag_counts, 1))


def hash_to_uniform(*ids: Array) -> Array:
    """Return pseudo-random float32 values in [0, 1) that depend only on the broadcast `ids`."""
    bits = jnp.uint32(1)
    for values in ids:
        bits = hash_uint32(bits + values.astype(jnp.uint32))
    return (bits >> 8).astype(jnp.int32) * 2.0**-24
