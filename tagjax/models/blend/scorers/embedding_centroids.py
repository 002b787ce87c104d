"""The cosine between an item's embedding and the mean embedding of each tag's items."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from tagjax.core.types import Params
from tagjax.models.blend.query import CandidateSet, Query, TrainingSet
from tagjax.models.blend.scorers.base import Scorer, Signals
from tagjax.models.blend.scorers.regression import assign_dense_columns

# A shorter sum of unit vectors is only the rounding error that remains of the excluded item.
_MIN_SUM_NORM = 0.05


@dataclass(frozen=True)
class EmbeddingCentroids(Scorer):
    """Compares the centered embedding with each candidate's centroid.

    Unlike a regression's prediction, the cosine does not shrink for a tag with few items.
    """

    name: ClassVar[str] = "embedding_centroids"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the "centroids" of the tags that have items, and each tag's index in "rows"."""
        items = data.items
        if items.embeddings is None or not items.tags.nnz:
            return None
        space, counts = data.search_space["embedding_space"], items.items_per_tag
        used_tags = np.flatnonzero(counts)
        weights = items.tags[:, used_tags].T @ sparse.diags_array(space["scales"])
        sums = weights @ items.embeddings - np.outer(weights.sum(axis=1), space["mean"])
        centroids = (sums / counts[used_tags, None].astype(np.float32)).astype(np.float16)
        return {"centroids": centroids, "rows": assign_dense_columns(counts, len(counts))}

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return the cosine with the centroid of the other items, and its gap to the best one."""
        embedding, ids = query.search.centered_embeddings, candidates.ids
        assert embedding is not None
        centroids = params["centroids"][params["rows"][ids]].astype(jnp.float32)
        is_own = jnp.broadcast_to(query.get_hidden_mask(ids), ids.shape)
        sums = centroids * query.tag_counts[ids, None] - is_own[:, None] * embedding
        norms = jnp.linalg.norm(sums, axis=1)
        cosines = jnp.sum(sums * embedding, axis=1) / jnp.maximum(norms, _MIN_SUM_NORM)
        cosines *= (norms > _MIN_SUM_NORM) & (query.count_other_items(ids) > 0)
        return {"centroid_cosine": cosines, "centroid_cosine_gap": cosines - cosines.max()}
