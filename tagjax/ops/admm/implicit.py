"""Derivatives of the solution, by the implicit function theorem.

The objective F(W, θ) is smooth on the support of its minimiser, and the support is locally constant
for almost every θ. Differentiating the optimality condition ∇F(W, θ) = 0 on the support gives

    ∇²F · dW = −∂(∇F)/∂θ · dθ,        dW = 0 outside the support,

which conjugate gradients solve. The cost does not depend on the number of ADMM steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.sparse.linalg import cg

from tagjax.ops.admm.factorisation import Factor, compute_gram_diagonals, compute_squared_error
from tagjax.ops.linalg import exact_matmul

# Maps `Parameters.data` and W, float[columns, features], to ‖XW − Y‖².
SquaredErrorFn = Callable[[Any, Array], Array]

_MAX_CG_STEPS = 10_000
# A larger relative residual means that ∇²F is singular, so that the derivative does not exist.
_MAX_CG_RESIDUAL = 0.05


class Parameters(NamedTuple):
    """θ, the differentiable inputs.

    Attributes:
        data: a pytree that defines the least-squares term: the factors, or X and Y.
        alpha: float[groups].
        beta: a float scalar.
    """

    data: Any
    alpha: Array
    beta: Array


class Optimum(NamedTuple):
    """What the solver found at θ. All of it is constant under differentiation.

    Attributes:
        weights: float[columns, features].
        objective: the value of F at `weights`.
        support: bool[columns, features].
        membership: bool[columns, groups].
        factors: the factorised least-squares term.
    """

    weights: Array
    objective: Array
    support: Array
    membership: Array
    factors: Sequence[Factor]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def attach_derivatives(
    squared_error_fn: SquaredErrorFn, parameters: Parameters, optimum: Optimum
) -> tuple[Array, Array]:
    """Make a computed optimum a differentiable function of its parameters, to any order.

    Args:
        squared_error_fn: the least-squares term as a function of `parameters.data` and W.
        parameters: θ.
        optimum: the solver's result at θ, computed under `stop_gradient`.

    Returns:
        `optimum.weights` and `optimum.objective`, unchanged in value.
    """
    return optimum.weights, optimum.objective


@attach_derivatives.defjvp
def _compute_tangents(
    squared_error_fn: SquaredErrorFn,
    primals: tuple[Parameters, Optimum],
    tangents: tuple[Parameters, Optimum],
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    parameters, optimum = primals
    parameter_tangents, _ = tangents
    # The recursive call makes this rule differentiable in its turn.
    weights, objective = attach_derivatives(squared_error_fn, parameters, optimum)
    objective_fn = partial(_compute_smooth_objective, squared_error_fn, optimum)
    value_and_gradient_fn = partial(jax.value_and_grad(objective_fn), weights)
    # ∇F = 0, so the partial derivative of F is also its total derivative.
    _, (objective_tangent, gradient_tangent) = jax.jvp(
        value_and_gradient_fn, (parameters,), (parameter_tangents,)
    )
    weight_tangent = lax.custom_linear_solve(
        _build_hessian_product(objective_fn, weights, parameters),
        -gradient_tangent,
        solve=lambda _, rhs: _solve_hessian_system(optimum, parameters, rhs),
        symmetric=True,
    )
    return (weights, objective), (weight_tangent, objective_tangent)


def _compute_smooth_objective(
    squared_error_fn: SquaredErrorFn, optimum: Optimum, weights: Array, parameters: Parameters
) -> Array:
    """F on the support, plus ‖W‖²/2 outside it, which keeps the Hessian non-singular."""
    free_weights = jnp.where(optimum.support, weights, 0)
    norms = _compute_group_norms(optimum, free_weights)
    return (
        squared_error_fn(parameters.data, free_weights)
        + parameters.beta * jnp.sum(free_weights**2)
        + jnp.sum(parameters.alpha[:, None] * norms)
        + jnp.sum(jnp.where(optimum.support, 0, weights - optimum.weights) ** 2) / 2
    )


def _compute_group_norms(optimum: Optimum, weights: Array) -> Array:
    """float[groups, features], with derivatives of zero, not NaN, at a zero group."""
    squared_norms = exact_matmul(optimum.membership.T.astype(weights.dtype), weights**2)
    is_positive = squared_norms > 0
    return jnp.where(is_positive, jnp.sqrt(jnp.where(is_positive, squared_norms, 1)), 0)


def _build_hessian_product(
    objective_fn: Callable[[Array, Parameters], Array], weights: Array, parameters: Parameters
) -> Callable[[Array], Array]:
    _, hessian_product = jax.linearize(
        lambda point: jax.grad(objective_fn)(point, parameters), weights
    )
    return hessian_product


def _solve_hessian_system(optimum: Optimum, parameters: Parameters, rhs: Array) -> Array:
    """Solve ∇²F · v = rhs through the factors, whose products do not grow with the rows of X."""
    hessian_product = _build_hessian_product(
        partial(_compute_smooth_objective, compute_squared_error, optimum),
        optimum.weights,
        parameters._replace(data=optimum.factors),
    )
    diagonal = _estimate_hessian_diagonal(optimum, parameters)
    # Squared norms of a very small or large cotangent would underflow or overflow.
    scale = jnp.maximum(jnp.abs(rhs).max(), jnp.finfo(rhs.dtype).tiny)
    rhs = rhs / scale
    solution, _ = cg(
        hessian_product,
        rhs,
        tol=float(jnp.finfo(rhs.dtype).eps) ** 0.75,
        maxiter=_MAX_CG_STEPS,
        M=lambda vector: vector / diagonal,
    )
    residual = jnp.linalg.norm(hessian_product(solution) - rhs)
    is_solved = residual <= _MAX_CG_RESIDUAL * jnp.linalg.norm(rhs)
    return jnp.where(is_solved, solution * scale, jnp.nan)


def _estimate_hessian_diagonal(optimum: Optimum, parameters: Parameters) -> Array:
    """The Jacobi preconditioner: a group adds (α/‖w‖)·(1 − w_c²/‖w‖²) for its column c."""
    weights = jnp.where(optimum.support, optimum.weights, 0)
    norms = _compute_group_norms(optimum, weights)
    inverse_norms = jnp.where(norms > 0, 1 / norms, 0)
    membership = optimum.membership.astype(weights.dtype)
    curvatures = parameters.alpha[:, None] * inverse_norms
    radial_part = weights**2 * exact_matmul(membership, curvatures * inverse_norms**2)
    group_part = jnp.maximum(exact_matmul(membership, curvatures) - radial_part, 0)
    diagonal = 2 * (compute_gram_diagonals(optimum.factors) + parameters.beta) + group_part
    return jnp.where(optimum.support & (diagonal > 0), diagonal, 1)
