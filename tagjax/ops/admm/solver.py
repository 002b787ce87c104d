"""The solver's entry points: from X and Y, from factors, and along a path of penalties."""

import numbers
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from tagjax.errors import TagjaxError
from tagjax.ops.admm.factorisation import (
    Factor,
    compute_squared_error,
    compute_squared_norm,
    factorise,
)
from tagjax.ops.admm.implicit import Optimum, Parameters, SquaredErrorFn, attach_derivatives
from tagjax.ops.admm.iteration import run_admm
from tagjax.ops.admm.pairs import Pairs
from tagjax.ops.admm.solution import Solution, warn_if_not_converged
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.platform import jit


def group_lasso_admm(
    x: Any,
    y: Any,
    groups: Any,
    alpha: Any = 0.3,
    beta: ArrayLike = 0.1,
    tol: float = 1e-4,
    max_steps: int = 2_000,
) -> Solution:
    """Minimise ‖XW − Y‖² + β‖W‖² + Σ_i Σ_j α_j ‖W[i, g_j]‖₂.

    The function composes with `jit` and `vmap`. The weights and the objective are differentiable
    in `x`, `y`, `alpha` and `beta`, in forward and reverse mode and to any order. The derivatives
    are those of the exact minimiser, so their accuracy follows `tol`. They may be NaN if the
    minimiser is not unique, which requires `beta` = 0.

    Args:
        x: the inputs, [rows, features].
        y: the targets, [rows, columns].
        groups: bool[columns, groups]. A column in no group is fitted by plain ridge regression.
            Close over it under `jit`: a traced array makes the solver store every (column, group)
            pair.
        alpha: the group penalty; a non-negative scalar, or one for each group.
        beta: the ridge penalty; a non-negative scalar.
        tol: the solver stops when both relative residuals are at most `tol`.
        max_steps: the step limit; static under `jit`.

    Returns:
        The solution. Outside a JAX transformation, a failure to converge also logs a warning.

    Raises:
        TagjaxError: if a shape or value is invalid. A traced penalty cannot be inspected, so a
            negative one gives `Status.NON_FINITE`.
    """
    x, y, groups = _as_array("x", x), _as_array("y", y), _as_array("groups", groups)
    alpha, beta = _as_array("alpha", alpha), _as_array("beta", beta)
    _validate_shapes(x, y, groups, alpha, beta)
    _validate_values(groups, alpha, beta, _as_array("tol", tol), max_steps)
    pairs = Pairs.from_groups(groups)
    solution = _solve_from_data(x, y, pairs, alpha, beta, tol, groups.shape[1], max_steps)
    if not isinstance(solution.status, jax.core.Tracer):
        warn_if_not_converged(solution)
    return solution


@partial(jit, static_argnames="max_steps")
def solve(
    factors: Sequence[Factor],
    pairs: Pairs,
    alpha: Array,
    beta: ArrayLike,
    tol: ArrayLike,
    max_steps: int,
) -> Solution:
    """Solve a factorised problem. The result is differentiable in `alpha` and `beta`.

    Args:
        factors: from `factorise`. Their target columns, in order, are the columns of W, so
            different columns may be fitted on different rows.
        pairs: from `Pairs.from_groups`.
        alpha: the group penalties, float[groups].
        beta: the ridge penalty.
        tol: the solver stops when both relative residuals are at most `tol`.
        max_steps: the step limit.

    Returns:
        The solution.
    """
    path = solve_path(factors, pairs, alpha[None], jnp.asarray(beta)[None], tol, max_steps)
    return jax.tree.map(lambda leaf: leaf[0], path)


@partial(jit, static_argnames="max_steps")
def solve_path(
    factors: Sequence[Factor],
    pairs: Pairs,
    alphas: Array,
    betas: Array,
    tol: ArrayLike,
    max_steps: int,
) -> Solution:
    """Solve a factorised problem for a sequence of penalties, with warm starts.

    Args:
        factors: as for `solve`.
        pairs: as for `solve`.
        alphas: float[points, groups].
        betas: float[points].
        tol: as for `solve`.
        max_steps: the step limit at each point.

    Returns:
        The solutions, with a leading axis of points on every field.
    """
    parameters = Parameters(factors, alphas.astype(float), betas.astype(float))
    return _solve_differentiably(compute_squared_error, parameters, factors, pairs, tol, max_steps)


