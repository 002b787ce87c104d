"""The values that blend passes to its scorers.

In all shapes, B is the batch size, N the number of tags, D the number of tags that have a dense
column, and C the number of candidates.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Batch, Encoded, Sparse
from tagjax.models.knn import SearchQuery


class TrainingSet(NamedTuple):
    """The training items, with the derived values that several scorers need.

    Attributes:
        items: the tagged items.
        dense_tags: binary [items, D], the columns of the most frequent tags.
        labels: one-hot [items, labels], with an empty row where the label is unknown.
        search_space: the result of `knn.fit_search_space`.
    """

    items: Encoded
    dense_tags: sparse.csr_array
    labels: sparse.csr_array
    search_space: Params


class ItemChanges(NamedTuple):
    """How a training set differs from the one on which a scorer was last fitted or updated.

    An edited item is removed and added again. Existing tags, words, labels and dense columns keep
    their ids, and new ones follow them. Both sets below have the new numbers of columns.

    Attributes:
        kept_rows: int[kept], the previous row of each leading item of the new training set.
        added: the remaining items of the new training set.
        removed: the previous items that are not in `kept_rows`.
    """

    kept_rows: np.ndarray
    added: TrainingSet
    removed: TrainingSet


class LeaveOneOutItem(NamedTuple):
    """The training items that queries were made from. Every scorer excludes them.

    Attributes:
        row: int32[B], the index among the training items, or -1 for a new item.
        label: int32[B], that item's label, or -1.
    """

    row: Array
    label: Array


class QueryBatch(NamedTuple):
    """B queries, for the scorers that compute one matrix product for the whole batch.

    Attributes:
        batch: the inputs.
        search: the same inputs, weighted for similarity search.
        left_out: the training items to exclude.
        known_tags: [B, D], the tags that the queries show.
        hidden_tags: [B, D], the other tags of the excluded items; None except in training.
    """

    batch: Batch
    search: SearchQuery
    left_out: LeaveOneOutItem
    known_tags: Sparse
    hidden_tags: Sparse | None


class Query(NamedTuple):
    """One query.

    Attributes:
        search: its weighted tags, its words and its feature cosines.
        known_tags: its rarest tags, rarest first.
        mentions: the tags that its text names, with weighted counts; None without text.
        known_tag_count: int32[], the number of its tags.
        word_count: int32[], the number of its distinct known words; None without text.
        label: int32[], or -1 if it is unknown.
        left_out: the training item to exclude.
        hidden_mask: float32[N], 1 at that item's hidden tags; None except in training.
        drop_rates: float32[N], the fraction of its items that each tag loses to `rebalancing`;
            None except in training.
        tag_counts: float32[N], the number of training items that have each tag.
        dense_columns: int32[N], each tag's dense column, or -1.
        prepared: this query's row of the scorer's own `prepare_batch` result.
        embedding_space: the training items' embeddings; None without an embedder.
    """

    search: SearchQuery
    known_tags: PaddedSparseRows
    mentions: PaddedSparseRows | None
    known_tag_count: Array
    word_count: Array | None
    label: Array
    left_out: LeaveOneOutItem
    hidden_mask: Array | None
    drop_rates: Array | None
    tag_counts: Array
    dense_columns: Array
    prepared: Any = None
    embedding_space: Params | None = None

    @property
    def is_training_item(self) -> Array:
        """float32[]: 1 if a training item is excluded, else 0."""
        return (self.left_out.row >= 0).astype(np.float32)

    def get_hidden_mask(self, tags: Array) -> Array | float:
        """Return 1 where the excluded item has a tag of `tags` that the query hides, else 0."""
        return 0.0 if self.hidden_mask is None else self.hidden_mask[tags]

    def get_drop_rates(self, tags: Array) -> Array | float:
        """Return the fraction of its items that each of `tags` loses to `rebalancing`."""
        return 0.0 if self.drop_rates is None else self.drop_rates[tags]

    def count_other_items(self, tags: Array) -> Array:
        """Return how many items have each of `tags`, without the excluded and dropped ones."""
        return self.tag_counts[tags] - self.get_hidden_mask(tags) - (self.get_drop_rates(tags) > 0)


class Proposal(NamedTuple):
    """One scorer's terms of the retrieval score, by which the candidates are selected.

    Attributes:
        dense_scores: float32[D], added at the tags that have a dense column.
        tags: tag ids and the scores to add to them, of any one shape.
        label_scores: float32[labels], added to the scores that predict the label.
        state: intermediate results, which `compute_signals` receives as `candidates.state`.
    """

    dense_scores: Array | None = None
    tags: PaddedSparseRows | None = None
    label_scores: Array | None = None
    state: Any = None


class CandidateSet(NamedTuple):
    """The candidates of one query, in descending order of retrieval score.

    Attributes:
        ids: int32[C].
        scores: float32[C], the retrieval scores, which are at least 0.
        label: int32[], the query's label or else the predicted one; None if the data has none.
        state: the `state` of the scorer's own proposal.
        states: the `state` of every scorer's proposal, by the scorer's name.
    """

    ids: Array
    scores: Array
    label: Array | None
    state: Any = None
    states: Any = None
