"""Products of a sparse matrix and a dense one."""

from functools import cache, partial

import chex
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from tagjax.core.sharding import constrain_batch_sharded, constrain_replicated
from tagjax.data.batch import Sparse
from tagjax.ops.kernel import Kernel
from tagjax.ops.scatter import gather_rows, scatter_add
from tagjax.ops.sparse import assert_fits_width, get_valid_mask, slice_rows, to_dense

_ENTRIES_PER_PASS = 24


def matmul(x: Sparse, weights: Array, precision: str = "highest") -> Array:
    """Multiply a sparse batch by a dense matrix.

    Args:
        x: sparse [B, N].
        weights: float[N, H].
        precision: "highest" is exact to the rounding of the dtype, in time pairs · H. With a lower
            precision of `jnp.matmul`, such as "default", an accelerator uses its matrix units.

    Returns:
        float[B, H]: x @ weights.
    """
    chex.assert_rank(weights, 2)
    assert_fits_width(x, len(weights))
    kernel = _make_matmul_kernel(x.n_items, weights.shape, precision, False)
    product = kernel(weights, x.value, x.row, x.col, x.start)
    return constrain_batch_sharded(constrain_replicated(product))


def accumulate_rows(
    table: Array, source: Array, target: Array, scale: Array, size: int, power: int = 1
) -> Array:
    """Sum scaled rows of a table into the rows of a result.

    Args:
        table: float[N, H].
        source: int[P], rows of `table`.
        target: int[P], rows of the result.
        scale: float[P].
        size: the number of rows in the result.
        power: the exponent of the table's entries.

    Returns:
        float[size, H]: result[target[i]] += scale[i] · table[source[i]] ** power, for every i.
    """
    chex.assert_rank(table, 2)
    chex.assert_equal_shape([source, target, scale])
    kernel = _make_accumulate_kernel((size, table.shape[1]), power)
    return kernel(table, scale, source, target)


@cache
def _make_matmul_kernel(
    item_count: int, weight_shape: tuple[int, int], precision: str, transposed: bool
) -> Kernel:
    """Return the kernel of x @ table, or of xᵀ @ table. Each is the other's transpose."""
    column_count, width = weight_shape
    shape = weight_shape if transposed else (item_count, width)

    def get_source_and_target(row: Array, col: Array) -> tuple[Array, Array]:
        return (row, col) if transposed else (col, row)

    def multiply_on_cpu(table: Array, value: Array, row: Array, col: Array, start: Array) -> Array:
        if item_count == 1 and not transposed:
            # One item fills little of its capacity, so finding its non-zero entries does not pay.
            return sequential_vmap(partial(_add_rows, shape, 1))(table, value, col, row, start[-1])
        accumulate = _make_accumulate_kernel(shape, 1).cpu
        return accumulate(table, value, *get_source_and_target(row, col))

    def multiply_on_accelerator(table: Array, value: Array, *layout: Array) -> Array:
        row, col, start = layout
        x = Sparse(row, col, value, start)
        if precision == "highest" and not transposed:
            return _multiply_by_gathering(x, table)
        dense = to_dense(x, column_count)
        return jnp.matmul(dense.T if transposed else dense, table, precision=precision)

    def transpose_to_table(cotangent: Array, _: None, *triples: Array) -> Array:
        kernel = _make_matmul_kernel(item_count, weight_shape, precision, not transposed)
        return kernel(cotangent, *triples)

    def transpose_to_value(cotangent: Array, table: Array, _: None, *layout: Array) -> Array:
        row, col, start = layout
        source, target = get_source_and_target(row, col)
        products = gather_rows(cotangent, target) * gather_rows(table, source)
        return products.sum(axis=1) * get_valid_mask(Sparse(row, col, None, start))

    transposes = (transpose_to_table, transpose_to_value)
    return Kernel(multiply_on_cpu, multiply_on_accelerator, shape, transposes=transposes)


@cache
def _make_accumulate_kernel(shape: tuple[int, int], power: int) -> Kernel:
    def scatter(table: Array, scale: Array, source: Array, target: Array) -> Array:
        terms = gather_rows(table, source) ** power * scale[:, None]
        return scatter_add(jnp.zeros(shape, terms.dtype), target, terms)

    # Under `vmap`, a loop whose trip count is batched would copy the result in every iteration.
    loop = sequential_vmap(partial(_accumulate_in_loop, shape, power))
    return Kernel(loop, scatter, shape, reference=scatter)


def _accumulate_in_loop(
    shape: tuple[int, int], power: int, table: Array, scale: Array, source: Array, target: Array
) -> Array:
    """On CPU a scatter first writes out every gathered row, and takes nine times as long."""
    (nonzero,) = jnp.nonzero(scale, size=len(scale))  # skips padding and masked entries
    terms = scale[nonzero], source[nonzero], target[nonzero]
    return _add_rows(shape, power, table, *terms, jnp.count_nonzero(scale))


def _add_rows(
    shape: tuple[int, int],
    power: int,
    table: Array,
    scales: Array,
    sources: Array,
    targets: Array,
    count: Array,
) -> Array:
    """`accumulate_rows` of the first `count` terms, in order."""
    get_row = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)

    def add_term(index: Array, total: Array) -> Array:
        row = get_row(targets, index)
        term = get_row(table, get_row(sources, index)) ** power * get_row(scales, index)
        updated = get_row(total, row) + term
        return lax.dynamic_update_index_in_dim(total, updated, row, 0, allow_negative_indices=False)

    zeros = jnp.zeros(shape, jnp.result_type(table, scales))
    return lax.fori_loop(0, count, add_term, zeros)


def _multiply_by_gathering(x: Sparse, weights: Array) -> Array:
    """Sum each item's rows of `weights`, a fixed number of entries in each pass."""

    def add_pass(index: Array, total: Array) -> Array:
        entries = slice_rows(x, index * _ENTRIES_PER_PASS, _ENTRIES_PER_PASS)
        # Without the barrier, the index arithmetic is repeated for each column of the result.
        ids, values = lax.optimization_barrier(entries)
        return total + jnp.sum(weights.at[ids].get(mode="promise_in_bounds") * values[..., None], 1)

    pass_count = -(-x.lengths.max() // _ENTRIES_PER_PASS)
    zeros = jnp.zeros((x.n_items, weights.shape[1]), jnp.result_type(weights, x.value))
    return lax.fori_loop(0, pass_count, add_pass, zeros)