@partial(jit, static_argnames=("group_count", "max_steps"))
def _solve_from_data(
    x: Array,
    y: Array,
    pairs: Pairs,
    alpha: Array,
    beta: Array,
    tol: ArrayLike,
    group_count: int,
    max_steps: int,
) -> Solution:
    data = x.astype(float), y.astype(float)
    factors = [factorise(*lax.stop_gradient(data))]
    alphas = jnp.broadcast_to(alpha.astype(float), (1, group_count))
    is_valid = (alphas >= 0).all() & (beta >= 0)
    betas = jnp.where(is_valid, beta.astype(float), jnp.nan)[None]
    parameters = Parameters(data, alphas, betas)
    path = _solve_differentiably(_compute_residual_sum, parameters, factors, pairs, tol, max_steps)
    return jax.tree.map(lambda leaf: leaf[0], path)


def _solve_differentiably(
    squared_error_fn: SquaredErrorFn,
    parameters: Parameters,
    factors: Sequence[Factor],
    pairs: Pairs,
    tol: ArrayLike,
    max_steps: int,
) -> Solution:
    """Run ADMM on constants, then attach derivatives. The penalties have an axis of points."""
    factors, alphas, betas, tol = lax.stop_gradient(
        (factors, parameters.alpha, parameters.beta, tol)
    )
    path, supports = run_admm(factors, pairs, alphas, betas, tol, max_steps)
    membership = pairs.build_membership(supports.shape[1], alphas.shape[1])

    def attach_at_point(alpha: Array, beta: Array, point: Solution, support: Array) -> Solution:
        optimum = Optimum(point.weights.T, point.objective, support, membership, factors)
        weights, objective = attach_derivatives(
            squared_error_fn, Parameters(parameters.data, alpha, beta), optimum
        )
        return point._replace(weights=weights.T, objective=objective)

    return jax.vmap(attach_at_point)(parameters.alpha, parameters.beta, path, supports)


def _compute_residual_sum(data: tuple[Array, Array], weights: Array) -> Array:
    """‖XW − Y‖² from X and Y themselves, so that no derivative passes through `eigh`."""
    x, y = data
    return compute_squared_norm(exact_matmul(x, weights.T) - y)


def _as_array(name: str, values: Any) -> Array | np.ndarray:
    """Convert to a real array, on the host unless `values` already holds JAX arrays."""
    has_jax_leaves = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(values))
    try:
        array = jnp.asarray(values) if has_jax_leaves else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise TagjaxError(f"{name} must be a rectangular numeric array: {error}") from error
    if not (array.dtype.kind in "biu" or jnp.issubdtype(array.dtype, jnp.floating)):
        raise TagjaxError(f"{name} must be a dense array of real numbers, not of {array.dtype}.")
    return array


def _validate_shapes(x: Any, y: Any, groups: Any, alpha: Any, beta: Any) -> None:
    are_matrices = x.ndim == y.ndim == groups.ndim == 2
    if not (are_matrices and len(x) == len(y) and len(groups) == y.shape[1] and x.size and y.size):
        raise TagjaxError(
            "x must be a non-empty [rows, features], y [rows, columns] and groups "
            f"[columns, groups], not {x.shape}, {y.shape} and {groups.shape}."
        )
    if alpha.shape not in ((), groups.shape[1:]):
        raise TagjaxError(
            f"alpha must be a scalar or have shape {groups.shape[1:]}, one value for each group, "
            f"not {alpha.shape}."
        )
    if beta.shape:
        raise TagjaxError(f"beta must be a scalar, not an array of shape {beta.shape}.")


def _validate_values(groups: Any, alpha: Any, beta: Any, tol: Any, max_steps: int) -> None:
    for name, values in {"alpha": alpha, "beta": beta, "tol": tol}.items():
        if isinstance(values, jax.core.Tracer):
            continue
        host_values = np.asarray(values)
        invalid = host_values[~np.isfinite(host_values) | (host_values < 0)]
        if invalid.size:
            raise TagjaxError(f"{name} must be finite and non-negative, not {invalid[0]}.")
    if not isinstance(groups, jax.core.Tracer):
        membership = np.asarray(groups)
        invalid = membership[(membership != 0) & (membership != 1)]
        if invalid.size:
            raise TagjaxError(f"groups must contain only booleans, 0 or 1, not {invalid[0]}.")
    if not isinstance(max_steps, numbers.Integral) or max_steps < 1:
        raise TagjaxError(f"max_steps must be a static integer of at least 1, not {max_steps}.")
