"""The protocol of label distribution learners, and the operations that they share."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tagjax.core.run import Run
from tagjax.core.settings import MissingMethodError, Settings
from tagjax.core.types import Params
from tagjax.distributions.dataset import System
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.platform import jit

MIN_DEGREE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Learner(Settings):
    """A frozen dataclass of settings with `score`, and either `fit_rows` or its own `fit`.

    A learner that defines `fit_rows` is cross-validated with all folds in one `vmap`.
    """

    def fit(self, key: Array, system: System, run: Run = Run()) -> tuple[Params, dict[str, Any]]:
        """Learn from every row.

        Args:
            key: the PRNG key.
            system: the training data.
            run: the progress callback.

        Returns:
            The parameters, and a dict of diagnostics.
        """
        row_mask = np.ones(len(system), np.float32)
        return _fit_rows(self, key, system.features, system.degrees, row_mask), {}

    def fit_rows(self, key: Array, x: Array, y: Array, row_mask: Array) -> Params:
        """Learn from the selected rows only. It must be pure, because it runs under `vmap`.

        Args:
            key: the PRNG key.
            x: the features, float32[rows, features].
            y: the degrees, float32[rows, labels].
            row_mask: float32[rows], 1 for a training row and 0 for a row to ignore.

        Returns:
            The parameters, as a dict of arrays.
        """
        raise MissingMethodError(self, "fit_rows(key, x, y, row_mask)")

    def score(self, params: Params, x: Array) -> Array:
        """Predict label distributions. It must be pure, because it runs under `jit`.

        Args:
            params: the result of `fit` or `fit_rows`.
            x: the features, float32[rows, features].

        Returns:
            float32[rows, labels]. Each row sums to 1, and no degree is below about 1e-6.
        """
        raise MissingMethodError(self, "score(params, x)")


def clip_and_normalise(degrees: Array) -> Array:
    """Raise `degrees` [..., labels] to at least `MIN_DEGREE`, and rescale each row to sum to 1."""
    degrees = jnp.maximum(degrees, MIN_DEGREE)
    return degrees / degrees.sum(-1, keepdims=True)


def compute_masked_mean(values: Array, row_mask: Array) -> Array:
    """Return the mean of `values` [rows, columns] over the rows where `row_mask` [rows] is 1."""
    return jnp.sum(values * row_mask[:, None], 0) / row_mask.sum()


def fit_standardiser(x: Array, row_mask: Array) -> Params:
    """Compute the statistics that standardise the columns of `x`.

    Args:
        x: float32[rows, features].
        row_mask: float32[rows], 1 for the rows to use.

    Returns:
        "mean", and "scale", the reciprocal standard deviation, which is 0 for a constant column.
    """
    mean = compute_masked_mean(x, row_mask)
    deviation = raise_to_power(compute_masked_mean((x - mean) ** 2, row_mask), 0.5)
    varies = deviation > 1e-6 * jnp.abs(mean) + 1e-30
    return {"mean": mean, "scale": jnp.where(varies, 1 / jnp.where(varies, deviation, 1), 0)}


def standardise(params: Params, x: Array) -> Array:
    """Apply the statistics from `fit_standardiser` to `x` [rows, features]."""
    return (x - params["mean"]) * params["scale"]


def compute_squared_distances(a: Array, b: Array) -> Array:
    """Return ‖a_i − b_j‖², float32[len(a), len(b)], for two matrices of row vectors."""
    products = exact_matmul(a, b.T)
    return jnp.maximum(jnp.sum(a * a, 1)[:, None] + jnp.sum(b * b, 1) - 2 * products, 0)


def raise_to_power(base: Array, exponent: ArrayLike) -> Array:
    """Return max(base, 0) ** exponent, with derivatives of 0, not NaN, where `base` ≤ 0."""
    is_zero = base <= 0
    return jnp.where(is_zero, 0, jnp.where(is_zero, 1, base) ** exponent)


@jit
def _fit_rows(learner: Learner, key: Array, x: Array, y: Array, row_mask: Array) -> Params:
    return learner.fit_rows(key, x, y, row_mask)
