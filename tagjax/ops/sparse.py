"""Row operations on `Sparse` batches, which are flat (row, column, value) triples."""

from functools import cache

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from tagjax.core.types import PaddedSparseRows
from tagjax.data.batch import Sparse
from tagjax.ops.kernel import Kernel
from tagjax.ops.scatter import gather_rows, scatter_add

# Up to this many terms, one masked reduction replaces the several passes of a fixed-point scatter.
_MAX_MASKED_TERMS = 2**26


def assert_fits_width(x: Sparse, width: int) -> None:
    """Check that every column of `x` is below `width`, as far as its shape tells.

    Args:
        x: sparse [B, N].
        width: the length of the axis that its columns index.

    Raises:
        AssertionError: if `x` records N, and N > `width`.
    """
    chex.assert_equal_shape([x.row, x.col, x.value])
    if x.width is not None:
        message = f"The sparse operand has {x.width} columns, but only {width} can be indexed."
        chex.assert_scalar_non_negative(width - x.width, custom_message=message)


def pad_rows(x: Sparse, width: int) -> PaddedSparseRows:
    """Return the first entries of each row, which are its largest, in a fixed width.

    Args:
        x: sparse [B, N].
        width: the most entries to keep of a row.

    Returns:
        Ids and weights of shape [B, min(width, capacity)]. Padding has id 0 and weight 0.
    """
    return slice_rows(x, 0, min(width, len(x.col)))


def slice_rows(x: Sparse, offset: int | Array, width: int) -> PaddedSparseRows:
    """Return entries `offset` to `offset + width` of each row.

    Args:
        x: sparse [B, N].
        offset: the first position within a row.
        width: the number of positions.

    Returns:
        Ids and weights of shape [B, width]. Positions past a row's end have id 0 and weight 0.
    """
    x = jax.tree.map(jnp.asarray, x)  # A tracer cannot index a NumPy array.
    indices = x.start[:-1, None] + offset + jnp.arange(width)
    valid_mask = indices < x.start[1:, None]
    ids = jnp.where(valid_mask, x.col[indices], 0)
    return PaddedSparseRows(ids, jnp.where(valid_mask, x.value[indices], 0))


def get_valid_mask(x: Sparse) -> Array:
    """Return bool[capacity], which is false at the triples of `x` that are padding."""
    return jnp.arange(len(x.row)) < x.start[-1]


def sum_rows(x: Sparse, values: Array) -> Array:
    """Sum one value for each triple over each item's triples.

    Args:
        x: sparse [B, N], which supplies the rows.
        values: [capacity, ...], zero at padding.

    Returns:
        [B, ...].
    """
    chex.assert_equal_shape_prefix([x.row, values], 1)
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return jax.ops.segment_sum(values, x.row, x.n_items, indices_are_sorted=True)
    return _make_row_sum_kernel(x.n_items, values.shape[1:])(values, x.row)


def normalize_rows(x: Sparse) -> Sparse:
    """Divide each row of sparse [B, N] `x` by its Euclidean norm. An empty row stays empty."""
    squared_norms = sum_rows(x, x.value**2)
    inverse_norms = lax.rsqrt(jnp.where(squared_norms > 0, squared_norms, 1))
    return x._replace(value=x.value * gather_rows(inverse_norms, x.row))


def remap_columns(x: Sparse, columns: Array) -> Sparse:
    """Move column j of `x` to `columns[j]`, or zero it if that is -1.

    Args:
        x: sparse [B, N].
        columns: int[N]. No two columns may move to the same one.

    Returns:
        Sparse [B, M], which does not record its width M.
    """
    assert_fits_width(x, len(columns))
    new_columns = columns[x.col]
    return Sparse(x.row, jnp.maximum(new_columns, 0), x.value * (new_columns >= 0), x.start)


def to_dense(x: Sparse, width: int) -> Array:
    """Convert a sparse batch to a dense array.

    Args:
        x: sparse [B, N], with at most one non-zero triple for each row and column.
        width: N, or more.

    Returns:
        float[B, width].
    """
    assert_fits_width(x, width)
    zeros = jnp.zeros((x.n_items, width), jnp.result_type(x.value))
    return zeros.at[x.row, _get_unique_columns(x, width)].add(x.value, unique_indices=True)


def gather_entries(dense: Array, x: Sparse) -> Array:
    """Read a dense array at the non-zero triples of `x`.

    Args:
        dense: float[B, N].
        x: sparse [B, N].

    Returns:
        float[capacity]: dense[row, column] for each triple, and 0 where its value is 0.
    """
    chex.assert_shape(dense, (x.n_items, None))
    assert_fits_width(x, dense.shape[1])
    entries = jnp.asarray(dense).at[x.row, _get_unique_columns(x, dense.shape[1])]
    return entries.get(mode="fill", fill_value=0, unique_indices=True)


def take_rows(x: Sparse, rows: Array, capacity: int) -> Sparse:
    """Select items of a sparse batch on the device.

    Args:
        x: sparse [M, N].
        rows: int[B], where -1 selects an empty item.
        capacity: the number of triples in the result. It must hold all the selected ones.

    Returns:
        Sparse [B, N].
    """
    x = jax.tree.map(jnp.asarray, x)  # A tracer cannot index a NumPy array.
    lengths = jnp.where(rows >= 0, x.start[rows + 1] - x.start[rows], 0)
    start = jnp.concatenate([jnp.zeros(1, jnp.int32), jnp.cumsum(lengths, dtype=jnp.int32)])
    positions = jnp.arange(capacity)
    row = jnp.repeat(jnp.arange(len(rows)), lengths, total_repeat_length=capacity)
    valid_mask = positions < start[-1]
    sources = jnp.where(valid_mask, x.start[rows][row] + positions - start[row], 0)
    value = jnp.where(valid_mask, x.value[sources], 0)
    return x._replace(row=row, col=x.col[sources], value=value, start=start)


def _get_unique_columns(x: Sparse, width: int) -> Array:
    """Send each zero triple to its own column out of bounds, so that no position occurs twice."""
    return jnp.where(x.value != 0, x.col, width + jnp.arange(len(x.col)))


@cache
def _make_row_sum_kernel(row_count: int, value_shape: tuple[int, ...]) -> Kernel:
    def sum_in_order(values: Array, rows: Array) -> Array:
        return jax.ops.segment_sum(values, rows, row_count, indices_are_sorted=True)

    def sum_repeatably(values: Array, rows: Array) -> Array:
        if row_count * values.size > _MAX_MASKED_TERMS:
            return scatter_add(jnp.zeros((row_count, *value_shape), values.dtype), rows, values)
        row_masks = rows == jnp.arange(row_count)[:, None]
        row_masks = row_masks.reshape(row_masks.shape + (1,) * len(value_shape))
        return jnp.where(row_masks, values, 0).sum(axis=1)

    def transpose(cotangent: Array, _: None, rows: Array) -> Array:
        return gather_rows(cotangent, rows)

    return Kernel(sum_in_order, sum_repeatably, (row_count, *value_shape), transposes=(transpose,))
