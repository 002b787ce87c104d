"""Selection of the k highest scores."""

from functools import partial, reduce

import chex
import jax.numpy as jnp
from jax import Array, lax

from tagjax.data.batch import Sparse
from tagjax.ops.platform import call_by_platform
from tagjax.ops.sparse import assert_fits_width

_BLOCK_SIZE = 16


def top_k(scores: Array, k: int, without: Sparse | None = None) -> tuple[Array, Array]:
    """Select the k highest scores of each row. Ties go to the lower column.

    Args:
        scores: float[B, N].
        k: the number of columns to select, from 1 to N.
        without: sparse [B, N], whose non-zero entries count as -inf.

    Returns:
        The scores, float[B, k] in descending order, and their columns, int32[B, k].
    """
    scores = jnp.asarray(scores)
    chex.assert_rank(scores, 2)
    message = f"k must be between 1 and the number of columns, {scores.shape[1]}, not {k}."
    chex.assert_scalar_in(k, 1, scores.shape[1], custom_message=message)
    if without is not None:
        chex.assert_axis_dimension(scores, 0, without.n_items)
        assert_fits_width(without, scores.shape[1])
    return call_by_platform(
        scores,
        without,
        cpu=partial(_select_by_blocks, k=k),
        accelerator=partial(_select_after_masking, k=k),
    )


def select_top_k_1d(scores: Array, k: int) -> tuple[Array, Array]:
    """Select the k highest scores of one item. The order of ties is unspecified but repeatable.

    Args:
        scores: float[N].
        k: the most scores to select.

    Returns:
        The scores, float[min(k, N)] in descending order, and their indices.
    """
    chex.assert_rank(scores, 1)
    k = min(k, len(scores))
    if len(scores) <= 4 * _BLOCK_SIZE * k:
        return _select(scores, k)
    # A block is a column of a [block size, width] view, so the maxima are whole-vector operations.
    width = len(scores) // _BLOCK_SIZE
    rows = [scores[row * width : (row + 1) * width] for row in range(_BLOCK_SIZE)]
    _, top_blocks = select_top_k_1d(reduce(jnp.maximum, rows), k)
    block_members = top_blocks + width * jnp.arange(_BLOCK_SIZE)[:, None]
    remainder = jnp.arange(_BLOCK_SIZE * width, len(scores))
    candidates = jnp.append(block_members, remainder)
    top_scores, indices = _select(scores[candidates], k)
    return top_scores, candidates[indices]


def select_top_k_excluding(scores: Array, known: Sparse | None, k: int) -> tuple[Array, Array]:
    """Select the k highest scores among the tags that each item does not have.

    Args:
        scores: float[B, N].
        known: sparse [B, N], the tags to exclude.
        k: the number of ranks. It may exceed N.

    Returns:
        The scores, float[B, k], and the tag ids, int32[B, k]. Empty ranks have -inf and -1.
    """
    top_scores, ids = top_k(scores, min(k, scores.shape[1]), known)
    padding = ((0, 0), (0, k - ids.shape[1]))
    top_scores = jnp.pad(top_scores, padding, constant_values=-jnp.inf)
    return top_scores, jnp.where(top_scores > -jnp.inf, jnp.pad(ids, padding), -1)


def select_top_k_candidates(scores: Array, ids: Array, k: int) -> tuple[Array, Array]:
    """Select the k highest scores among each item's candidates.

    Args:
        scores: float[B, C].
        ids: int32[B, C], the candidates' tag ids, with -1 for none.
        k: the number of ranks. It may exceed C.

    Returns:
        The scores, float[B, k], and the tag ids, int32[B, k]. Empty ranks have -inf and -1.
    """
    chex.assert_equal_shape([scores, ids])
    top_scores, indices = select_top_k_excluding(jnp.where(ids >= 0, scores, -jnp.inf), None, k)
    return top_scores, jnp.where(indices >= 0, jnp.take_along_axis(ids, indices, 1), -1)


def _select_after_masking(scores: Array, without: Sparse | None, k: int) -> tuple[Array, Array]:
    if without is not None:
        excluded = jnp.zeros(scores.shape, bool)
        columns = jnp.where(without.value != 0, without.col, scores.shape[1])
        scores = jnp.where(excluded.at[without.row, columns].set(True), -jnp.inf, scores)
    return _select(scores, k)


def _select_by_blocks(scores: Array, without: Sparse | None, k: int) -> tuple[Array, Array]:
    """The top k lie in the k blocks of columns with the highest maxima.

    One vectorized pass therefore leaves little for the slow selection, and copies no scores.
    """
    item_count, width = scores.shape
    block_count, offsets = -(-width // _BLOCK_SIZE), jnp.arange(_BLOCK_SIZE)
    excluded_bits = jnp.zeros((item_count, block_count), jnp.int32)  # one bit per column of a block

    def read_blocks(rows: Array, blocks: Array) -> Array:
        columns = blocks[..., None] * _BLOCK_SIZE + offsets
        is_excluded = (excluded_bits[rows, blocks][..., None] >> offsets) & 1
        values = scores.at[rows[..., None], columns].get(mode="clip")
        return jnp.where((is_excluded == 0) & (columns < width), values, -jnp.inf)

    window, padding = (1, _BLOCK_SIZE), ((0, 0), (0, -width % _BLOCK_SIZE))
    maxima = lax.reduce_window(
        lax.stop_gradient(scores), -jnp.inf, lax.max, window, window, padding
    )
    if without is not None:
        changed_blocks = without.row, without.col // _BLOCK_SIZE
        bits = jnp.where(without.value, 1 << without.col % _BLOCK_SIZE, 0)
        excluded_bits = excluded_bits.at[changed_blocks].add(bits)
        changed_maxima = lax.stop_gradient(read_blocks(*changed_blocks).max(axis=1))
        maxima = maxima.at[changed_blocks].set(changed_maxima)
    top_blocks = jnp.sort(_select(maxima, min(k, block_count))[1], axis=1)
    candidates = read_blocks(jnp.arange(item_count)[:, None], top_blocks).reshape(item_count, -1)
    top_scores, indices = _select(candidates, k)
    blocks = jnp.take_along_axis(top_blocks, indices // _BLOCK_SIZE, 1)
    return top_scores, blocks * _BLOCK_SIZE + indices % _BLOCK_SIZE


def _select(scores: Array, k: int) -> tuple[Array, Array]:
    # Without the barrier, XLA on CPU may turn a top-k whose result is sliced into a full sort.
    # One barrier around both results would crash its partitioner.
    top_scores, columns = map(lax.optimization_barrier, lax.top_k(scores, k))
    return top_scores, columns
