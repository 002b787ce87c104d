"""The maximum entropy learner."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from tagjax.core.settings import setting
from tagjax.core.types import Params
from tagjax.distributions.learner import (
    Learner,
    clip_and_normalise,
    compute_masked_mean,
    fit_standardiser,
    standardise,
)
from tagjax.distributions.measures import kl
from tagjax.ops.linalg import exact_matmul

_PENALTIES = tuple(10 ** (power / 2) for power in range(2, -9, -1))
# The penalty search stops once the validation loss exceeds the best one by this factor.
_MAX_LOSS_RATIO = 1.02
_MAX_WHITENED_FEATURES = 1_024
_LBFGS_MEMORY_SIZE = 5
_MAX_LOGIT_CHANGE = 2


@dataclass(frozen=True, kw_only=True)
class MaxEnt(Learner):
    """p = softmax(XW + b) on standardised X, fitted by L-BFGS to mean KL + `penalty` · ‖W‖² / 2.

    Attributes:
        penalty: the L2 penalty. None selects it on a fifth of the rows, along a warm-started path.
        tol: L-BFGS stops when a step lowers the loss by at most this much.
        max_steps: the step limit of L-BFGS.
    """

    penalty: float | None = setting(None, above=0)
    tol: float = setting(1e-7, above=0)
    max_steps: int = setting(200, least=1)

    def fit_rows(self, key: Array, x: Array, y: Array, row_mask: Array) -> Params:
        """Minimise the penalised KL divergence on the selected rows; see `Learner.fit_rows`."""
        # Centring and whitening by all rows do not move the optimum, so they leak nothing, and
        # the folds of a `vmap` share them.
        global_statistics = fit_standardiser(x, jnp.ones(len(x)))
        variances, basis = _compute_principal_axes(standardise(global_statistics, x))
        scale = fit_standardiser(x, row_mask)["scale"]
        centred = x - global_statistics["mean"]
        problem = _Problem(centred.T, y.T, scale, variances, basis, self.tol, self.max_steps)

        mean_degrees = clip_and_normalise(compute_masked_mean(y, row_mask))
        weights = jnp.zeros((y.shape[1], x.shape[1] + 1)).at[:, -1].set(jnp.log(mean_degrees))
        if self.penalty is None:
            train_mask = row_mask * (jax.random.permutation(key, len(x)) % 5 > 0)
            best = _search_penalty_path(problem, weights, train_mask, row_mask - train_mask)
            penalty, weights = best.penalty, best.weights
        else:
            penalty = jnp.float32(self.penalty)
        weights = _minimise(problem, weights, row_mask, penalty)
        return {
            "mean": global_statistics["mean"],
            "weights": weights[:, :-1] * scale,
            "bias": weights[:, -1],
            "penalty": penalty,
        }

    def score(self, params: Params, x: Array) -> Array:
        """Compute softmax(XW + b); see `Learner.score`."""
        logits = exact_matmul(x - params["mean"], params["weights"].T) + params["bias"]
        return clip_and_normalise(jax.nn.softmax(logits))


class _Problem(NamedTuple):
    """Rows are the last axis, which vectorises. Weights are [labels, features + 1], bias last."""

    x: Array  # centred, [features, rows]
    y: Array  # [labels, rows]
    scale: Array  # [features]
    variances: Array  # of the standardised X along `basis`, [features]
    basis: Array | None  # [features, features], or None for the identity
    tol: ArrayLike
    max_steps: int

    def compute_logits(self, weights: Array) -> Array:
        return exact_matmul(weights[:, :-1] * self.scale, self.x) + weights[:, -1:]

    def whiten(self, values: Array, penalty: Array, *, transpose: bool) -> Array:
        """Multiply by P, or by Pᵀ, where PᵀP approximates the inverse Hessian."""
        label_count = len(self.y)
        factors = lax.rsqrt(self.variances / label_count + penalty)
        slopes = values[:, :-1] * factors if transpose else values[:, :-1]
        if self.basis is not None:
            slopes = exact_matmul(slopes, self.basis.T if transpose else self.basis)
        slopes = slopes if transpose else slopes * factors
        return jnp.hstack([slopes, values[:, -1:] * label_count**0.5])


class _SolverState(NamedTuple):
    weights: Array
    logits: Array
    whitened_weights: Array
    opt_state: optax.OptState
    step: Array
    loss_decrease: Array


class _PathPoint(NamedTuple):
    loss: Array
    penalty: Array
    weights: Array


class _SearchState(NamedTuple):
    next_index: Array
    latest: _PathPoint
    best: _PathPoint


def _minimise(problem: _Problem, initial_weights: Array, row_mask: Array, penalty: Array) -> Array:
    """Run L-BFGS in whitened coordinates."""
    lbfgs = optax.scale_by_lbfgs(_LBFGS_MEMORY_SIZE)

    def should_continue(state: _SolverState) -> Array:
        return (state.step < problem.max_steps) & (state.loss_decrease > problem.tol)

    zeros = jnp.zeros_like(initial_weights)
    initial = _SolverState(
        weights=initial_weights,
        logits=problem.compute_logits(initial_weights),
        whitened_weights=zeros,
        opt_state=lbfgs.init(zeros),
        step=jnp.int32(0),
        loss_decrease=jnp.float32(jnp.inf),
    )
    take_step = partial(_take_step, problem, lbfgs, row_mask, penalty)
    return lax.while_loop(should_continue, take_step, initial).weights


def _take_step(
    problem: _Problem,
    lbfgs: optax.GradientTransformation,
    row_mask: Array,
    penalty: Array,
    state: _SolverState,
) -> _SolverState:
    row_weights = row_mask / jnp.maximum(row_mask.sum(), 1)
    penalties = jnp.append(jnp.full(len(problem.x), penalty), 0)  # the bias is not regularised
    probabilities = jax.nn.softmax(state.logits, axis=0)
    errors = (probabilities - problem.y) * row_weights
    slope_gradient = exact_matmul(errors, problem.x.T) * problem.scale
    gradient = jnp.hstack([slope_gradient, errors.sum(1, keepdims=True)])
    gradient += penalties * state.weights

    whitened_gradient = problem.whiten(gradient, penalty, transpose=False)
    update, opt_state = lbfgs.update(whitened_gradient, state.opt_state, state.whitened_weights)
    whitened_direction = jnp.asarray(update)
    direction = problem.whiten(whitened_direction, penalty, transpose=True)

    # The logits are linear along the direction, so the line search needs no further product with
    # X. It is one Newton step, with a limit on the change of any logit.
    logit_direction = problem.compute_logits(direction)
    derivative = jnp.vdot(gradient, direction, precision="highest")
    logit_means = jnp.sum(probabilities * logit_direction, 0)
    logit_variances = jnp.sum(probabilities * (logit_direction - logit_means) ** 2, 0)
    curvature = jnp.sum(logit_variances * row_weights) + jnp.sum(penalties * direction**2)
    max_step_size = _MAX_LOGIT_CHANGE / jnp.maximum(
        jnp.abs(logit_direction * row_mask).max(), 1e-30
    )
    step_size = jnp.clip(derivative / jnp.maximum(curvature, 1e-30), -max_step_size, max_step_size)
    return _SolverState(
        weights=state.weights - step_size * direction,
        logits=state.logits - step_size * logit_direction,
        whitened_weights=state.whitened_weights - step_size * whitened_direction,
        opt_state=opt_state,
        step=state.step + 1,
        loss_decrease=step_size * derivative / 2,
    )


def _compute_principal_axes(standardised: Array) -> tuple[Array, Array | None]:
    """The eigenvalues and eigenvectors of the covariance, unless there are too many features."""
    row_count, feature_count = standardised.shape
    if feature_count > _MAX_WHITENED_FEATURES:
        return jnp.ones(feature_count), None
    variances, basis = jnp.linalg.eigh(exact_matmul(standardised.T, standardised) / row_count)
    return jnp.maximum(variances, 0), basis


def _search_penalty_path(
    problem: _Problem, initial_weights: Array, train_mask: Array, validation_mask: Array
) -> _PathPoint:
    """Lower the penalty until the validation KL divergence has clearly passed its minimum."""
    penalties = jnp.array(_PENALTIES)

    def should_continue(state: _SearchState) -> Array:
        is_near_best = state.latest.loss <= _MAX_LOSS_RATIO * state.best.loss
        return (state.next_index < len(penalties)) & is_near_best

    def evaluate_next_penalty(state: _SearchState) -> _SearchState:
        penalty = penalties[state.next_index]
        weights = _minimise(problem, state.latest.weights, train_mask, penalty)
        probabilities = jax.nn.softmax(problem.compute_logits(weights), axis=0)
        losses = kl(problem.y.T, clip_and_normalise(probabilities.T))
        latest = _PathPoint(jnp.sum(losses * validation_mask), penalty, weights)
        best = jax.tree.map(partial(jnp.where, latest.loss < state.best.loss), latest, state.best)
        return _SearchState(state.next_index + 1, latest, best)

    start = _PathPoint(jnp.float32(jnp.inf), penalties[0], initial_weights)
    initial = _SearchState(jnp.int32(0), latest=start, best=start)
    return lax.while_loop(should_continue, evaluate_next_penalty, initial).best
