"""A hash table of how many items have both a tag and another column."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.types import Params
from tagjax.ops.hashing import hash_uint32

_BUCKET_SIZE = 8
_PAIRS_PER_BUCKET = 5
# An entry is the upper half of a float32 count, exact up to 256, and the lower half of a tag's id.
_KEY_MASK = np.uint32(0xFFFF)


def build_pair_table(columns: sparse.csr_array, tag_count: int) -> Params:
    """Count the pairs of a tag and any later column. A full bucket drops its rarest pairs.

    Args:
        columns: binary [items, columns].
        tag_count: the number of leading columns that are tags.

    Returns:
        The table, for `get_pair_counts`.
    """
    pairs = sparse.triu(columns[:, :tag_count].T.tocsr() @ columns, 1, "coo")
    min_bucket_counts = np.bincount(pairs.col, minlength=columns.shape[1]) / _PAIRS_PER_BUCKET
    bucket_counts = 2 ** np.ceil(np.log2(np.maximum(min_bucket_counts, 1))).astype(np.int32)
    layout = {
        "first_buckets": np.cumsum(bucket_counts, dtype=np.int32) - bucket_counts,
        "bucket_masks": bucket_counts - 1,
    }
    buckets = _find_buckets(layout, pairs.row, pairs.col)
    order = np.argsort(buckets + 1 / (1.0 + pairs.data.astype(float)))
    buckets = buckets[order]
    bucket_sizes = np.bincount(buckets, minlength=bucket_counts.sum())
    slots = np.arange(pairs.nnz) - (np.cumsum(bucket_sizes) - bucket_sizes)[buckets]
    count_bits = pairs.data.astype(np.float32).view(np.uint32) & ~_KEY_MASK
    pair_entries = count_bits | pairs.row.astype(np.uint32) & _KEY_MASK
    entries = np.zeros((len(bucket_sizes), _BUCKET_SIZE), np.uint32)
    fits = slots < _BUCKET_SIZE
    entries[buckets[fits], slots[fits]] = pair_entries[order[fits]]
    return layout | {"entries": entries}


def get_pair_counts(table: Params, first: Array, second: Array) -> Array:
    """Return the float32 counts of pairs of columns. `first` and `second` are broadcast."""
    low, high = jnp.minimum(first, second), jnp.maximum(first, second)
    bucket = table["entries"].at[_find_buckets(table, low, high)].get(mode="promise_in_bounds")
    matches = bucket & _KEY_MASK == low.astype(jnp.uint32)[..., None] & _KEY_MASK
    entry = jnp.max(bucket * matches, axis=-1)
    return lax.bitcast_convert_type(entry & ~_KEY_MASK, jnp.float32)


def _find_buckets(layout: Params, low: Any, high: Any) -> Any:
    """Each column has contiguous buckets, so that the lookups of one source share cache lines."""
    hashes = hash_uint32(low.astype(np.uint32)).astype(np.int32)
    return layout["first_buckets"][high] + (hashes & layout["bucket_masks"][high])
