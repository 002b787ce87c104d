"""How frequent a tag is, and how much input the query has."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.models.blend.query import CandidateSet, Proposal, Query, TrainingSet
from tagjax.models.blend.scorers import base


@dataclass(frozen=True)
class Priors(base.Scorer):
    """Tag frequencies, overall and under the query's label, and the size of the query.

    Attributes:
        tags_per_label: how many of a label's most frequent tags it proposes.
        proposal_weight: the weight of P(tag | label) in the retrieval score.
        known_per_hidden_tag: the number of known tags for each tag that is expected to be missing.
    """

    tags_per_label: int = 32
    proposal_weight: float = 0.1
    known_per_hidden_tag: int = 4

    name: ClassVar[str] = "priors"

    def fit(self, data: TrainingSet) -> Params:
        """Return the most frequent tags of each label, if the data has labels."""
        if not data.items.n_labels:
            return {}
        reciprocal_counts = sparse.diags_array(1 / (1 + data.labels.sum(axis=0)))
        conditionals = sparse.csr_array(reciprocal_counts @ data.labels.T @ data.items.tags)
        return {"top_tags_by_label": base.select_top_entries(conditionals, self.tags_per_label)}

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the most frequent tags of the query's label."""
        if "top_tags_by_label" not in params:
            return Proposal()
        ids, conditionals = base.gather_entries(params["top_tags_by_label"], query.label)
        scores = self.proposal_weight * conditionals * (query.label >= 0)
        return Proposal(tags=PaddedSparseRows(ids, scores))

    def compute_signals(
        self, params: Params, query: Query, candidates: CandidateSet
    ) -> base.Signals:
        """Return logarithms of counts, and which inputs the query has."""
        hidden_tag_count = jnp.maximum(query.known_tag_count // self.known_per_hidden_tag, 1)
        signals = {
            "tag_frequency": jnp.log1p(query.count_other_items(candidates.ids)),
            "known_tag_count": jnp.log1p(query.known_tag_count),
            "is_untagged": query.known_tag_count == 0,
            "hidden_tag_count": jnp.log(hidden_tag_count),
        }
        if query.word_count is not None:
            signals["word_count"] = jnp.log1p(query.word_count)
        if candidates.label is not None:
            signals["has_label"] = query.label >= 0
        return signals
