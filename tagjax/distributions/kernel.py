"""Kernel ridge regression in a learned metric.

The metric follows Radhakrishnan et al.'s recursive feature machines: fit, rescale the features
along the directions in which the fitted function changes most, and fit again.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from jax.typing import ArrayLike

from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.distributions.dataset import System
from tagjax.distributions.learner import (
    Learner,
    clip_and_normalise,
    compute_squared_distances,
    fit_standardiser,
    raise_to_power,
    standardise,
)
from tagjax.distributions.measures import kl
from tagjax.errors import logger
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.platform import jit

_KERNEL_SCALE = 1.5
_DISTANCE_EXPONENT = 1.3
_MAX_STANDARD_SCORE = 9.0
_MAX_ROWS = 10_000

_PENALTIES = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
_ROOTS = (1, 2)
_MAX_METRIC_ROUNDS = 3
_MIN_RELATIVE_IMPROVEMENT = 0.01
_MIN_SEARCH_ROWS, _MAX_SEARCH_ROWS = 10, 2_500
_FOLD_COUNT = 5
# The search uses as many folds as it takes to have this many validation rows.
_MIN_VALIDATION_ROWS = 200

_METRIC_PENALTY = 0.1
_MAX_TARGET_COMPONENTS = 8


class _Hyperparameters(NamedTuple):
    rounds: int
    penalty: float
    root: int


@dataclass(frozen=True, kw_only=True)
class Kernel(Learner):
    """Kernel ridge regression with the kernel exp(−1.5 · distance^1.3), in a learned metric.

    Inner cross-validation selects the ridge penalty, the number of rounds of metric learning, and
    whether the regression targets are the degrees or their square roots.
    """

    def fit(self, key: Array, system: System, run: Run = Run()) -> tuple[Params, dict[str, Any]]:
        """Select the hyperparameters, and fit on at most 10,000 random rows.

        Args:
            key: the PRNG key that orders the rows.
            system: the training data.
            run: unused.

        Returns:
            The parameters, and under "chosen" the selected "rounds", "penalty" and "root".
        """
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        rows = rng.permutation(len(system))[:_MAX_ROWS]
        if len(rows) < len(system):
            logger.warning(f"kernel learns from {_MAX_ROWS:,} random rows; maxent would use all.")
        x, y = system.features[rows], system.degrees[rows]
        selected = _search_hyperparameters(x[:_MAX_SEARCH_ROWS], y[:_MAX_SEARCH_ROWS])
        params = _fit_embedding(x)
        for _ in range(selected.rounds):
            params = _update_metric(params, y)
        params = _fit_regression(params, y, selected.penalty, selected.root)
        return params, {"chosen": selected._asdict()}

    def score(self, params: Params, x: Array) -> Array:
        """Evaluate the kernel regression; see `Learner.score`."""
        similarities = _compute_kernel_matrix(_embed(params, x), params["points"])
        outputs = params["intercept"] + exact_matmul(similarities, params["weights"])
        return _convert_to_degrees(outputs, params["root"])


def _search_hyperparameters(x: np.ndarray, y: np.ndarray) -> _Hyperparameters:
    """Add rounds of metric learning for as long as the validation KL divergence falls."""
    if len(x) < _MIN_SEARCH_ROWS:
        return _Hyperparameters(rounds=0, penalty=1.0, root=1)
    fold_size = len(x) // _FOLD_COUNT
    fold_count = min(math.ceil(_MIN_VALIDATION_ROWS / fold_size), _FOLD_COUNT)
    fold_ids = np.arange(len(x)) // fold_size
    fold_losses = [_iterate_round_losses(x, y, fold_ids == fold) for fold in range(fold_count)]
    best_loss, best = np.inf, _Hyperparameters(0, _PENALTIES[0], _ROOTS[0])
    for rounds in range(_MAX_METRIC_ROUNDS + 1):
        losses = np.mean([next(iterator) for iterator in fold_losses], axis=0)
        losses = np.nan_to_num(losses, nan=np.inf)
        if not losses.min() < (1 - _MIN_RELATIVE_IMPROVEMENT) * best_loss:
            break
        penalty_index, root_index = divmod(int(losses.argmin()), len(_ROOTS))
        best_loss = losses.min()
        best = _Hyperparameters(rounds, _PENALTIES[penalty_index], _ROOTS[root_index])
    return best


def _iterate_round_losses(
    x: np.ndarray, y: np.ndarray, validation_mask: np.ndarray
) -> Iterator[Array]:
    """Yield the validation KL divergence, [penalties, roots], after 0, 1, 2, ... rounds."""
    train_y = y[~validation_mask]
    params = _fit_embedding(x[~validation_mask])
    while True:
        yield _compute_validation_losses(params, train_y, x[validation_mask], y[validation_mask])
        params = _update_metric(params, train_y)


@jit
def _fit_embedding(x: Array) -> Params:
    """Standardise the rows, and scale them to a root mean square norm of 1."""
    params = fit_standardiser(x, jnp.ones(len(x)))
    points = _embed(params | {"rms_norm": 1.0}, x)
    rms_norm = _compute_rms_norm(points)
    return params | {"rms_norm": rms_norm, "points": points / rms_norm}


@jit
def _compute_validation_losses(
    params: Params, y: Array, validation_x: Array, validation_y: Array
) -> Array:
    gram = _compute_kernel_matrix(params["points"], params["points"])
    similarities = _compute_kernel_matrix(_embed(params, validation_x), params["points"])
    targets = jnp.hstack([y ** (1 / root) for root in _ROOTS])

    def compute_losses(penalty: Array) -> Array:
        outputs = targets.mean(0) + exact_matmul(similarities, _solve_ridge(gram, targets, penalty))
        predictions = map(_convert_to_degrees, jnp.split(outputs, len(_ROOTS), axis=1), _ROOTS)
        return jnp.stack([kl(validation_y, predicted).mean() for predicted in predictions])

    return jax.lax.map(compute_losses, jnp.array(_PENALTIES))


@jit
def _fit_regression(params: Params, y: Array, penalty: float, root: int) -> Params:
    targets = y ** (1 / root)
    gram = _compute_kernel_matrix(params["points"], params["points"])
    weights = _solve_ridge(gram, targets, penalty)
    return params | {"weights": weights, "intercept": targets.mean(0), "root": jnp.float32(root)}


@jit
def _update_metric(params: Params, y: Array) -> Params:
    """Multiply the points by M^¼, where M is the mean outer product of the fit's gradients."""
    points = params["points"]
    eigenvalues, eigenvectors = jnp.linalg.eigh(_compute_gradient_outer_product(points, y))
    relative_eigenvalues = jnp.maximum(eigenvalues / (eigenvalues.max() + 1e-30), 1e-12)
    update = eigenvectors * relative_eigenvalues**0.25
    update /= _compute_rms_norm(exact_matmul(points, update))
    metric = exact_matmul(params["metric"], update) if "metric" in params else update
    return params | {"metric": metric, "points": exact_matmul(points, update)}


