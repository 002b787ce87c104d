"""The protocol of a scorer, and helpers that several scorers use."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Sparse
from tagjax.models.blend.query import (
    CandidateSet,
    ItemChanges,
    Proposal,
    Query,
    QueryBatch,
    TrainingSet,
)

Signals = dict[str, Array]


@dataclass(frozen=True)
class Scorer:
    """One source of evidence about an item's tags.

    The fields of a scorer are its constants. A model file stores them, so changing a default does
    not change the answers of a stored model. All methods but `fit` and `update` run under `jit`,
    and must exclude the training item `query.left_out`.

    Attributes:
        name: the key of its parameters and constants in a model file.
        evidence_signals: the signals of which a positive value shows that the query has something
            in common with another item or with a tag's name.
    """

    name: ClassVar[str]
    evidence_signals: ClassVar[tuple[str, ...]] = ()

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the parameters, or None if `data` lacks the scorer's input."""
        raise NotImplementedError

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params | None:
        """Return the parameters after a small change to the training items, for `tagjax.learn`.

        The default fits again. A scorer whose `fit` compiles a program, or takes more than about
        0.1 s for 40,000 items, overrides it with NumPy code that may approximate that result.

        Args:
            params: the previous parameters, as read-only NumPy arrays.
            data: all items after the change.
            changes: the items that were added and removed.
        """
        return self.fit(data)

    def prepare_batch(self, params: Params, queries: QueryBatch) -> Any:
        """Return arrays [B, ...] that are faster to compute for a batch than for each query."""
        return None

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Return the scorer's terms of one query's retrieval score."""
        return Proposal()

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return ranker inputs by name. Each has shape [C], or is a scalar for all candidates."""
        raise NotImplementedError


def select_top_entries(matrix: sparse.csr_array, width: int) -> Params:
    """Select the largest entries of each row.

    Args:
        matrix: [rows, columns].
        width: the number of entries per row. Shorter rows are padded with weight 0.

    Returns:
        The columns as "ids" and the values as "weights", each [rows, width], largest first.
    """
    rows = Sparse.from_csr(matrix, capacity=matrix.nnz + 1)
    indices = rows.start[:-1, None] + np.arange(width, dtype=np.int32)
    indices = np.where(indices < rows.start[1:, None], indices, -1)
    return {"ids": rows.col[indices], "weights": rows.value[indices]}


def gather_entries(table: Params, rows: Array) -> PaddedSparseRows:
    """Return the given rows of a table from `select_top_entries`."""
    return PaddedSparseRows(table["ids"][rows], table["weights"][rows])


def match_weights(entries: PaddedSparseRows, ids: Array) -> Array:
    """Return float32[*ids.shape, entries]: an entry's weight where it has the id, else 0."""
    return (ids[..., None] == entries.ids) * entries.weights


def scatter_columns(columns: Array, values: Array, width: int) -> Array:
    """Convert padded sparse rows to a dense matrix.

    Args:
        columns: int[R, E], from 0 to `width`. An entry with the column `width` is dropped.
        values: float32[R, E], not negative. Of two entries in one position, the larger is kept.
        width: the number of columns.

    Returns:
        float32[R, width].
    """
    row_count = len(columns)
    indices = columns + (width + 1) * jnp.arange(row_count)[:, None]
    entries = jnp.zeros(row_count * (width + 1)).at[indices]
    dense = entries.max(values, mode="promise_in_bounds", wrap_negative_indices=False)
    return dense.reshape(row_count, width + 1)[:, :-1]
