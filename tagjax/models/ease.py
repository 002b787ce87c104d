"""EASE: Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", 2019."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from jax import Array
from jax.typing import DTypeLike
from scipy import sparse

from tagjax.core import memory
from tagjax.core.model import Info, Model, Space
from tagjax.core.run import Run
from tagjax.core.settings import setting
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded
from tagjax.errors import TagjaxError
from tagjax.ops.products import matmul
from tagjax.ops.tag_regression import TagRegression, prepare_tag_regression
from tagjax.training.fit import search_hyperparameter

_PENALTIES = tuple(10 * 2.0**power for power in range(-6, 7))
_DISCOUNTS = (0.0, 0.1, 0.2)


@dataclass(frozen=True, kw_only=True)
class EASE(Model):
    """A ridge regression of each tag on all the others.

    P = (XᵀX + Λ)⁻¹, B = I − P·diag(1/P_jj), and the scores are XB.

    Attributes:
        penalty: λ, or None to choose it on validation items.
        frequency_penalty: c in Λ_jj = λ + c·(XᵀX)_jj.
        length_weight: β. An item with n tags has weight n^−β, scaled to a mean of 1 over pairs.
        popularity_discount: γ, or None to choose it. The score of a tag that n items have is scaled
            by (1 + n)^−γ, since the penalty shrinks a rare tag's weights most.
    """

    penalty: float | None = setting(None, above=0)
    frequency_penalty: float = setting(0.4, least=0)
    length_weight: float = setting(0.5, least=0)
    popularity_discount: float | None = setting(None, least=0)

    space: ClassVar[Space] = {
        "penalty": _PENALTIES[4:9],
        "length_weight": (0.0, 0.25, 0.5, 0.75, 1.0),
        "frequency_penalty": (0.0, 0.1, 0.2, 0.4, 0.8),
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "plain": {"frequency_penalty": 0.0, "length_weight": 0.0, "popularity_discount": 0.0}
    }

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Solve the regression, selecting the settings that are None on `run.validation`.

        Args:
            key: unused.
            data: the training items.
            run: the validation items.

        Returns:
            The parameters "weights", float32[N, N], and "scales", float32[N]; and the settings.
        """
        matrix_count = 4 if self.penalty is None else 3
        memory.require_memory(
            matrix_count * 4.0 * data.n_tags**2,
            f"ease on {data.n_tags:,} tags",
            "Drop rare tags with --min-tag-count, or choose blend.",
        )
        solve = self.prepare_solver(data.tags)
        penalties = _PENALTIES if self.penalty is None else [self.penalty]
        discounts = _DISCOUNTS if self.popularity_discount is None else [self.popularity_discount]

        def make_params(weights: Array, discount: float) -> Params:
            return {
                "weights": weights,
                "scales": np.float32((1.0 + data.items_per_tag) ** -discount),
            }

        def fit_penalty(penalty: float) -> Params:
            return make_params(solve(penalty).weights, discounts[len(discounts) // 2])

        penalty, solved = search_hyperparameter(self, fit_penalty, penalties, data, run)
        fit_discount = partial(make_params, solved["weights"])
        discount, params = search_hyperparameter(self, fit_discount, discounts, data, run)
        return params, {"chosen": {"penalty": penalty, "popularity_discount": discount}}

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N]: the known tags times B, with each column's popularity discount."""
        return matmul(batch.tags, params["weights"]) * params["scales"]

    def compute_item_weights(self, tags: sparse.csr_array) -> np.ndarray:
        """Return float32[M]: n^−β for each item with n tags, scaled to mean 1 over the pairs."""
        lengths = np.diff(tags.indptr)
        weights = np.maximum(lengths, 1.0) ** -self.length_weight
        return (weights * lengths.sum() / (weights @ lengths)).astype(np.float32)

    def prepare_solver(
        self, tags: sparse.csr_array, dtype: DTypeLike = np.float32
    ) -> Callable[[float], TagRegression]:
        """Do the work that the regressions for all values of λ share.

        Args:
            tags: binary [M, N].
            dtype: the dtype of B.

        Returns:
            A function from λ to B and the diagonal of P.
        """
        item_weights = self.compute_item_weights(tags)
        solve_regression = prepare_tag_regression(tags, item_weights, dtype)
        frequency_penalties = self.frequency_penalty * (item_weights @ tags)

        def solve(penalty: float) -> TagRegression:
            regression = solve_regression(penalty + frequency_penalties)
            if not 0 < np.min(np.asarray(regression.diagonal)) < np.inf:
                raise TagjaxError(
                    f"The tags' Gram matrix is not positive definite in float32 with "
                    f"penalty={penalty:g}. Raise the setting penalty."
                )
            return regression

        return solve
