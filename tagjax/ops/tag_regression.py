"""Ridge regression of each column of a binary matrix on all the others: the core of EASE.

With item weights W and penalties Λ: P = (XᵀWX + Λ)⁻¹ and B = I − P·diag(1/P_jj).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from scipy import sparse

from tagjax.data.batch import Sparse, round_up_to_power_of_two
from tagjax.ops.linalg import invert_spd, round_up_to_tiles
from tagjax.ops.platform import jit, uses_cpu_kernels
from tagjax.ops.products import matmul
from tagjax.ops.scatter import compute_fixed_point_scale
from tagjax.ops.sparse import gather_entries, sum_rows

_OFFSETS_PER_PASS = 32


class TagRegression(NamedTuple):
    """`weights` is B, float[N, N] with a zero diagonal. `diagonal` is that of P, float32[N].

    If the penalized Gram matrix is not positive definite in float32, `diagonal` is not positive.
    """

    weights: Array
    diagonal: Array


class _Pairs(NamedTuple):
    """The (item, tag) pairs in item order, with their items' ends and weights: [pairs] each."""

    tag: Array
    item_end: Array
    weight: Array


def prepare_tag_regression(
    tags: sparse.csr_array, item_weights: np.ndarray, dtype: DTypeLike = jnp.float32
) -> Callable[[np.ndarray], TagRegression]:
    """Do the work that the regressions for all penalties share.

    Args:
        tags: binary [M, N], the matrix X.
        item_weights: float32[M], positive.
        dtype: the dtype of the regression weights.

    Returns:
        A function from the penalties, float[N], to the regression.
    """
    if uses_cpu_kernels():
        gram = tags.T.tocsr() @ (sparse.diags_array(item_weights) @ tags)
        return partial(_solve_with_sparse_elimination, gram, dtype=dtype)
    lengths = np.diff(tags.indptr)
    pair_weights = np.repeat(item_weights, lengths)
    pairs = _Pairs(tags.indices, np.repeat(tags.indptr[1:], lengths), pair_weights)
    padding = (0, round_up_to_power_of_two(tags.nnz) - tags.nnz)  # item_end 0 pairs with nothing
    pairs = jax.device_put(jax.tree.map(lambda array: np.pad(array, padding), pairs))
    gram_diagonal = np.bincount(tags.indices, pair_weights, tags.shape[1]).astype(np.float32)
    return partial(_solve_densely, pairs, gram_diagonal, dtype=dtype)


@partial(jit, static_argnames="dtype")
def _solve_densely(
    pairs: _Pairs, gram_diagonal: Array, penalties: Array, dtype: DTypeLike
) -> TagRegression:
    tag_count = len(gram_diagonal)
    padding = (0, round_up_to_tiles(tag_count) - tag_count)
    off_diagonal = _count_cooccurrences(pairs, jnp.pad(gram_diagonal, padding))
    penalized_diagonal = jnp.pad(gram_diagonal + penalties, padding, constant_values=1)
    gram = jnp.where(jnp.eye(len(off_diagonal), dtype=bool), penalized_diagonal, off_diagonal)
    inverse = invert_spd(gram)[:tag_count, :tag_count]
    diagonal = jnp.diagonal(inverse)
    weights = jnp.where(jnp.eye(tag_count, dtype=bool), 0, -inverse / diagonal)
    return TagRegression(weights.astype(dtype), diagonal)


def _count_cooccurrences(pairs: _Pairs, gram_diagonal: Array) -> Array:
    """Compute XᵀWX off its diagonal, by pairing each entry with the later ones of its item.

    The sums are in fixed point, so their order does not matter. An entry is at most the smaller of
    its two diagonal entries, which therefore sets its scale.
    """
    tag_count, positions = len(gram_diagonal), jnp.arange(len(pairs.tag))
    scales = compute_fixed_point_scale(gram_diagonal)

    def add_pass(index: Array, counts: Array) -> Array:
        offsets = 1 + index * _OFFSETS_PER_PASS + jnp.arange(_OFFSETS_PER_PASS)
        partners = positions[:, None] + offsets
        first, second = pairs.tag[:, None], pairs.tag[partners]
        terms = jnp.round(pairs.weight[:, None] * jnp.maximum(scales[first], scales[second]))
        second = jnp.where(partners < pairs.item_end[:, None], second, tag_count)
        return counts.at[first, second].add(terms.astype(jnp.int32), mode="drop")

    pass_count = -(-jnp.max(pairs.item_end - positions - 1, initial=0) // _OFFSETS_PER_PASS)
    counts = lax.fori_loop(0, pass_count, add_pass, jnp.zeros((tag_count, tag_count), jnp.int32))
    return (counts + counts.T) / jnp.maximum(scales[:, None], scales)


def _solve_with_sparse_elimination(
    gram: sparse.csr_array, penalties: np.ndarray, dtype: DTypeLike
) -> TagRegression:
    """Tags that never co-occur form a diagonal block D, which is eliminated in sparse arithmetic.

    Then P = D⁻¹ + E S⁻¹ Eᵀ, where E eliminates the block and S = Eᵀ G E is its Schur complement.
    With long-tailed tags, S is much smaller than G.
    """
    gram = sparse.csr_array(gram + sparse.diags_array(penalties), dtype=np.float32)
    independent_mask = _find_independent_set(gram)
    block_inverse, remaining = independent_mask / gram.diagonal(), np.flatnonzero(~independent_mask)
    identity = sparse.eye_array(gram.shape[0], dtype=np.float32, format="csr")
    elimination = identity[:, remaining] - sparse.diags_array(block_inverse) @ gram[:, remaining]
    elimination.eliminate_zeros()

    size = round_up_to_tiles(max(len(remaining), 1))
    schur_complement = gram[remaining] @ elimination
    schur_complement.resize(size, size)
    dense, padding = schur_complement.toarray(), np.arange(len(remaining), size)
    dense[padding, padding] = 1
    inverse = invert_spd(jax.device_put(dense))
    triples = Sparse.from_csr(elimination, capacity=round_up_to_power_of_two(elimination.nnz))
    return _expand_inverse(inverse, triples, block_inverse, dtype)


def _find_independent_set(gram: sparse.csr_array) -> np.ndarray:
    """Return bool[N]: a large set of tags of which no two co-occur, selected greedily."""
    selected, blocked = np.zeros((2, gram.shape[0]), bool)
    for tag in np.argsort(np.diff(gram.indptr), kind="stable"):
        if not blocked[tag]:
            selected[tag] = True
            blocked[gram.indices[gram.indptr[tag] : gram.indptr[tag + 1]]] = True
    return selected


@partial(jit, static_argnames="dtype")
def _expand_inverse(
    schur_inverse: Array, elimination: Sparse, block_inverse: Array, dtype: DTypeLike
) -> TagRegression:
    half_product, tags = matmul(elimination, schur_inverse), jnp.arange(len(block_inverse))
    diagonal_terms = gather_entries(half_product, elimination) * elimination.value
    diagonal = block_inverse + sum_rows(elimination, diagonal_terms)
    weights = matmul(elimination, -half_product.T / diagonal).at[tags, tags].set(0)
    return TagRegression(weights.astype(dtype), diagonal)
