"""Operations on SciPy CSR matrices and on their raw parts."""

import numpy as np
from scipy import sparse


def move_columns(matrix: sparse.csr_array, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Map each column of a matrix to a new index. Columns that get the same index are summed.

    Args:
        matrix: [rows, N].
        columns: int[N], the new index of each column, or -1 to drop it.
        width: the number of columns of the result.

    Returns:
        A new matrix [rows, width].
    """
    return build_summed_csr(matrix.data, columns[matrix.indices], matrix.indptr, width)


def resize_csr(matrix: sparse.csr_array, width: int) -> sparse.csr_array:
    """Return `matrix` cut or extended to `width` columns. The result may share its arrays."""
    if width < matrix.shape[1]:
        return matrix[:, :width]
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], width))


def pack_csr(matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    """Return the arrays from which `unpack_csr` rebuilds `matrix`."""
    shape = np.array(matrix.shape, np.int64)
    return {
        "values": matrix.data,
        "columns": matrix.indices,
        "offsets": matrix.indptr,
        "shape": shape,
    }


def unpack_csr(arrays: dict[str, np.ndarray]) -> sparse.csr_array:
    """Rebuild a matrix from the result of `pack_csr`.

    Raises:
        ValueError: an index is out of range. SciPy's kernels would not notice that.
    """
    parts = (arrays["values"], arrays["columns"], arrays["offsets"])
    matrix = sparse.csr_array(parts, tuple(arrays["shape"].tolist()), copy=True)
    matrix.check_format()
    return matrix


def build_summed_csr(
    values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int
) -> sparse.csr_array:
    """Build a matrix from CSR parts in which a row may repeat a column.

    Args:
        values: [entries].
        columns: int[entries]; an entry whose column is -1 is dropped.
        offsets: int[rows + 1], the first entry of each row.
        width: the number of columns.

    Returns:
        A matrix [rows, width] with sorted indices, in which repeated entries are summed.
    """
    keep_mask = columns >= 0
    kept_offsets = compute_offsets(keep_mask)[offsets]
    parts = (values[keep_mask], columns[keep_mask], kept_offsets)
    matrix = sparse.csr_array(parts, (len(offsets) - 1, width))
    matrix.sum_duplicates()
    return matrix


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row of `matrix` to unit Euclidean length, in place, and return `matrix`."""
    norms = np.repeat(np.sqrt(compute_squared_norms(matrix)), np.diff(matrix.indptr))
    matrix.data = (matrix.data / norms).astype(np.float32)
    return matrix


def compute_squared_norms(matrix: sparse.csr_array) -> np.ndarray:
    """Return float64[rows], the sum of the squared entries of each row."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return np.bincount(rows, matrix.data**2, matrix.shape[0])


def expand_rows(
    entries: np.ndarray, offsets: np.ndarray, values: np.ndarray, value_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each entry of a ragged array by the row of another ragged array that it indexes.

    Args:
        entries: int[E], row indices into the second array.
        offsets: int[rows + 1], the first entry of each row.
        values: the flat values of the second array.
        value_offsets: the first value of each of its rows, and the total.

    Returns:
        The flat values and the offsets int[rows + 1] of the expanded array.
    """
    lengths = np.diff(value_offsets)[entries]
    entry_offsets = compute_offsets(lengths)
    shifts = np.repeat(value_offsets[entries] - entry_offsets[:-1], lengths)
    return values[shifts + np.arange(entry_offsets[-1])], entry_offsets[offsets]


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return int64[n + 1], zero followed by the cumulative sums of the n `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])  # faster than `cumulative_sum`
    return offsets
