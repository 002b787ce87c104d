"""The result of a solve."""

from enum import IntEnum
from typing import NamedTuple

from jax import Array

from tagjax.errors import logger


class Status(IntEnum):
    """Why the solver stopped: it reached `tol`, reached `max_steps`, or produced NaN or inf."""

    CONVERGED = 0
    OUT_OF_STEPS = 1
    NON_FINITE = 2


class Solution(NamedTuple):
    """The minimiser and the solver's diagnostics. `weights` and `objective` are differentiable.

    Attributes:
        weights: W, float[features, columns]; exactly zero on inactive groups.
        objective: the value of the objective at `weights`.
        primal_residual: the relative violation of the constraint V = WM after the last step.
        dual_residual: the relative change of V in the last step.
        steps: the number of steps taken.
        status: a `Status` value, as an int32 scalar.
        history: float[max_steps, 2], both residuals after each step, padded with NaN.
    """

    weights: Array
    objective: Array
    primal_residual: Array
    dual_residual: Array
    steps: Array
    status: Array
    history: Array


def warn_if_not_converged(solution: Solution) -> None:
    """Log a warning unless the status is `Status.CONVERGED`.

    Args:
        solution: the result of one solve, outside `jit` and `vmap`.
    """
    status = int(solution.status)
    if status == Status.NON_FINITE:
        logger.warning("ADMM produced a non-finite value. Check x and y for NaN or infinity.")
    elif status == Status.OUT_OF_STEPS:
        residual = max(solution.primal_residual, solution.dual_residual)
        logger.warning(
            f"ADMM reached max_steps={solution.steps} with a residual of {residual:.1e}, so the "
            "weights are approximate. Raise max_steps or tol."
        )
