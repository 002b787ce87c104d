"""The cosine between the embeddings of an item's text and of each tag's name."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Encoded
from tagjax.models.blend.query import CandidateSet, Proposal, Query, QueryBatch, TrainingSet
from tagjax.models.blend.scorers.base import Scorer, Signals
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.ranking import select_top_k_1d

_MIN_STD = 1e-3


class CosineStatistics(NamedTuple):
    """The mean, standard deviation and maximum of one query's cosines with all names."""

    mean: Array
    std: Array
    max: Array


@dataclass(frozen=True)
class NameEmbeddings(Scorer):
    """Proposes the tags whose name means what the text is about. It needs no tagged item.

    Attributes:
        proposal_count: the number of tags that are proposed.
        proposal_weight: the sum of their terms in the retrieval score.
        proposal_sharpness: the terms are a softmax of this multiple of the cosines' z-scores.
        prior_count: a tag's typical cosine counts this many items at the mean of all tags.
    """

    proposal_count: int = 16
    proposal_weight: float = 0.4
    proposal_sharpness: float = 1.5
    prior_count: float = 3.0

    name: ClassVar[str] = "name_embeddings"
    evidence_signals: ClassVar[tuple[str, ...]] = ("name_cosine",)

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the names' embeddings, and their cosines with all items and with their own."""
        names = data.items.names
        if names is None or names.embeddings is None:
            return None
        mean_cosines = names.embeddings @ data.search_space["embedding_space"]["mean"]
        sums, counts = _sum_own_cosines(data.items, names.embeddings)
        overall_mean = sums.sum() / np.maximum(counts.sum(), 1)
        return {
            "embeddings": names.embeddings.astype(np.float16),
            "mean_cosines": mean_cosines,
            "own_cosine_sums": sums + self.prior_count * overall_mean,
            "own_cosine_counts": counts + self.prior_count,
        }

    def prepare_batch(self, params: Params, queries: QueryBatch) -> Array:
        """Return float32[B, N], the cosines, which are 0 for a query with no text."""
        embeddings = queries.batch.embeddings
        assert embeddings is not None
        return exact_matmul(embeddings, params["embeddings"].astype(jnp.float32).T)

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the tags with the largest cosines."""
        cosines = query.prepared
        top_cosines, ids = select_top_k_1d(cosines, self.proposal_count)
        std = jnp.maximum(cosines.std(), _MIN_STD)
        weights = jax.nn.softmax(self.proposal_sharpness * top_cosines / std) * (top_cosines > 0)
        statistics = CosineStatistics(cosines.mean(), std, top_cosines[0])
        return Proposal(
            tags=PaddedSparseRows(ids, self.proposal_weight * weights), state=statistics
        )

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return the cosine, and how it compares with those of other names and of other items.

        "typical_name_cosine" is the name's mean cosine with the tag's other items. It is low for a
        name that describes its items badly, such as an abbreviation.
        """
        statistics: CosineStatistics = candidates.state
        ids = candidates.ids
        cosines, is_own = query.prepared[ids], query.get_hidden_mask(ids)
        has_text = cosines != 0
        own_sums = params["own_cosine_sums"][ids] - is_own * cosines
        typical_cosines = own_sums / (params["own_cosine_counts"][ids] - is_own)
        return {
            "name_cosine": cosines,
            "name_cosine_gap": cosines - statistics.max,
            "name_cosine_z_score": (cosines - statistics.mean) / statistics.std,
            "name_cosine_excess": (cosines - params["mean_cosines"][ids]) * has_text,
            "typical_name_cosine": typical_cosines * has_text,
        }


def _sum_own_cosines(items: Encoded, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each tag, the sum of its name's cosines with its items, and how many have text."""
    assert items.embeddings is not None
    used_tags = np.flatnonzero(items.items_per_tag)
    embedding_sums = items.tags[:, used_tags].T @ items.embeddings
    sums = np.zeros(items.n_tags, np.float32)
    sums[used_tags] = np.einsum("te,te->t", embedding_sums, names[used_tags])
    return sums, items.tags.T @ items.embeddings.any(axis=1).astype(np.float32)
