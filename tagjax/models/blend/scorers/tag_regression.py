"""EASE: a regression from the known tags."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import Sparse
from tagjax.models.blend.query import ItemChanges, QueryBatch, TrainingSet
from tagjax.models.blend.scorers import incremental
from tagjax.models.blend.scorers.regression import Predictions, Regression
from tagjax.models.ease import EASE
from tagjax.ops.products import matmul
from tagjax.ops.sparse import sum_rows, to_dense


@dataclass(frozen=True)
class TagRegression(Regression):
    """Weighted EASE on the tags that have a dense column.

    Attributes:
        penalty: EASE's λ.
        min_denominator: the lower bound of 1 − w·xᵀPx in the leave-one-out update.
    """

    penalty: float = 10.0
    min_denominator: float = 0.01

    name: ClassVar[str] = "tag_regression"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return EASE's weights B, the diagonal of P = (XᵀX + Λ)⁻¹, and the item weights."""
        if not data.dense_tags.nnz:
            return None
        ease = EASE()
        weights, diagonal = ease.prepare_solver(data.dense_tags, jnp.float16)(self.penalty)
        item_weights = ease.compute_item_weights(data.dense_tags)
        return {"weights": weights, "diagonal": diagonal, "item_weights": item_weights}

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Add and remove the items in closed form. The other items' weights and Λ stay."""
        ease, kept_rows = EASE(), changes.kept_rows
        added, removed = changes.added.dense_tags, changes.removed.dense_tags
        previous_weights = params["item_weights"][: len(kept_rows) + removed.shape[0]]
        added_weights = ease.compute_item_weights(data.dense_tags)[len(kept_rows) :]
        updated = incremental.update_ease(
            params,
            sparse.vstack([added, removed], "csr"),
            np.concatenate([added_weights, -np.delete(previous_weights, kept_rows)]),
            self.penalty + ease.frequency_penalty * (added_weights @ added),
        )
        item_weights = np.concatenate([previous_weights[kept_rows], added_weights])
        return updated | {"item_weights": incremental.pad_items(item_weights)}

    def prepare_batch(self, params: Params, queries: QueryBatch) -> Predictions:
        """Return EASE's scores without each query's training item.

        Removing an item x of weight w turns P into P + γuuᵀ, where u = Px and
        γ = w / (1 − w·xᵀu). Since u = diag(P)·(x − xB), no product with P is needed.
        """
        diagonal, hidden, rows = params["diagonal"], queries.hidden_tags, queries.left_out.row
        scores = matmul(queries.known_tags, params["weights"])
        fitted = scores if hidden is None else scores + matmul(hidden, params["weights"])

        def multiply_by_u(tags: Sparse) -> Array:
            u = (1 - fitted[tags.row, tags.col]) * diagonal[tags.col]
            return sum_rows(tags, tags.value * u)[:, None]

        known_product = multiply_by_u(queries.known_tags)
        item_product, residuals = known_product, -fitted
        if hidden is not None:
            item_product += multiply_by_u(hidden)
            residuals += to_dense(hidden, len(diagonal))
        item_weight = (params["item_weights"][rows] * (rows >= 0))[:, None]
        gamma = item_weight / jnp.maximum(1 - item_weight * item_product, self.min_denominator)
        corrected = scores - gamma * known_product * residuals
        return {"tags": corrected / (1 + gamma * residuals**2 * diagonal)}
