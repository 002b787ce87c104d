"""Pure JAX building blocks."""

from tagjax.ops.admm import group_lasso_admm
from tagjax.ops.losses import prior_distance, smoothed_cross_entropy
from tagjax.ops.metrics import ranking_metrics
from tagjax.ops.platform import jit
from tagjax.ops.products import matmul
from tagjax.ops.ranking import top_k
from tagjax.ops.scatter import gather_rows, scatter_add
from tagjax.ops.sparse import to_dense

__all__ = [
    "gather_rows",
    "group_lasso_admm",
    "jit",
    "matmul",
    "prior_distance",
    "ranking_metrics",
    "scatter_add",
    "smoothed_cross_entropy",
    "to_dense",
    "top_k",
]