def _compute_gradient_outer_product(points: Array, y: Array) -> Array:
    """M, [features, features], up to a factor, for a fit to the principal components of √y."""
    centred = jnp.sqrt(y) - jnp.sqrt(y).mean(0)
    _, _, components = jnp.linalg.svd(centred, full_matrices=False)
    targets = exact_matmul(centred, components[:_MAX_TARGET_COMPONENTS].T)
    squared_distances = compute_squared_distances(points, points)
    gram = _evaluate_kernel(squared_distances)
    weights = _solve_ridge(gram, targets, _METRIC_PENALTY)
    # ∇_a k(a, b) is proportional to k(a, b) · distance^(exponent − 2) · (b − a).
    kernel_slopes = gram * squared_distances ** (_DISTANCE_EXPONENT / 2 - 1)
    kernel_slopes = jnp.where(squared_distances > 1e-4, kernel_slopes, 0)

    def add_target(total: Array, target_weights: Array) -> tuple[Array, None]:
        coefficients = kernel_slopes * target_weights
        gradients = exact_matmul(coefficients, points) - coefficients.sum(1, keepdims=True) * points
        gradients -= gradients.mean(0)
        return total + exact_matmul(gradients.T, gradients), None

    feature_count = points.shape[1]
    total, _ = jax.lax.scan(add_target, jnp.zeros((feature_count, feature_count)), weights.T)
    return total


def _embed(params: Params, x: Array) -> Array:
    clipped = jnp.clip(standardise(params, x), -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)
    points = clipped / params["rms_norm"]
    return exact_matmul(points, params["metric"]) if "metric" in params else points


def _compute_rms_norm(points: Array) -> Array:
    return jnp.maximum(jnp.sqrt(jnp.sum(points**2) / len(points)), 1e-12)


def _evaluate_kernel(squared_distances: Array) -> Array:
    # The lower bound keeps the derivative finite at a distance of zero.
    powers = jnp.maximum(squared_distances, 1e-20) ** (_DISTANCE_EXPONENT / 2)
    return jnp.exp(-_KERNEL_SCALE * powers)


def _compute_kernel_matrix(a: Array, b: Array) -> Array:
    return _evaluate_kernel(compute_squared_distances(a, b))


def _solve_ridge(gram: Array, targets: Array, penalty: ArrayLike) -> Array:
    diagonal = jnp.arange(len(gram))
    regularised = gram.at[diagonal, diagonal].set(1 + penalty, unique_indices=True)
    factor = jax.lax.linalg.cholesky(regularised, symmetrize_input=False)
    return cho_solve((factor, True), targets - targets.mean(0))


def _convert_to_degrees(outputs: Array, root: ArrayLike) -> Array:
    return clip_and_normalise(raise_to_power(outputs, root))
