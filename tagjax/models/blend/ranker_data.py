"""The queries that train and validate the ranker: training items with some inputs withheld."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.near_duplicates import MIN_GROUP_COUNT
from tagjax.data.splits import HeldOut, mask_tags

MIN_RANKER_ITEMS = 100
_MAX_TRAIN_QUERIES = 16_000
_MAX_VALIDATION_QUERIES = 2_000
_MAX_COMPLETE_QUERIES = 750
_MAX_QUERIES_PER_ITEM = 8
_VALIDATION_FRACTION = 0.2
_UNTAGGED_PROBABILITY = 0.45
_WITHHOLD_CONTENT_PROBABILITY = 0.3
_SHOW_LABEL_PROBABILITY = 0.5


@dataclass(frozen=True, eq=False)
class RankerQueries:
    """Q queries, of which the first `train_count` train the network.

    Attributes:
        held: the queries and their hidden tags.
        rows: int[Q], the training item of each.
        train_count: the number of queries that train the network.
        is_validation: bool[Q], true for the queries of the items that no other query uses.
        is_complete: bool[Q], true for the additional queries that show all of an item's tags.
        has_all_content: bool[Q], false where text or features were withheld.
        calibration_mask: bool[Q], the validation queries that resemble the network's own.
    """

    held: HeldOut
    rows: np.ndarray
    train_count: int
    is_validation: np.ndarray
    is_complete: np.ndarray
    has_all_content: np.ndarray
    calibration_mask: np.ndarray

    def take(self, indices: np.ndarray | slice) -> "RankerQueries":
        """Return the queries at `indices`, which are in ascending order."""
        held = HeldOut(
            self.held.queries.take(indices),
            self.held.hidden[indices],
            None if self.held.labels is None else self.held.labels[indices],
            self.held.revealed[indices],
        )
        train_count = int(np.sum(np.arange(len(self.rows))[indices] < self.train_count))
        masks = (self.is_validation, self.is_complete, self.has_all_content, self.calibration_mask)
        return RankerQueries(held, self.rows[indices], train_count, *(m[indices] for m in masks))


def can_train_ranker(data: Encoded) -> bool:
    """Return whether enough of the tagged items have a second tag, text or features."""
    return bool(np.sum(_has_content(data) | (data.tags_per_item > 1)) >= MIN_RANKER_ITEMS)


def sample_ranker_queries(data: Encoded, rng: np.random.Generator) -> RankerQueries:
    """Split the items into training and validation items, and draw queries from each part.

    Args:
        data: the tagged items.
        rng: the source of the split and of what each query withholds.

    Returns:
        The queries: training, validation, complete training and complete validation, in that order.
    """
    train_items, validation_items = _split_items(data, rng)
    has_content, has_several_tags = _has_content(data), data.tags_per_item > 1
    # A single tag cannot be split. Where that is usual, the ranker learns that nothing is missing.
    is_single_label = bool(has_several_tags.sum() < MIN_RANKER_ITEMS)
    is_usable = (has_content | has_several_tags)[train_items]
    usable_items = train_items if is_single_label or not is_usable.any() else train_items[is_usable]
    parts = [
        _repeat_items(usable_items, _MAX_TRAIN_QUERIES),
        _repeat_items(validation_items, _MAX_VALIDATION_QUERIES),
        _repeat_items(train_items[::-1], _MAX_COMPLETE_QUERIES),
        _repeat_items(validation_items[::-1], _MAX_COMPLETE_QUERIES),
    ]
    rows = np.concatenate(parts)
    part_indices = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    is_validation, is_complete = part_indices % 2 == 1, part_indices >= 2

    has_one_tag = ~has_several_tags[rows]
    is_untagged = rng.random(len(rows)) < _UNTAGGED_PROBABILITY
    if not is_single_label:
        is_untagged |= has_one_tag & ~is_validation
    is_untagged &= has_content[rows] & ~is_complete
    shows_all_tags = is_complete | has_one_tag & ~is_untagged
    items = data.take(rows)
    held = mask_tags(items, rng, is_untagged, kept=shows_all_tags)
    queries, has_all_content = _withhold_content(held.queries, is_untagged, rng)
    if items.label is not None:
        shows_label = (rng.random(len(rows)) < _SHOW_LABEL_PROBABILITY) & ~is_validation
        queries = replace(queries, label=np.where(shows_label, items.label, -1))
    calibration_mask = is_validation & ~is_complete & (~shows_all_tags | is_single_label)
    return RankerQueries(
        replace(held, queries=queries),
        rows,
        len(parts[0]),
        is_validation,
        is_complete,
        has_all_content,
        calibration_mask,
    )


def _has_content(data: Encoded) -> np.ndarray:
    return data.has_input("text") | data.has_input("features")


def _split_items(data: Encoded, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A duplicate leaks the target, so validation uses items without one, if there are enough.

    Training then uses one item of each other group.
    """
    items = rng.permutation(len(data))
    is_unique = np.ones(len(items), bool)
    if data.duplicate_groups is not None:
        _, indices, sizes = np.unique(
            data.duplicate_groups[items], return_index=True, return_counts=True
        )
        min_unique_count = min(_VALIDATION_FRACTION * len(sizes), MIN_RANKER_ITEMS)
        if len(sizes) >= MIN_GROUP_COUNT and np.sum(sizes == 1) >= min_unique_count:
            order = np.argsort(indices)
            items, is_unique = items[indices[order]], sizes[order] == 1
    validation_count = min(int(_VALIDATION_FRACTION * len(items)), _MAX_VALIDATION_QUERIES)
    is_validation = is_unique & (is_unique.cumsum() <= validation_count)
    return rng.permutation(items[~is_validation]), items[is_validation]


def _repeat_items(items: np.ndarray, max_query_count: int) -> np.ndarray:
    return np.resize(items, min(max_query_count, _MAX_QUERIES_PER_ITEM * len(items)))


def _withhold_content(
    queries: Encoded, is_untagged: np.ndarray, rng: np.random.Generator
) -> tuple[Encoded, np.ndarray]:
    """Remove text and features at random, but leave each query one input."""
    has_input = np.stack([queries.has_input("text"), queries.has_input("features")])
    is_withheld = has_input & (rng.random(has_input.shape) < _WITHHOLD_CONTENT_PROBABILITY)
    has_remaining_input = ~is_untagged | (has_input & ~is_withheld).any(axis=0)
    is_withheld &= has_remaining_input
    shows_text, shows_features = ~is_withheld
    if queries.words is not None and queries.mentions is not None:
        text_mask = sparse.diags_array(shows_text.astype(np.float32))
        words, mentions = text_mask @ queries.words, text_mask @ queries.mentions
        queries = replace(queries, words=words, mentions=mentions)
    if queries.embeddings is not None:
        queries = replace(queries, embeddings=queries.embeddings * shows_text[:, None])
    if queries.features is not None:
        queries = replace(queries, features=queries.features * shows_features[:, None])
    return queries, shows_text & shows_features
