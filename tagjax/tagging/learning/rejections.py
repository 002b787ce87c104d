"""Removing an item's rejected tags from its suggestions, and lowering them for similar items."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.csr import build_summed_csr, compute_offsets, resize_csr
from tagjax.data.encoder import Encoder
from tagjax.inference.scoring import Ranking
from tagjax.tagging.learning.feedback import Feedback
from tagjax.tagging.learning.item_keys import ItemKeys
from tagjax.tagging.learning.matching import MIN_EDITED_SIMILARITY, compute_overlaps

_EVIDENCE_WEIGHT = 4.0
_SIMILARITY_EXPONENT = 3
# An item that has only tags is recognized by them, because a query may have no id.
_MIN_IDENTICAL_TAG_SIMILARITY = 0.6
_MAX_PAIRS_PER_CHUNK = 2_000_000


class Comparison(NamedTuple):
    """B items against R reviewed items.

    Attributes:
        rows: the B items' rows among all that are compared.
        similarities: float32[B, R], from 0 to 1.
        is_same: bool[B, R], true for equal content, and for a similar item with the same id.
        may_be_same: bool[B, R], also true for nearly equal tags, if those are all that is known.
    """

    rows: slice
    similarities: np.ndarray
    is_same: np.ndarray
    may_be_same: np.ndarray


class RejectionFilter:
    """A model's `Feedback` in its tag ids.

    Args:
        feedback: the reviewed items.
        encoder: the model's encoder. Its aliases let a decision follow a renamed tag.
    """

    def __init__(self, feedback: Feedback, encoder: Encoder) -> None:
        self._feedback = feedback
        reviews = feedback.reviews
        self._tags = _encode_tags(encoder, [review.tags for review in reviews])
        self._accepted = _encode_tags(encoder, [review.accepted for review in reviews])
        self._rejected = _encode_tags(encoder, [review.rejected for review in reviews])
        self._words_by_column = feedback.words.T.tocsr()

    def count_required_ranks(self, k: int, min_count: int) -> int:
        """Return how many tags to rank, at least `min_count`, so that `k` remain after `apply`."""
        rank_count = k + int(np.diff(self._rejected.indptr).max(initial=0))
        return min(max(rank_count, min_count), self._rejected.shape[1])

    def apply(self, ranking: Ranking, keys: ItemKeys, queries: Encoded, k: int) -> Ranking:
        """Drop each query's own rejected tags, and lower those that similar items had rejected.

        A score p becomes min(p, (p + A) / (1 + A + R)). A and R are the sums of 4s³ over the
        reviewed items on which the tag was accepted and rejected, where s is their similarity.

        Args:
            ranking: the queries' best tags, `count_required_ranks` of them.
            keys: the queries' hashes.
            queries: the queries, encoded.
            k: the number of ranks to keep.

        Returns:
            The best `k` remaining tags.
        """
        scores = np.where(ranking.ids >= 0, ranking.scores, -np.inf)
        for rows, similarities, _, may_be_same in self.compare(keys, queries):
            ids = ranking.ids[rows]
            weights = _EVIDENCE_WEIGHT * similarities**_SIMILARITY_EXPONENT
            accepted = _sum_decisions(weights, self._accepted, ids)
            rejected = _sum_decisions(weights, self._rejected, ids)
            lowered = np.minimum(
                scores[rows], (scores[rows] + accepted) / (1 + accepted + rejected)
            )
            is_rejected = _sum_decisions(may_be_same.astype(np.float32), self._rejected, ids) > 0
            scores[rows] = np.where(is_rejected, -np.inf, lowered)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        scores = np.take_along_axis(scores, order, axis=1)
        ids = np.where(scores > -np.inf, np.take_along_axis(ranking.ids, order, axis=1), -1)
        return ranking._replace(ids=ids, scores=scores)

    def compare(self, keys: ItemKeys, items: Encoded) -> Iterator[Comparison]:
        """Yield the comparison of `items`, whose hashes are `keys`, one chunk of rows at a time."""
        chunk_size = max(_MAX_PAIRS_PER_CHUNK // max(self._tags.shape), 1)
        for start in range(0, len(items), chunk_size):
            rows = slice(start, start + chunk_size)
            yield self._compare_chunk(rows, keys.take(rows), items.take(rows))

    def _compare_chunk(self, rows: slice, keys: ItemKeys, items: Encoded) -> Comparison:
        feedback, reviewed_keys = self._feedback, self._feedback.keys
        words, features = feedback.compute_vectors(items)
        word_cosines = resize_csr(words, feedback.words.shape[1]) @ self._words_by_column
        # Unrelated items have higher cosines by features and by tags than by words.
        feature_similarities = np.maximum(features @ feedback.features.T, 0) ** 2
        content_similarities = np.maximum(word_cosines.toarray(), feature_similarities)

        shared_counts = (items.tags @ self._tags.T).toarray()
        tag_counts = np.float32(items.tags_per_item)[:, None]
        reviewed_tag_counts = np.diff(self._tags.indptr).astype(np.float32)
        tag_similarities = shared_counts**2 / np.maximum(tag_counts * reviewed_tag_counts, 1)
        reviewed_has_content = reviewed_keys.contents != 0
        has_content = (keys.contents != 0)[:, None] & reviewed_has_content
        similarities = np.where(has_content, content_similarities, tag_similarities)

        is_same = has_content & (
            _get_main_content(keys)[:, None] == _get_main_content(reviewed_keys)
        )
        pairs = np.nonzero(keys.ids[:, None] == reviewed_keys.ids)
        overlaps = compute_overlaps(
            shared_counts[pairs], tag_counts[pairs[0], 0], reviewed_tag_counts[pairs[1]]
        )
        agreement = np.where(has_content[pairs], similarities[pairs], overlaps)
        is_same[pairs] |= agreement >= MIN_EDITED_SIMILARITY
        has_same_tags = ~reviewed_has_content & (tag_similarities >= _MIN_IDENTICAL_TAG_SIMILARITY)
        return Comparison(rows, similarities, is_same, is_same | has_same_tags)


def _get_main_content(keys: ItemKeys) -> np.ndarray:
    """A query may omit the features of an item that has text."""
    return np.where(keys.texts != 0, keys.texts, keys.features)


def _encode_tags(encoder: Encoder, tag_lists: Sequence[list[str]]) -> sparse.csr_array:
    ids = encoder.find_tag_ids([tag for tags in tag_lists for tag in tags])
    offsets = compute_offsets(np.array(list(map(len, tag_lists)), int))
    ones = np.ones(len(ids), np.float32)
    return build_summed_csr(ones, ids, offsets, len(encoder.tag_names)).sign()


def _sum_decisions(weights: np.ndarray, decisions: sparse.csr_array, ids: np.ndarray) -> np.ndarray:
    """float32[B, k]: Σ_r weights[b, r] · decisions[r, ids[b, j]]."""
    distinct_ids, columns = np.unique(ids, return_inverse=True)
    return np.take_along_axis(weights @ decisions[:, distinct_ids], columns, axis=1)
