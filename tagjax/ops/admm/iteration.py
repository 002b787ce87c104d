"""The ADMM iteration. Nothing here is differentiated; see `implicit`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tagjax.ops.admm.factorisation import (
    Factor,
    compute_squared_error,
    compute_squared_norm,
    solve_ridge,
    solve_shifted_system,
    split_by_factor,
)
from tagjax.ops.admm.pairs import Pairs
from tagjax.ops.admm.solution import Solution, Status

_RELAXATION = 1.7
_MIN_RHO = 1e-6
# Residuals are relative to variables that may be exactly zero at the optimum, so their
# denominators are at least this fraction of the norm of the ridge solution.
_MIN_RELATIVE_SCALE = 1e-2
# ADMM's convergence proof needs ρ to be constant from some step on.
_MAX_ADAPTATION_STEPS = 100
_MAX_RESIDUAL_IMBALANCE = 1.5


class _Problem(NamedTuple):
    """What is constant along a path. `group_counts` is the diagonal of MMᵀ, float[columns, 1]."""

    factors: Sequence[Factor]
    pairs: Pairs
    group_counts: Array
    min_scale: Array


class _State(NamedTuple):
    weights: Array  # W, [columns, features]
    split_variables: Array  # V, [pairs, features]
    duals: Array  # μ, [pairs, features]
    summed_split_variables: Array  # VMᵀ, [columns, features]
    summed_duals: Array  # μMᵀ, [columns, features]
    active_mask: Array  # bool[groups, features], where V is not zero
    rho: Array
    step: Array
    history: Array


def run_admm(
    factors: Sequence[Factor],
    pairs: Pairs,
    alphas: Array,
    betas: Array,
    tol: ArrayLike,
    max_steps: int,
) -> tuple[Solution, Array]:
    """Iterate to convergence at each point of a path, starting from the previous point.

    The arguments are those of `solve_path`.

    Returns:
        The solutions, stacked over points, and bool[points, columns, features], the support of
        each: the weights that are not held at zero by an inactive group.
    """
    weights = solve_ridge(factors, betas[0]).T
    group_counts = pairs.count_groups(len(weights)).astype(weights.dtype)[:, None]
    min_scale = _MIN_RELATIVE_SCALE * _compute_norm(weights) + jnp.finfo(weights.dtype).tiny
    problem = _Problem(factors, pairs, group_counts, min_scale)
    split_variables = pairs.copy_columns(weights)
    initial = _State(
        weights=weights,
        split_variables=split_variables,
        duals=jnp.zeros_like(split_variables),
        summed_split_variables=group_counts * weights,
        summed_duals=jnp.zeros_like(weights),
        active_mask=jnp.ones((alphas.shape[1], weights.shape[1]), bool),
        rho=_compute_initial_rho(problem, betas[0]),
        step=jnp.zeros((), jnp.int32),
        history=jnp.full((max_steps, 2), jnp.nan, weights.dtype),
    )

    def should_continue(state: _State) -> Array:
        residual = state.history[state.step - 1].max()
        return (state.step == 0) | ((residual > tol) & (state.step < max_steps))

    def solve_point(
        state: _State, penalties: tuple[Array, Array]
    ) -> tuple[_State, tuple[Solution, Array]]:
        alpha, beta = penalties
        state = state._replace(step=initial.step, history=initial.history)
        state = lax.while_loop(should_continue, partial(_take_step, problem, alpha, beta), state)
        solution = _build_solution(problem, alpha, beta, tol, state)
        return state, (solution, _find_support(problem, alpha, state))

    _, outputs = lax.scan(solve_point, initial, (alphas, betas))
    return outputs


def _take_step(problem: _Problem, alpha: Array, beta: Array, state: _State) -> _State:
    pairs, group_counts, rho = problem.pairs, problem.group_counts, state.rho
    weights = _update_weights(problem, beta, state)

    # V-step: group soft-thresholding of the over-relaxed copies of W.
    copies = pairs.copy_columns(weights)
    unshrunk = _relax(copies, state.split_variables) - state.duals / rho
    norms = pairs.compute_group_norms(unshrunk, len(alpha))
    active_mask = rho * norms > alpha[:, None]
    shrinkage = jnp.where(active_mask, 1 - alpha[:, None] / (rho * norms), 0)
    split_variables = unshrunk * shrinkage[pairs.group]
    summed_split_variables = pairs.sum_by_column(split_variables, len(weights))

    # Dual step. μMᵀ follows from the sums, which saves a pass over the pairs.
    duals = rho * (split_variables - unshrunk)
    summed_relaxed = _relax(group_counts * weights, state.summed_split_variables)
    summed_duals = state.summed_duals + rho * (summed_split_variables - summed_relaxed)

    primal_scale = jnp.maximum(_compute_norm(jnp.sqrt(group_counts) * weights), problem.min_scale)
    primal_residual = _compute_norm(split_variables - copies) / primal_scale
    dual_scale = jnp.maximum(_compute_norm(summed_duals), rho * problem.min_scale)
    split_change = summed_split_variables - state.summed_split_variables
    dual_residual = rho * _compute_norm(split_change) / dual_scale
    return _State(
        weights=weights,
        split_variables=split_variables,
        duals=duals,
        summed_split_variables=summed_split_variables,
        summed_duals=summed_duals,
        active_mask=active_mask,
        rho=_adapt_rho(rho, primal_residual, dual_residual, state.step),
        step=state.step + 1,
        history=state.history.at[state.step].set(jnp.stack([primal_residual, dual_residual])),
    )


def _update_weights(problem: _Problem, beta: Array, state: _State) -> Array:
    """Solve (XᵀX + βI)W + (ρ/2)·W·MMᵀ = XᵀY + ½(ρV + μ)Mᵀ."""
    factors = problem.factors
    shifts = split_by_factor(factors, beta + state.rho / 2 * problem.group_counts)
    rhs_offset = (state.rho * state.summed_split_variables + state.summed_duals) / 2
    rhs_offsets = split_by_factor(factors, rhs_offset)
    return jnp.concatenate(list(map(solve_shifted_system, factors, shifts, rhs_offsets)))


def _relax(current: Array, previous: Array) -> Array:
    return _RELAXATION * current + (1 - _RELAXATION) * previous


def _compute_initial_rho(problem: _Problem, beta: Array) -> Array:
    """The ρ at which the quadratic penalty on a column matches the typical curvature of XᵀX."""
    factor = problem.factors[0]
    rank, feature_count = factor.basis.shape
    curvature = jnp.median(factor.eigenvalues) * rank / feature_count
    rho = 2 * (curvature + beta) / jnp.maximum(problem.group_counts.mean(), 1)
    return jnp.maximum(rho, _MIN_RHO)


def _adapt_rho(rho: Array, primal_residual: Array, dual_residual: Array, step: Array) -> Array:
    """Balance the residuals: a larger ρ lowers the primal one and raises the dual one."""
    imbalance = jnp.sqrt((primal_residual + 1e-12) / (dual_residual + 1e-12))
    is_unbalanced = jnp.maximum(imbalance, 1 / imbalance) > _MAX_RESIDUAL_IMBALANCE
    should_adapt = is_unbalanced & (step < _MAX_ADAPTATION_STEPS)
    multiplier = jnp.where(should_adapt, jnp.clip(imbalance, 0.5, 2), 1)
    return jnp.maximum(rho * multiplier, _MIN_RHO)


def _build_solution(
    problem: _Problem, alpha: Array, beta: Array, tol: ArrayLike, state: _State
) -> Solution:
    zero_mask = _find_covered_weights(problem, ~state.active_mask)
    weights = jnp.where(zero_mask, 0, state.weights)
    norms = problem.pairs.compute_group_norms(weights, len(alpha), per_column=True)
    penalty = beta * compute_squared_norm(weights) + jnp.sum(alpha[:, None] * norms)
    objective = compute_squared_error(problem.factors, weights) + penalty
    primal_residual, dual_residual = state.history[state.step - 1]
    is_finite = jnp.isfinite(objective + primal_residual + dual_residual)
    is_above_tolerance = jnp.maximum(primal_residual, dual_residual) > tol
    status = jnp.select(
        [~is_finite, is_above_tolerance], [Status.NON_FINITE, Status.OUT_OF_STEPS], Status.CONVERGED
    )
    return Solution(
        weights.T, objective, primal_residual, dual_residual, state.step, status, state.history
    )


def _find_support(problem: _Problem, alpha: Array, state: _State) -> Array:
    """bool[columns, features]: the weights that move when the problem is perturbed.

    Where zero groups overlap, the dual solution is not unique, and a group's V can tend to zero
    without reaching it. Such a norm stays a bounded multiple of the feature's residual, while a
    non-zero norm becomes a multiple of order 1/tol. The threshold lies between the two.
    """
    violation = state.split_variables - problem.pairs.copy_columns(state.weights)
    feature_residuals = jnp.linalg.norm(violation, axis=0)
    norms = problem.pairs.compute_group_norms(state.split_variables, len(alpha))
    accuracy = jnp.maximum(state.history[state.step - 1].max(), jnp.finfo(norms.dtype).eps)
    is_zero = (norms <= accuracy**-0.25 * feature_residuals) & (alpha[:, None] > 0)
    return ~_find_covered_weights(problem, is_zero)


def _find_covered_weights(problem: _Problem, group_mask: Array) -> Array:
    """bool[columns, features]: the weights in any group of `group_mask` bool[groups, features]."""
    indicator = group_mask.astype(problem.group_counts.dtype)
    return problem.pairs.sum_by_column(indicator, len(problem.group_counts), per_group=True) > 0


def _compute_norm(matrix: Array) -> Array:
    return jnp.sqrt(compute_squared_norm(matrix))
