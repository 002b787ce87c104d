"""Baseline learners: the mean distribution, and the mean of the nearest rows."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.core.settings import setting
from tagjax.core.types import Params
from tagjax.distributions.learner import (
    Learner,
    clip_and_normalise,
    compute_masked_mean,
    compute_squared_distances,
    fit_standardiser,
    standardise,
)
from tagjax.distributions.measures import kl
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.ranking import top_k

_MAX_NEIGHBOURS = 200
_VALIDATION_ROW_COUNT = 500


@dataclass(frozen=True, kw_only=True)
class Mean(Learner):
    """Predicts the mean training distribution for every row."""

    def fit_rows(self, key: Array, x: Array, y: Array, row_mask: Array) -> Params:
        """Average the selected rows of `y`; see `Learner.fit_rows`."""
        return {"mean": compute_masked_mean(y, row_mask)}

    def score(self, params: Params, x: Array) -> Array:
        """Repeat the mean for each row of `x`; see `Learner.score`."""
        return jnp.tile(clip_and_normalise(params["mean"]), (len(x), 1))


@dataclass(frozen=True, kw_only=True)
class KNN(Learner):
    """Predicts the mean distribution of the k nearest training rows, in standardised features.

    Attributes:
        neighbours: k. None selects it, up to 200, by the leave-one-out KL divergence.
    """

    neighbours: int | None = setting(None, least=1)

    def fit_rows(self, key: Array, x: Array, y: Array, row_mask: Array) -> Params:
        """Store the rows and select k; see `Learner.fit_rows`."""
        x, y, row_mask = jnp.asarray(x), jnp.asarray(y), jnp.asarray(row_mask)
        params = fit_standardiser(x, row_mask) | {"x": x, "y": y, "row_mask": row_mask}
        if self.neighbours:
            return params | {"k": jnp.minimum(self.neighbours, row_mask.sum()).astype(int)}
        rows = jax.random.permutation(key, len(x))[:_VALIDATION_ROW_COUNT]
        losses = kl(y[rows, None], self._predict_for_every_k(params, x[rows], rows))
        total_losses = exact_matmul(row_mask[rows], losses)
        has_enough_rows = jnp.arange(len(total_losses)) < jnp.maximum(row_mask.sum() - 1, 1)
        return params | {"k": 1 + jnp.where(has_enough_rows, total_losses, jnp.inf).argmin()}

    def score(self, params: Params, x: Array) -> Array:
        """Average the k nearest training rows; see `Learner.score`."""
        return self._predict_for_every_k(params, x, jnp.full(len(x), -1))[:, params["k"] - 1]

    def _predict_for_every_k(self, params: Params, x: Array, excluded_rows: Array) -> Array:
        """[rows, max k, labels]. Row i of `x` never uses the training row `excluded_rows[i]`."""
        training_row_count = len(params["x"])
        max_k = min(self.neighbours or _MAX_NEIGHBOURS, training_row_count)
        distances = compute_squared_distances(
            standardise(params, x), standardise(params, params["x"])
        )
        is_excluded = jnp.arange(training_row_count) == excluded_rows[:, None]
        is_allowed = (params["row_mask"] > 0) & ~is_excluded
        _, nearest_rows = top_k(jnp.where(is_allowed, -distances, -jnp.inf), max_k)
        running_sums = jnp.asarray(params["y"])[nearest_rows].cumsum(1)
        return clip_and_normalise(running_sums / jnp.arange(1, max_k + 1)[:, None])
