"""Tags whose names are spelled like those of the known tags."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.csr import normalize_rows
from tagjax.models.blend.query import CandidateSet, ItemChanges, Proposal, Query, TrainingSet
from tagjax.models.blend.scorers import base


@dataclass(frozen=True)
class NameSimilarity(base.Scorer):
    """The cosine of idf-weighted character n-grams between tag names.

    Attributes:
        similar_name_count: how many similar names are stored for each tag.
        min_similarity: cosines up to this value are dropped.
        max_names_per_gram: n-grams of more names are skipped. They carry little information, and
            would make the comparison quadratic.
        proposal_weight: the weight of the squared cosine in the retrieval score.
    """

    similar_name_count: int = 12
    min_similarity: float = 0.25
    max_names_per_gram: int = 300
    proposal_weight: float = 0.05

    name: ClassVar[str] = "name_similarity"
    evidence_signals: ClassVar[tuple[str, ...]] = ("max_name_similarity",)

    def fit(self, data: TrainingSet) -> Params:
        """Return the most similar names of each tag."""
        assert data.items.names is not None
        grams = data.items.names.encode_ngrams()
        name_counts = np.bincount(grams.indices)
        idf = np.log1p(data.items.n_tags / name_counts)
        vectors = normalize_rows(grams @ sparse.diags_array(idf))
        vectors = vectors[:, np.flatnonzero(name_counts <= self.max_names_per_gram)]
        cosines = vectors @ vectors.T
        is_off_diagonal = cosines.indices != cosines.tocoo().row
        cosines.data *= (cosines.data > self.min_similarity) & is_off_diagonal
        cosines.eliminate_zeros()
        return {"similar_names": base.select_top_entries(cosines, self.similar_name_count)}

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Compare the names again only if there are new ones."""
        has_new_tags = data.items.n_tags > len(params["similar_names"]["ids"])
        return self.fit(data) if has_new_tags else params

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the names that are similar to a known tag's."""
        ids, cosines = base.gather_entries(params["similar_names"], query.known_tags.ids)
        cosines *= (query.known_tags.weights > 0)[:, None]
        return Proposal(
            tags=PaddedSparseRows(ids, self.proposal_weight * cosines**2),
            state=PaddedSparseRows(ids.ravel(), cosines.ravel()),
        )

    def compute_signals(
        self, params: Params, query: Query, candidates: CandidateSet
    ) -> base.Signals:
        """Return the maximum, and the square root of the sum, over the known tags."""
        cosines = base.match_weights(candidates.state, candidates.ids)
        return {
            "max_name_similarity": cosines.max(axis=1),
            "sum_name_similarity": jnp.sqrt(cosines.sum(axis=1)),
        }
