"""Dense linear algebra for the solvers, at full float32 precision on every platform."""

from functools import partial

import chex
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from tagjax.ops.platform import call_by_platform, jit

_MAX_TILE_SIZE = 512
# Matrices of nearly equal size then share a program, and their rows are aligned in memory.
_TILE_ALIGNMENT = 8


def exact_matmul(a: Array, b: Array) -> Array:
    """Return `a @ b` at the precision of the dtype, where the default may be TF32 or bfloat16."""
    return jnp.matmul(a, b, precision="highest")


def compute_gram_matrix(x: Array) -> Array:
    """Compute xᵀx, evaluating only one of each pair of symmetric off-diagonal blocks.

    Args:
        x: float[M, N].

    Returns:
        float[N, N].
    """
    chex.assert_rank(x, 2)
    return call_by_platform(
        x, cpu=_compute_gram_by_blocks, accelerator=lambda x: exact_matmul(x.T, x)
    )


def round_up_to_tiles(size: int) -> int:
    """Return the smallest matrix size, from `size` up, that `invert_spd` accepts."""
    tile_count = _count_tiles(size)
    return tile_count * _TILE_ALIGNMENT * -(-size // (tile_count * _TILE_ALIGNMENT))


@partial(jit, donate_argnums=0)
def invert_spd(matrix: Array) -> Array:
    """Invert a symmetric positive definite matrix by block Gauss-Jordan elimination.

    Nearly all the operations are in matrix products: n³ on CPU, which updates only the lower
    triangle, and 2n³ on accelerators, which update the whole matrix in one product per sweep.

    Args:
        matrix: float[n, n], where n = `round_up_to_tiles(n)`. Its buffer is donated.

    Returns:
        float[n, n], which contains NaN if the matrix is not positive definite.
    """
    size = len(matrix)
    chex.assert_shape(matrix, (round_up_to_tiles(size), round_up_to_tiles(size)))
    return call_by_platform(matrix, cpu=_invert_lower_triangle, accelerator=_invert_whole_matrix)


def _count_tiles(size: int) -> int:
    return -(-size // _MAX_TILE_SIZE)


def _compute_gram_by_blocks(x: Array) -> Array:
    if x.shape[1] <= _MAX_TILE_SIZE:
        return exact_matmul(x.T, x)
    left, right = jnp.split(x, [x.shape[1] // 2], axis=1)
    corner = exact_matmul(left.T, right)
    return jnp.block(
        [[_compute_gram_by_blocks(left), corner], [corner.T, _compute_gram_by_blocks(right)]]
    )


def _eliminate_panel(panel: Array, first_row: Array) -> tuple[Array, Array]:
    """Factorize the pivot tile of a panel [n, tile] as LLᵀ.

    Returns:
        F = panel · L⁻ᵀ, whose outer product is the sweep's update, and the swept panel.
    """
    tile_size = panel.shape[1]
    pivot = lax.dynamic_slice_in_dim(panel, first_row, tile_size)
    root = lax.linalg.cholesky(pivot, symmetrize_input=False)
    inverse_root = solve_triangular(root, jnp.eye(tile_size, dtype=panel.dtype), lower=True)
    factor = exact_matmul(panel, inverse_root.T)
    with_pivot = lax.dynamic_update_slice_in_dim(factor, -inverse_root.T, first_row, 0)
    return factor, exact_matmul(with_pivot, inverse_root)


def _write_panel(matrix: Array, panel: Array, first_index: Array) -> Array:
    matrix = lax.dynamic_update_slice_in_dim(matrix, panel.T, first_index, 0)
    return lax.dynamic_update_slice_in_dim(matrix, panel, first_index, 1)


def _invert_whole_matrix(matrix: Array) -> Array:
    tile_count = _count_tiles(len(matrix))
    tile_size = len(matrix) // tile_count

    def sweep(pivot_index: Array, matrix: Array) -> Array:
        first_index = pivot_index * tile_size
        panel = lax.dynamic_slice_in_dim(matrix, first_index, tile_size, 1)
        factor, swept_panel = _eliminate_panel(panel, first_index)
        return _write_panel(matrix - exact_matmul(factor, factor.T), swept_panel, first_index)

    return -lax.fori_loop(0, tile_count, sweep, matrix)


def _invert_lower_triangle(matrix: Array) -> Array:
    size = len(matrix)
    tile_count = _count_tiles(size)
    tile_size = size // tile_count
    lower_rows, lower_columns = jnp.tril_indices(tile_count)

    def read_panel(matrix: Array, first_index: Array) -> Array:
        """Read a column of tiles from the lower triangle alone."""
        below = lax.dynamic_slice_in_dim(matrix, first_index, tile_size, 1)
        beside = lax.dynamic_slice_in_dim(matrix, first_index, tile_size, 0)
        return jnp.where((jnp.arange(size) >= first_index)[:, None], below, beside.T)

    def sweep(pivot_index: Array, matrix: Array) -> Array:
        first_index = pivot_index * tile_size
        factor, swept_panel = _eliminate_panel(read_panel(matrix, first_index), first_index)

        def update_tile(step: Array, matrix: Array) -> Array:
            # The pivot's row and column are already written, so the loop skips them.
            row, column = lower_rows[step], lower_columns[step]
            corner = [(index + (index >= pivot_index)) * tile_size for index in (row, column)]
            left, right = (lax.dynamic_slice_in_dim(factor, first, tile_size) for first in corner)
            tile = lax.dynamic_slice(matrix, corner, (tile_size, tile_size))
            return lax.dynamic_update_slice(matrix, tile - exact_matmul(left, right.T), corner)

        matrix = _write_panel(matrix, swept_panel, first_index)
        return lax.fori_loop(0, tile_count * (tile_count - 1) // 2, update_tile, matrix)

    def mirror_panel(index: Array, matrix: Array) -> Array:
        rows = lax.optimization_barrier(read_panel(matrix, index * tile_size).T)
        return lax.dynamic_update_slice_in_dim(matrix, rows, index * tile_size, 0)

    swept = lax.fori_loop(0, tile_count, sweep, matrix)
    return -lax.fori_loop(0, tile_count, mirror_panel, swept)
