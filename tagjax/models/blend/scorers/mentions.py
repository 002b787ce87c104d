"""Tags whose names occur in the title or text."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data import text
from tagjax.data.batch import Encoded
from tagjax.models.blend.query import CandidateSet, ItemChanges, Proposal, Query, TrainingSet
from tagjax.models.blend.scorers import base


@dataclass(frozen=True)
class Mentions(base.Scorer):
    """Whether the text names a tag, and how often such a mention was correct in training.

    Precision is estimated for each tag at each level of the title-weighted count. By default the
    levels are: a partial match, whole matches in the text, a partial match in the title or repeated
    ones in the text, and a whole match in the title.

    Attributes:
        title_weight: the count of one mention in the title.
        stem_count: how many stems of each name are looked up among the query's words.
        level_bounds: the lowest count of each level after the first.
        default_priors: for each level, the precision of a tag's first mention without training.
        default_prior_weight: the number of tags that `default_priors` count as, when they are
            averaged with the precisions of the tags that the training items mention.
        proposal_weight: the weight of the precision in the retrieval score.
    """

    title_weight: float = text.TITLE_WEIGHT
    stem_count: int = 3
    level_bounds: tuple[float, ...] = (1, text.TITLE_WEIGHT / 2, text.TITLE_WEIGHT)
    default_priors: tuple[float, ...] = (0.03, 0.1, 0.2, 0.3)
    default_prior_weight: float = 2_000
    proposal_weight: float = 0.5

    name: ClassVar[str] = "mentions"
    evidence_signals: ClassVar[tuple[str, ...]] = ("mention_count",)

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the names' stems, mention counts float32[levels, N] and the levels' priors."""
        items = data.items
        if items.mentions is None:
            return None
        assert items.names is not None
        name_stems = base.select_top_entries(items.names.encode_stems(), self.stem_count)
        return {"name_stems": name_stems} | self._count_mentions(items)

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params | None:
        """Count again. The stems of a vocabulary's names are known from the start, and stay."""
        items = data.items
        if items.includes_unused_tags and items.n_tags == len(params["name_stems"]["ids"]):
            return self._count_mentions(items)
        return self.fit(data)

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the mentioned tags by the precision of their mentions."""
        assert query.mentions is not None
        precision = self._estimate_precision(params, query, *query.mentions)
        return Proposal(tags=PaddedSparseRows(query.mentions.ids, self.proposal_weight * precision))

    def compute_signals(
        self, params: Params, query: Query, candidates: CandidateSet
    ) -> base.Signals:
        """Return statistics of the mentions of the whole name, and of the tf-idf of its stems."""
        assert query.mentions is not None and query.search.words is not None
        tags = candidates.ids
        counts = base.match_weights(query.mentions, tags).sum(axis=-1)
        true_positives = params["true_positive_counts"][:, tags].sum(axis=0)
        true_positives -= query.get_hidden_mask(tags) * (counts > 0)
        # If the text is withheld, the excluded item cannot be subtracted, so recall is then unused.
        recall = true_positives / (query.count_other_items(tags) + 1)
        item_counts = params["mention_counts"][:, tags].sum(axis=0)
        stems = base.gather_entries(params["name_stems"], tags)
        valid_mask = stems.weights > 0
        tfidf = base.match_weights(query.search.words, stems.ids).sum(axis=-1) * valid_mask
        stem_counts = jnp.maximum(valid_mask.sum(axis=1), 1)
        return {
            "mention_count": jnp.log1p(counts),
            "is_in_title": counts >= self.title_weight,
            "body_mention_count": jnp.log1p(counts % self.title_weight),
            "mention_precision": jnp.sqrt(self._estimate_precision(params, query, tags, counts)),
            "mention_true_positives": jnp.log1p(true_positives),
            "mention_frequency": jnp.log1p((item_counts - query.is_training_item) * (counts > 0)),
            "mention_recall": recall * (query.search.words.weights.max() > 0),
            "stem_fraction": jnp.sum(tfidf > 0, axis=1) / stem_counts,
            "max_stem_tfidf": tfidf.max(axis=1),
            "min_stem_tfidf": jnp.min(tfidf, 1, where=valid_mask, initial=1) * valid_mask[:, 0],
            "stem_count": stem_counts,
        }

    def _count_mentions(self, items: Encoded) -> Params:
        assert items.mentions is not None
        mention_counts = self._count_by_level(items.mentions)
        true_positive_counts = self._count_by_level(items.mentions * items.tags)
        precision_sums = np.sum(true_positive_counts / np.maximum(mention_counts, 1), axis=1)
        precision_sums += self.default_prior_weight * np.array(self.default_priors)
        tag_counts = np.count_nonzero(mention_counts, axis=1) + self.default_prior_weight
        return {
            "mention_counts": mention_counts,
            "true_positive_counts": true_positive_counts,
            "priors": np.float32(precision_sums / tag_counts),
        }

    def _count_by_level(self, mentions: sparse.csr_array) -> np.ndarray:
        """float32[levels, N], the number of items that mention each tag at each level."""
        shape = (len(self.level_bounds) + 1, mentions.shape[1])
        levels = np.searchsorted(self.level_bounds, mentions.data, side="right")
        indices = np.ravel_multi_index((levels, mentions.indices), shape)
        return np.float32(np.bincount(indices, minlength=shape[0] * shape[1]).reshape(shape))

    def _estimate_precision(
        self, params: Params, query: Query, tags: Array, counts: Array
    ) -> Array:
        """The fraction of mentions of the same level in other training items that were correct."""
        levels = sum((counts >= bound).astype(int) for bound in self.level_bounds)
        left_out_mentions = query.is_training_item * (counts > 0)
        mention_counts = params["mention_counts"][levels, tags] - left_out_mentions
        true_positives = params["true_positive_counts"][levels, tags]
        true_positives -= left_out_mentions * query.get_hidden_mask(tags)
        return (true_positives + params["priors"][levels]) / (mention_counts + 1) * (counts > 0)
