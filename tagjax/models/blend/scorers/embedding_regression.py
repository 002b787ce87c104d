"""A ridge regression from the text's embedding."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from tagjax.core.types import Params
from tagjax.models.blend.query import QueryBatch, TrainingSet
from tagjax.models.blend.scorers import regression
from tagjax.ops.linalg import exact_matmul


@dataclass(frozen=True)
class EmbeddingRegression(regression.Regression):
    """Ridge regression from the embedding to tags and labels.

    The system has only E unknowns for each column, so NumPy solves it without a compilation.

    Attributes:
        penalty: the ridge penalty λ.
    """

    penalty: float = 1.0

    name: ClassVar[str] = "embedding_regression"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the weights by target, and (XᵀX + λI)⁻¹, from which a leverage is computed."""
        x = data.items.embeddings
        if x is None or not data.items.tags.nnz:
            return None
        inverse = np.linalg.inv(x.T @ x + self.penalty * np.eye(x.shape[1])).astype(np.float32)
        weights = {
            target: (inverse @ (y.T @ x).T).astype(np.float16)
            for target, y in regression.get_targets(data).items()
        }
        return {"weights": weights, "inverse": inverse}

    def prepare_batch(self, params: Params, queries: QueryBatch) -> regression.Predictions:
        """Return the predictions without each query's training item."""
        x = queries.batch.embeddings
        assert x is not None
        fitted = {
            target: exact_matmul(x, weights.astype(jnp.float32))
            for target, weights in params["weights"].items()
        }
        # These leverages are indexed by query, and not by training item.
        leverages = jnp.sum(exact_matmul(x, params["inverse"]) * x, axis=1)
        rows = jnp.where(queries.left_out.row >= 0, jnp.arange(len(x)), -1)
        by_query = queries._replace(left_out=queries.left_out._replace(row=rows))
        return regression.remove_item_influence(fitted, leverages, by_query, x.any(axis=1))
