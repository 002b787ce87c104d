"""Sums over an inverted index with a bounded number of postings: the nearest-item search."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.types import PaddedSparseRows
from tagjax.data.batch import BATCH_SIZE, Sparse
from tagjax.ops.kernel import Kernel
from tagjax.ops.platform import call_by_platform
from tagjax.ops.scatter import scatter_add

POSTING_BLOCK_SIZE = 32
_BLOCKS_PER_ROUND = 32

InvertedIndex = Mapping[str, Array]
"""Term t's list is `ids[start[t]:start[t + 1]]`, with `weights`. A padding block ends both."""


class _QueryPostings(NamedTuple):
    """The index's arrays, and for each of a query's T terms its weight and range of postings.

    `first_blocks` and `block_counts` give each list's range among the blocks in reading order.
    """

    ids: Array
    weights: Array
    term_weights: Array
    term_starts: Array
    term_lengths: Array
    first_blocks: Array
    block_counts: Array


def build_inverted_index(matrix: sparse.sparray) -> dict[str, np.ndarray]:
    """Store each row as a posting list, largest weights first, so that truncation keeps those.

    Args:
        matrix: [terms, items].

    Returns:
        An `InvertedIndex`.
    """
    rows = Sparse.from_csr(sparse.csr_array(matrix))
    padding = (0, POSTING_BLOCK_SIZE)
    ids, weights = np.pad(rows.col, padding), np.pad(rows.value, padding)
    return {"ids": ids, "weights": weights, "start": rows.start}


def accumulate_postings(
    total: Array,
    terms: PaddedSparseRows,
    index: InvertedIndex,
    max_postings: int,
    max_list_length: int | None = None,
) -> Array:
    """Add the weighted posting lists of one query's terms to `total`.

    Args:
        total: float[items].
        terms: ids and weights, [T] each.
        index: the posting lists.
        max_postings: the number of postings to read at most, rounded up to a multiple of 1,024.
        max_list_length: if given, the lists are cut to this many of their largest weights and read
            in the order of `terms`. Otherwise whole lists are read, the shortest first.

    Returns:
        float[items]: total + Σ_t terms.weights[t] · (the list of terms.ids[t]).
    """
    starts = index["start"][terms.ids]
    lengths = jnp.where(terms.weights != 0, index["start"][terms.ids + 1] - starts, 0)
    if max_list_length is not None:
        lengths = jnp.minimum(lengths, max_list_length)
    block_counts = -(-lengths // POSTING_BLOCK_SIZE)
    if max_list_length is None:
        first_blocks = _order_by_length(lengths, block_counts)
    else:
        first_blocks = jnp.cumsum(block_counts) - block_counts
    postings = _QueryPostings(
        index["ids"], index["weights"], terms.weights, starts, lengths, first_blocks, block_counts
    )
    index_blocks = len(index["ids"]) // POSTING_BLOCK_SIZE + len(lengths)
    max_blocks = min(-(-max_postings // POSTING_BLOCK_SIZE), index_blocks)
    max_rounds = -(-max_blocks // _BLOCKS_PER_ROUND)
    at_once = partial(_accumulate_at_once, max_rounds)
    kernel = Kernel(partial(_accumulate_in_rounds, max_rounds), at_once, total.shape, at_once)
    return kernel(total, *postings)


def gather_top_postings(
    index: InvertedIndex, terms: Array, width: int = POSTING_BLOCK_SIZE
) -> PaddedSparseRows:
    """Return the first postings of each term.

    Args:
        index: the posting lists.
        terms: int[T].
        width: the number of postings, at most `POSTING_BLOCK_SIZE`.

    Returns:
        Ids and weights, [T, width] each.
    """
    starts = index["start"][terms]
    valid_mask = jnp.arange(width) < (index["start"][terms + 1] - starts)[:, None]
    ids, weights = (_gather_blocks(index[key], starts, width) for key in ("ids", "weights"))
    return PaddedSparseRows(ids * valid_mask, weights * valid_mask)


def map_items(function: Callable[[Any], Any], items: Any) -> Any:
    """Apply a function of one item to a batch.

    Accelerators use `vmap`. A CPU takes one item at a time, which stays in its cache and is about
    20 times faster.

    Args:
        function: maps one item's pytree to a pytree.
        items: a pytree whose leaves have the leading axis B.

    Returns:
        The results, stacked along a leading axis B.
    """
    if len(jax.tree.leaves(items)[0]) == 1:
        result = function(jax.tree.map(lambda leaf: leaf[0], items))
        return jax.tree.map(lambda leaf: leaf[None], result)
    function = jax.jit(function)  # traced once for both branches
    return call_by_platform(
        items,
        cpu=partial(lax.map, function),
        accelerator=partial(lax.map, function, batch_size=BATCH_SIZE),
    )


def _accumulate_in_rounds(max_rounds: int, total: Array, *arrays: Array) -> Array:
    """Stop as soon as the lists are exhausted."""
    postings = _QueryPostings(*arrays)

    def add_round(round_index: Array, total: Array) -> Array:
        blocks = round_index * _BLOCKS_PER_ROUND + jnp.arange(_BLOCKS_PER_ROUND)
        return scatter_add(total, *_read_blocks(postings, blocks))

    round_count = jnp.minimum(-(-postings.block_counts.sum() // _BLOCKS_PER_ROUND), max_rounds)
    return lax.fori_loop(0, round_count, add_round, total)


def _accumulate_at_once(max_rounds: int, total: Array, *arrays: Array) -> Array:
    postings = _QueryPostings(*arrays)
    blocks = jnp.arange(max_rounds * _BLOCKS_PER_ROUND)
    ids, weights = _read_blocks(postings, blocks)
    # Padding is spread over all items, since atomic additions to one address are serialized.
    spread_ids = jnp.arange(ids.size).reshape(ids.shape) % len(total)
    return scatter_add(total, jnp.where(weights != 0, ids, spread_ids), weights)


def _order_by_length(lengths: Array, block_counts: Array) -> Array:
    """Return each list's first block, when the lists are concatenated from the shortest."""
    positions = jnp.arange(len(lengths))
    is_shorter = lengths < lengths[:, None]
    is_earlier_tie = (lengths == lengths[:, None]) & (positions < positions[:, None])
    return jnp.sum((is_shorter | is_earlier_tie) * block_counts, axis=1)


def _read_blocks(postings: _QueryPostings, blocks: Array) -> tuple[Array, Array]:
    """Return the ids and weights [blocks, block size] of some blocks of the concatenated lists."""
    first_blocks, block_counts = postings.first_blocks, postings.block_counts
    blocks = blocks[:, None]
    is_in_list = (first_blocks <= blocks) & (blocks < first_blocks + block_counts)
    terms = jnp.sum(is_in_list * jnp.arange(len(block_counts)), axis=1)
    offsets = (blocks[:, 0] - first_blocks[terms]) * POSTING_BLOCK_SIZE
    positions = offsets[:, None] + jnp.arange(POSTING_BLOCK_SIZE)
    valid_mask = (positions < postings.term_lengths[terms][:, None]) & (blocks < block_counts.sum())
    starts = postings.term_starts[terms] + offsets
    weights = _gather_blocks(postings.weights, starts) * postings.term_weights[terms][:, None]
    return _gather_blocks(postings.ids, starts), jnp.where(valid_mask, weights, 0)


def _gather_blocks(values: Array, starts: Array, width: int = POSTING_BLOCK_SIZE) -> Array:
    dimensions = lax.GatherDimensionNumbers((1,), (), (0,))
    return lax.gather(values, starts[:, None], dimensions, (width,), mode="clip")
