"""A ridge regression from the numeric features."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.types import Params
from tagjax.models.blend.query import ItemChanges, QueryBatch, TrainingSet
from tagjax.models.blend.scorers import incremental, regression
from tagjax.ops.linalg import compute_gram_matrix, exact_matmul
from tagjax.ops.platform import jit


@dataclass(frozen=True)
class FeatureRegression(regression.Regression):
    """Ridge regression from the centered, unit-length features to tags and labels.

    Attributes:
        max_kernel_items: up to this many items with features, the regression uses a kernel.
        kernel_penalty: the ridge penalty with the kernel.
        linear_penalty: the ridge penalty without it.
    """

    max_kernel_items: int = 6_144
    kernel_penalty: float = 0.5
    linear_penalty: float = 1.0

    name: ClassVar[str] = "feature_regression"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the weights by target, the leverages and, with a kernel, its items' rows."""
        x = data.search_space.get("unit_features")
        if x is None or not x.any():  # constant features are 0 after centering
            return None
        targets = regression.get_targets(data)
        rows = np.flatnonzero(x.any(axis=1)).astype(np.int32)
        if len(rows) > self.max_kernel_items:
            right_sides = {name: (y.T @ x).T for name, y in targets.items()}
            weights, leverages = _solve_linear_ridge(x, self.linear_penalty, right_sides)
            return {"weights": weights, "leverages": leverages}
        right_sides = {name: y[rows].toarray() for name, y in targets.items()}
        weights, row_leverages = _solve_kernel_ridge(x[rows], self.kernel_penalty, right_sides)
        leverages = np.zeros(len(x), np.float32)
        leverages[rows] = row_leverages
        return {"weights": weights, "leverages": leverages, "kernel_rows": rows}

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Solve in NumPy, with a kernel if `fit` used one. The kept items keep their leverages."""
        x = _get_features(data)
        if "kernel_rows" not in params:
            gram = x.T @ x
            return incremental.update_ridge(
                params, gram, self.linear_penalty, _get_features, changes
            )
        rows = np.flatnonzero(x.any(axis=1)).astype(np.int32)
        first_added = int(np.searchsorted(rows, len(changes.kept_rows)))
        targets = {name: y[rows] for name, y in regression.get_targets(data).items()}
        kernel = np.asarray(_apply_kernel(x[rows] @ x[rows].T, np))
        weights, added_leverages = incremental.solve_kernel_ridge(
            kernel, self.kernel_penalty, targets, first_added
        )
        leverages = incremental.pad_to_shape(params["leverages"][changes.kept_rows], (len(x),))
        leverages[rows[first_added:]] = added_leverages
        leverages, rows = incremental.pad_items(leverages), incremental.pad_items(rows)
        return {"weights": weights, "leverages": leverages, "kernel_rows": rows}

    def prepare_batch(self, params: Params, queries: QueryBatch) -> regression.Predictions:
        """Return the predictions without each query's training item."""
        x, cosines = queries.search.unit_features, queries.search.feature_cosines
        assert x is not None and cosines is not None
        basis = _apply_kernel(cosines[:, params["kernel_rows"]]) if "kernel_rows" in params else x
        fitted = {
            target: exact_matmul(basis, weights.astype(jnp.float32))
            for target, weights in params["weights"].items()
        }
        return regression.remove_item_influence(fitted, params["leverages"], queries, x.any(axis=1))


def _get_features(data: TrainingSet) -> np.ndarray:
    return data.search_space["unit_features"]


def _apply_kernel(cosines: Array, xp: ModuleType = jnp) -> Array:
    """A Gaussian kernel on the sphere, shifted to 0 at a right angle and for missing features."""
    return xp.expm1(cosines) / math.expm1(1)


@jit
def _solve_linear_ridge(x: Array, penalty: float, right_sides: Params) -> tuple[Params, Array]:
    inverse, weights = regression.solve_ridge(compute_gram_matrix(x), penalty, right_sides)
    return weights, jnp.sum(exact_matmul(x, inverse) * x, axis=1)


@jit
def _solve_kernel_ridge(x: Array, penalty: float, right_sides: Params) -> tuple[Params, Array]:
    kernel = _apply_kernel(compute_gram_matrix(x.T))
    inverse, weights = regression.solve_ridge(kernel, penalty, right_sides)
    return weights, 1 - penalty * jnp.diagonal(inverse)
