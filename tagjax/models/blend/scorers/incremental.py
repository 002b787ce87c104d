"""NumPy code with which the scorers follow a small change to the items, without compiling.

Results are padded to capacities that grow in steps, so that most updates change no array shape,
and the compiled scoring programs remain valid.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import round_up_to_capacity
from tagjax.models.blend.query import ItemChanges, TrainingSet
from tagjax.models.blend.scorers.regression import get_targets
from tagjax.ops.inverted_index import POSTING_BLOCK_SIZE

_MIN_POSTING_STEP = 4_096
_ITEMS_PER_SOLVE = 512
_MAX_GRAM_SAMPLE = 6_000
_FLOAT16_SPACING = 2.0**-24

type Matrix = np.ndarray | sparse.csr_array


def pad_to_shape(array: np.ndarray, shape: tuple[int, ...], value: float = 0) -> np.ndarray:
    """Return a copy of `array` in which the end of each axis is filled with `value`."""
    padding = [(0, size - length) for size, length in zip(shape, array.shape, strict=True)]
    return np.pad(array, padding, constant_values=value)


def pad_items(array: np.ndarray, value: float = 0) -> np.ndarray:
    """Fill `array`, which has one row for each item, up to the capacity for that many items."""
    return pad_to_shape(array, (round_up_to_capacity(len(array)), *array.shape[1:]), value)


def pad_postings(index: Params, list_count: int | None = None) -> Params:
    """Return an inverted index with spare postings, and with empty lists up to `list_count`."""
    start = index["start"]
    length = start[-1]
    shape = (round_up_to_capacity(length, _MIN_POSTING_STEP) + POSTING_BLOCK_SIZE,)
    return {
        "ids": pad_to_shape(index["ids"][:length], shape),
        "weights": pad_to_shape(index["weights"][:length], shape),
        "start": start if list_count is None else pad_to_shape(start, (list_count + 1,), length),
    }


def update_postings(index: Params, added: sparse.csr_array, changes: ItemChanges) -> Params:
    """Update an index of items without sorting all postings again.

    Args:
        index: the result of `build_inverted_index` for the previous items.
        added: [added items, terms], with weights from 0 to 1.
        changes: which items were kept.

    Returns:
        The same as `build_inverted_index` for the new items, without its padding.
    """
    start, kept_count = index["start"], len(changes.kept_rows)
    terms = np.repeat(np.arange(len(start) - 1, dtype=np.int32), np.diff(start))
    ids, weights = index["ids"][: len(terms)], index["weights"][: len(terms)]
    if len(changes.removed.items):
        new_rows = np.full(kept_count + len(changes.removed.items), -1, np.int32)
        new_rows[changes.kept_rows] = np.arange(kept_count)
        is_kept = new_rows[ids] >= 0
        terms, ids, weights = terms[is_kept], new_rows[ids[is_kept]], weights[is_kept]
    entries = added.tocoo()
    keys = entries.col - entries.data / np.float64(2)
    order = np.argsort(keys, kind="stable")
    positions = np.searchsorted(terms - weights / np.float64(2), keys[order], "right")
    terms = np.insert(terms, positions, entries.col[order])
    return {
        "ids": np.insert(ids, positions, kept_count + entries.row[order]),
        "weights": np.insert(weights, positions, entries.data[order]),
        "start": np.searchsorted(terms, np.arange(added.shape[1] + 1, dtype=np.int32)).astype(
            np.int32
        ),
    }


def extend_dense_columns(columns: np.ndarray, counts: np.ndarray, max_columns: int) -> np.ndarray:
    """Give the next dense columns to the most frequent tags or words that lack one.

    Args:
        columns: int32[previous ids], the result of `assign_dense_columns` or of this function.
        counts: int[ids], the number of items that have each id now.
        max_columns: the maximum number of dense columns.

    Returns:
        int32[ids], each id's dense column, or -1.
    """
    columns = pad_to_shape(columns, counts.shape, -1)
    first_column = int(columns.max(initial=-1)) + 1
    ids = np.flatnonzero((columns < 0) & (counts > 0))
    ids = ids[np.argsort(-counts[ids], kind="stable")][: max(max_columns - first_column, 0)]
    columns[np.sort(ids)] = np.arange(first_column, first_column + len(ids))
    return columns


def select_dense_columns(
    matrix: sparse.csr_array, columns: np.ndarray, max_columns: int
) -> sparse.csr_array:
    """Return the columns of `matrix` in the order that `columns` assigns, and some empty ones."""
    ids = np.flatnonzero(columns >= 0)
    selected = matrix[:, ids[np.argsort(columns[ids])]]
    selected.resize(
        matrix.shape[0], max(min(round_up_to_capacity(len(ids)), max_columns), len(ids))
    )
    return selected


def estimate_gram_matrix(x: sparse.csr_array, kept_count: int) -> np.ndarray:
    """Compute XᵀX, or with many items estimate it in bounded time.

    The correlations of the kept items' columns come from a sample of them. The diagonal and the
    added items' terms are exact, so the result is positive semidefinite and no leverage exceeds 1.

    Args:
        x: X, [items, n].
        kept_count: the number of leading rows that are not added items.

    Returns:
        float32[n, n].
    """
    if kept_count > _MAX_GRAM_SAMPLE:
        sample = x[np.linspace(0, kept_count - 1, _MAX_GRAM_SAMPLE).astype(int)]
        squares, sample_squares = _sum_column_squares(x[:kept_count]), _sum_column_squares(sample)
        sample.data *= np.sqrt(squares[sample.indices] / sample_squares[sample.indices])
        unsampled = sparse.diags_array(np.sqrt(squares * (sample_squares == 0)))
        x = sparse.vstack([sample, unsampled, x[kept_count:]], "csr", np.float32)
    return (x.T.tocsr() @ x).toarray()


def update_ridge(
    params: Params,
    gram: np.ndarray,
    penalty: float,
    get_inputs: Callable[[TrainingSet], Matrix],
    changes: ItemChanges,
) -> Params:
    """Update a ridge regression: W′ = W + (G′ + λI)⁻¹ Σ ±x(y − Wᵀx)ᵀ, over the changed items.

    Args:
        params: the previous "weights" by target, and "leverages".
        gram: G′ = XᵀX of the new items, float32[n, n]. It is overwritten.
        penalty: λ.
        get_inputs: returns the rows of X of some items.
        changes: the changed items. The others keep their leverages.

    Returns:
        The new "weights" and "leverages".
    """
    kept_rows, added, removed = changes
    x = np.vstack([_to_dense(get_inputs(added)), _to_dense(get_inputs(removed))])
    added_count, removed_targets = len(added.items), get_targets(removed)
    signs = np.where(np.arange(len(x)) < added_count, np.float32(1), np.float32(-1))
    gains = _prepare_solver(gram, penalty)(x.T)
    weights = {}
    for target, y in get_targets(added).items():
        previous = pad_to_shape(np.float32(params["weights"][target]), (len(gram), y.shape[1]))
        residuals = sparse.vstack([y, removed_targets[target]]).toarray() - x @ previous
        previous += (gains * signs) @ residuals
        weights[target] = _to_float16(previous)
    leverages = [params["leverages"][kept_rows], np.sum(x * gains.T, axis=1)[:added_count]]
    return {"weights": weights, "leverages": pad_items(np.concatenate(leverages))}


def solve_kernel_ridge(
    kernel: np.ndarray, penalty: float, targets: Params, first_added: int
) -> tuple[Params, np.ndarray]:
    """Solve (K + λI) W = Y.

    Args:
        kernel: K, float32[n, n]. It is overwritten.
        penalty: λ.
        targets: Y by target name, sparse [n, columns].
        first_added: the first row whose leverage is needed.

    Returns:
        W by target name, float16 with spare rows, and the leverages from `first_added` on.
    """
    solve = _prepare_solver(kernel, penalty)
    weights = {
        name: pad_items(solve(y.toarray()).astype(np.float16)) for name, y in targets.items()
    }
    unit_vectors = np.eye(len(kernel), len(kernel) - first_added, -first_added, np.float32)
    return weights, 1 - penalty * np.diagonal(solve(unit_vectors)[first_added:])


def update_ease(
    params: Params, tags: sparse.csr_array, item_weights: np.ndarray, new_penalties: np.ndarray
) -> Params:
    """Update EASE's P = (XᵀWX + Λ)⁻¹ by the Woodbury identity, with Λ unchanged.

    Args:
        params: the previous "weights" B, and the "diagonal" of P, so that P_ij = −B_ij·P_jj.
        tags: binary [changed items, D].
        item_weights: float32[changed items], which are negative for the removed ones.
        new_penalties: float32[D], Λ for the columns that `params` lacks.

    Returns:
        The new "weights" and "diagonal".
    """
    previous_diagonal = params["diagonal"]
    inverse = pad_to_shape(params["weights"] * -previous_diagonal, (tags.shape[1],) * 2)
    new_diagonal = 1 / new_penalties[len(previous_diagonal) :]
    np.fill_diagonal(inverse, np.concatenate([previous_diagonal, new_diagonal]))
    for start in range(0, len(item_weights), _ITEMS_PER_SOLVE):
        rows = slice(start, start + _ITEMS_PER_SOLVE)
        products = tags[rows] @ inverse
        capacitance = np.diag(1 / item_weights[rows]) + tags[rows] @ products.T
        inverse -= products.T @ np.linalg.solve(capacitance, products)
    diagonal = np.diagonal(inverse).copy()
    inverse /= -diagonal
    np.fill_diagonal(inverse, 0)
    return {"weights": _to_float16(inverse), "diagonal": diagonal}


def _prepare_solver(gram: np.ndarray, penalty: float) -> Callable[[np.ndarray], np.ndarray]:
    """A function from R to (G + λI)⁻¹R. G is overwritten."""
    from scipy import linalg  # only learning needs it, and it is slow to import

    gram[np.diag_indices(len(gram))] += penalty
    # The transpose of a symmetric matrix is the same matrix in LAPACK's order.
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return partial(linalg.cho_solve, factor, check_finite=False)


def _to_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _sum_column_squares(matrix: sparse.csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, matrix.data**2, matrix.shape[1])


def _to_float16(array: np.ndarray) -> np.ndarray:
    """NumPy converts a value slowly if it underflows, which one on float16's grid does not."""
    return (np.rint(array / _FLOAT16_SPACING) * _FLOAT16_SPACING).astype(np.float16)
