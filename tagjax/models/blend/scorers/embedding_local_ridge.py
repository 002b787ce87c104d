"""A kernel ridge regression on the embeddings of each query's nearest items."""

import math
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from tagjax.core.types import Params
from tagjax.models import embedding_space
from tagjax.models.blend.query import CandidateSet, Query, TrainingSet
from tagjax.models.blend.scorers.base import Scorer, Signals
from tagjax.models.blend.scorers.local_ridge import solve_by_conjugate_gradients
from tagjax.models.blend.scorers.neighbors import NearestItems, Neighbors, build_tag_indicator
from tagjax.ops.linalg import exact_matmul


@dataclass(frozen=True)
class EmbeddingLocalRidge(Scorer):
    """The nonlinear counterpart of `EmbeddingRegression`, solved over the nearest items alone.

    The prediction for a tag is αᵀy, where y indicates the neighbors that have the tag, and
    (K + λI) α = k. K and k are the kernel (exp(γc) − 1) / (exp(γ) − 1) of the centered cosines c
    among the neighbors, and between them and the query. The excluded item is never a neighbor.

    Attributes:
        sharpness: γ.
        penalty: λ.
        step_count: the number of conjugate gradient steps.
    """

    sharpness: float = 1.5
    penalty: float = 0.4
    step_count: int = 8

    name: ClassVar[str] = "embedding_local_ridge"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return no parameters: the search space has the items' embeddings."""
        return None if data.items.embeddings is None else {}

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return the prediction's signed square root, and the closest voter's cosine."""
        nearest: NearestItems = candidates.states[Neighbors.name]
        assert query.embedding_space is not None
        neighbors = embedding_space.gather_centered_items(query.embedding_space, nearest.rows)
        neighbors *= (nearest.votes > 0)[:, None]
        cosines = jnp.sum(neighbors * query.search.centered_embeddings, axis=1)
        kernel = self._apply_kernel(exact_matmul(neighbors, neighbors.T))
        coefficients = solve_by_conjugate_gradients(
            kernel + self.penalty * jnp.eye(len(kernel)),
            self._apply_kernel(cosines),
            self.step_count,
        )
        has_tag = build_tag_indicator(nearest, candidates.ids, len(query.tag_counts))
        predictions = jnp.sum(coefficients[:, None] * has_tag, axis=0)
        return {
            self.name: jnp.sign(predictions) * jnp.sqrt(jnp.abs(predictions)),
            "max_voter_embedding_cosine": jnp.max(cosines[:, None] * has_tag, axis=0),
        }

    def _apply_kernel(self, cosines: Array) -> Array:
        return jnp.expm1(self.sharpness * cosines) / math.expm1(self.sharpness)
