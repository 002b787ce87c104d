"""Group membership as a list of (column, group) pairs: the copy matrix M and its transpose."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tagjax.ops.products import accumulate_rows


class Pairs(NamedTuple):
    """The non-zero entries of a membership matrix. V has one row for each pair.

    Attributes:
        column: int32[pairs], the column of W.
        group: int32[pairs], a group that contains the column.
        valid_mask: bool[pairs], false on padding; None if there is no padding.
    """

    column: Array | np.ndarray
    group: Array | np.ndarray
    valid_mask: Array | None = None

    @classmethod
    def from_groups(cls, groups: ArrayLike) -> Self:
        """List the pairs of a membership matrix.

        Args:
            groups: bool[columns, groups]. The number of true entries of a traced array is unknown,
                so it gives columns · groups pairs and a mask.

        Returns:
            The pairs, sorted by column.
        """
        if isinstance(groups, jax.core.Tracer):
            column, group = np.indices(groups.shape, np.int32).reshape(2, -1)
            return cls(column, group, groups.ravel() != 0)
        column, group = np.nonzero(np.asarray(groups))
        return cls(column.astype(np.int32), group.astype(np.int32))

    def count_groups(self, column_count: int) -> Array:
        """Return int32[column_count], the number of groups of each column: the diagonal of MMᵀ."""
        increments = 1 if self.valid_mask is None else self.valid_mask.astype(jnp.int32)
        return jnp.zeros(column_count, jnp.int32).at[self.column].add(increments)

    def build_membership(self, column_count: int, group_count: int) -> Array:
        """Return the membership matrix, bool[column_count, group_count]."""
        is_member = True if self.valid_mask is None else self.valid_mask
        membership = jnp.zeros((column_count, group_count), bool)
        return membership.at[self.column, self.group].set(is_member, unique_indices=True)

    def copy_columns(self, weights: Array) -> Array:
        """Return WM, float[pairs, features], for `weights` float[columns, features]."""
        copies = weights[self.column]
        return copies if self.valid_mask is None else copies * self.valid_mask[:, None]

    def sum_by_column(self, values: Array, column_count: int, *, per_group: bool = False) -> Array:
        """Sum over the pairs of each column.

        Args:
            values: float[pairs, features], or float[groups, features] with `per_group`.
            column_count: the number of columns of W.
            per_group: whether a pair reads the row of its group.

        Returns:
            float[column_count, features].
        """
        source = self.group if per_group else jnp.arange(len(self.group))
        return self._accumulate(values, source, self.column, column_count, power=1)

    def compute_group_norms(
        self, values: Array, group_count: int, *, per_column: bool = False
    ) -> Array:
        """Compute the Euclidean norm over the pairs of each group.

        Args:
            values: float[pairs, features], or float[columns, features] with `per_column`.
            group_count: the number of groups.
            per_column: whether a pair reads the row of its column.

        Returns:
            float[group_count, features].
        """
        source = self.column if per_column else jnp.arange(len(self.column))
        return jnp.sqrt(self._accumulate(values, source, self.group, group_count, power=2))

    def _accumulate(self, values: Array, source: Any, target: Any, size: int, power: int) -> Array:
        if not len(self.column):
            return jnp.zeros((size, values.shape[1]), values.dtype)
        mask = jnp.ones(len(self.column), bool) if self.valid_mask is None else self.valid_mask
        return accumulate_rows(values, source, target, mask.astype(values.dtype), size, power)
