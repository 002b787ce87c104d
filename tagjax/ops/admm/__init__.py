"""Multi-output ridge regression with an overlapping group lasso, solved by ADMM.

    minimise ‖XW − Y‖² + β‖W‖² + Σ_i Σ_j α_j ‖W[i, g_j]‖₂

The split variable V holds a copy of each column of W for each group that contains the column.
Public functions return W as [features, columns]. Internal arrays are transposed, to
[columns or pairs, features], so that copying and summing columns moves contiguous rows.
"""

from tagjax.ops.admm.factorisation import Factor, factorise, factorise_gram, solve_ridge
from tagjax.ops.admm.pairs import Pairs
from tagjax.ops.admm.solution import Solution, Status, warn_if_not_converged
from tagjax.ops.admm.solver import group_lasso_admm, solve, solve_path

__all__ = [
    "Factor",
    "Pairs",
    "Solution",
    "Status",
    "factorise",
    "factorise_gram",
    "group_lasso_admm",
    "solve",
    "solve_path",
    "solve_ridge",
    "warn_if_not_converged",
]
