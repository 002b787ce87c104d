"""The votes of the nearest training items."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import round_up_to_capacity
from tagjax.models import knn
from tagjax.models.blend.query import CandidateSet, ItemChanges, Proposal, Query, TrainingSet
from tagjax.models.blend.rebalancing import hash_to_uniform
from tagjax.models.blend.scorers import incremental
from tagjax.models.blend.scorers.base import Scorer, Signals, match_weights, scatter_columns
from tagjax.ops.inverted_index import POSTING_BLOCK_SIZE, gather_top_postings
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.ranking import select_top_k_1d

_SHORT_LIST_WIDTH = 8


class NearestItems(NamedTuple):
    """The K nearest training items of one query.

    Attributes:
        rows: int32[K], their indices.
        tag_cosines: float32[K], by idf-weighted tags.
        content_cosines: float32[K], by words plus by features.
        votes: float32[K], the squared similarities, normalized.
        tags: [K, 8] or [K, 32], their tags. In a `Proposal`, those that `rebalancing` drops have
            weight 0.
        tag_counts: float32[K], the number of their tags, from 1 to 32.
    """

    rows: Array
    tag_cosines: Array
    content_cosines: Array
    votes: Array
    tags: PaddedSparseRows
    tag_counts: Array


@dataclass(frozen=True)
class Neighbors(Scorer):
    """The nearest items by tags, words and features vote for their tags and labels.

    Attributes:
        neighbor_count: K.
        max_tag_postings: the number of postings that a query reads from the tag index.
        max_word_postings: the same for the word index.
        max_postings_per_word: a query reads its words by descending tf-idf, and of each this many
            postings with the highest tf-idf. With None it reads whole lists, the shortest first.
        proposal_weight: the weight of the votes in the retrieval score.
    """

    neighbor_count: int = 64
    max_tag_postings: int = 16_384
    max_word_postings: int = 4_096
    max_postings_per_word: int | None = 512
    proposal_weight: float = 0.5

    name: ClassVar[str] = "neighbors"
    evidence_signals: ClassVar[tuple[str, ...]] = ("max_tag_cosine", "max_content_cosine")

    def fit(self, data: TrainingSet) -> Params:
        """Return the inverted indices and, if the data has labels, each item's label."""
        params = knn.build_item_index(data.items, data.search_space["tag_idf"])
        # Its length is the width of the neighbors' tag lists. Less padding makes a query faster.
        has_few_tags = data.items.tags_per_item.max() <= _SHORT_LIST_WIDTH
        params["width_marker"] = np.zeros(
            _SHORT_LIST_WIDTH if has_few_tags else POSTING_BLOCK_SIZE, bool
        )
        if data.items.n_labels:
            params["item_labels"] = data.items.label
            params["label_ids"] = np.arange(data.items.n_labels, dtype=np.int32)
        return params

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Insert the new items' words into their index, and rebuild the small indices of tags."""
        updated = self.fit(data._replace(items=replace(data.items, words=None)))
        item_capacity = round_up_to_capacity(len(data.items))
        updated["item_tags"] = incremental.pad_postings(updated["item_tags"], item_capacity)
        updated["tag_postings"] = incremental.pad_postings(updated["tag_postings"])
        added_words = changes.added.items.words
        if added_words is not None:
            postings = incremental.update_postings(params["word_postings"], added_words, changes)
            updated["word_postings"] = incremental.pad_postings(postings)
        if "item_labels" in updated:
            updated["item_labels"] = incremental.pad_items(updated["item_labels"], -1)
        return updated

    def find_nearest_items(self, params: Params, query: Query) -> NearestItems:
        """Return the training items with the highest sum of cosines, except `query.left_out`."""
        tag_cosines, content_cosines = knn.compute_similarities(
            params,
            query.search,
            self.max_tag_postings,
            self.max_word_postings,
            self.max_postings_per_word,
        )
        is_left_out = jnp.arange(len(tag_cosines)) == query.left_out.row
        similarities = jnp.where(is_left_out, -jnp.inf, tag_cosines + content_cosines)
        top_similarities, rows = select_top_k_1d(similarities, self.neighbor_count)
        tag_cosines = jnp.maximum(tag_cosines[rows], 0) * (top_similarities > 0)
        content_cosines = jnp.maximum(content_cosines[rows], 0) * (top_similarities > 0)
        votes = knn.normalize_votes(tag_cosines + content_cosines, 2)
        tags = gather_top_postings(params["item_tags"], rows, len(params["width_marker"]))
        tag_counts = jnp.maximum(tags.weights.sum(axis=1), 1)
        return NearestItems(rows, tag_cosines, content_cosines, votes, tags, tag_counts)

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the neighbors' tags and labels, weighted by their votes."""
        nearest = self.find_nearest_items(params, query)
        if query.drop_rates is not None:
            ids, weights = nearest.tags
            is_kept = _select_dropped_items(params, query, ids) != nearest.rows[:, None]
            nearest = nearest._replace(tags=PaddedSparseRows(ids, weights * is_kept))
        scores = self.proposal_weight * nearest.votes[:, None] * nearest.tags.weights
        label_scores = None
        if "item_labels" in params:
            labels = PaddedSparseRows(params["item_labels"][nearest.rows], nearest.votes)
            label_scores = match_weights(labels, params["label_ids"]).sum(axis=1)
        tags = PaddedSparseRows(nearest.tags.ids, scores)
        return Proposal(tags=tags, label_scores=label_scores, state=nearest)

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return the square root of the vote under seven weightings, and cosine statistics."""
        nearest: NearestItems = candidates.state
        tag_cosines, content_cosines = nearest.tag_cosines, nearest.content_cosines
        has_tag = build_tag_indicator(nearest, candidates.ids, len(query.tag_counts))
        tag_counts = nearest.tag_counts
        weightings = {
            "votes": nearest.votes,
            "votes_sharpened": knn.normalize_votes(tag_cosines + content_cosines, 6),
            "votes_by_tags": knn.normalize_votes(tag_cosines, 3),
            "votes_by_content": knn.normalize_votes(content_cosines, 3),
            "votes_by_product": knn.normalize_votes(tag_cosines * content_cosines, 1),
            "votes_per_tag": nearest.votes / tag_counts,
            "votes_by_overlap": knn.normalize_votes(tag_cosines * jnp.sqrt(tag_counts), 4),
        }
        weights = jnp.stack(list(weightings.values()))
        vote_scales: Array | float = 1.0
        if query.drop_rates is not None:
            is_kept = _select_dropped_items(params, query, candidates.ids) != nearest.rows[:, None]
            kept_weights = jnp.maximum(exact_matmul(weights, is_kept * 1.0), 1e-9)
            vote_scales = weights.sum(axis=1, keepdims=True) / kept_weights
        votes = exact_matmul(weights, has_tag) * vote_scales
        return dict(zip(weightings, jnp.sqrt(votes), strict=True)) | {
            "max_voter_tag_cosine": jnp.max(has_tag * tag_cosines[:, None], axis=0),
            "max_voter_content_cosine": jnp.max(has_tag * content_cosines[:, None], axis=0),
            "max_tag_cosine": tag_cosines.max(),
            "max_content_cosine": content_cosines.max(),
            "mean_tag_cosine": tag_cosines.mean(),
            "mean_content_cosine": content_cosines.mean(),
            "neighbor_tag_count": jnp.log1p(jnp.sum(nearest.votes * tag_counts)),
        }


def build_tag_indicator(nearest: NearestItems, tags: Array, tag_count: int) -> Array:
    """Return float32[K, len(tags)]: 1 where the neighbor has the tag. `tags` are distinct."""
    unused_column = len(tags)
    tag_columns = jnp.full(tag_count, unused_column).at[tags].min(jnp.arange(len(tags)))
    return scatter_columns(tag_columns[nearest.tags.ids], nearest.tags.weights, unused_column)


def _select_dropped_items(params: Params, query: Query, tags: Array) -> Array:
    """The row of the item that each of `tags` loses to rebalancing, or -1."""
    postings = params["tag_postings"]
    offsets = hash_to_uniform(query.left_out.row, tags) * query.tag_counts[tags]
    rows = postings["ids"][postings["start"][tags] + offsets.astype(jnp.int32)]
    return jnp.where(query.get_drop_rates(tags) > 0, rows, -1)
