"""Deciding which of a file's items the model already has.

Ids alone cannot decide it: they may be mere positions, and another file may use the same ids.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset, make_row_ids
from tagjax.data.encoder import Encoder
from tagjax.tagging.learning.item_keys import ItemKeys, hash_tag_sets

MIN_EDITED_SIMILARITY = 0.5
"""An item that has an earlier item's id and at least this similarity is an edited version of it."""


def match_items(
    data: Dataset, keys: ItemKeys, encoder: Encoder, stored: Encoded, stored_keys: ItemKeys
) -> np.ndarray:
    """Pair items with training items, one to one.

    Items with equal content are paired first, by preference if their ids are equal too. Without
    text and features, an item's content is its set of tags. The other items are paired by id if
    most of the file's known ids denote the same items as in the model.

    Args:
        data: all items of a file.
        keys: their keys.
        encoder: the model's encoder.
        stored: the training items.
        stored_keys: their keys.

    Returns:
        int[len(data)], each item's row in `stored`, or -1 for a new item.
    """
    matches = np.full(len(data), -1)
    contents = keys.contents_or_tags
    versions = [stored_keys]
    if not keys.contents.all():
        # A file may or may not have received the changes that the model has learned.
        current_tag_sets = hash_tag_sets(stored.tags, encoder.tag_names)
        versions.append(stored_keys._replace(tag_sets=current_tag_sets))
    for version in versions:
        _pair_equal_keys(matches, contents + keys.ids, version.contents_or_tags + version.ids)
    agreeing_count = np.count_nonzero(matches >= 0)

    has_positional_ids = data.ids.tolist() == make_row_ids(len(data))
    # Two items with different ids and only their tags in common are distinct.
    unique_contents = contents if has_positional_ids else keys.contents
    for version in versions:
        _pair_equal_keys(matches, unique_contents, version.contents_or_tags)

    rows, stored_rows = _list_equal_ids(matches, keys.ids, stored_keys.ids)
    if not len(rows):
        return matches
    known_id_count = np.isin(keys.ids, stored_keys.ids).sum()
    has_content = (keys.contents[rows] != 0) & (stored_keys.contents[stored_rows] != 0)
    items = replace(encoder, embedder=None).encode(data.take(rows))
    similarities = _compare_pairs(items, stored.take(stored_rows), has_content)
    is_similar = similarities >= MIN_EDITED_SIMILARITY
    # Similar items meet at one position by chance, so there only equal items count as agreement.
    if not has_positional_ids:
        agreeing_count += len(np.unique(rows[is_similar]))
    if 2 * agreeing_count >= known_id_count:
        order = np.argsort(-similarities, kind="stable")
        order = order[is_similar[order] | (not has_positional_ids)]
        _pair_in_order(matches, zip(rows[order], stored_rows[order], strict=True))
    return matches


def find_last_versions(keys: ItemKeys) -> np.ndarray:
    """Return the rows, in order, that no later row repeats in both id and content."""
    _, indices = np.unique((keys.ids + keys.contents_or_tags)[::-1], return_index=True)
    return np.sort(len(keys.ids) - 1 - indices)


def compute_overlaps(shared: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return |A ∩ B| / min(|A|, |B|) from these three counts, and 1 where A or B is empty."""
    smaller = np.minimum(first, second)
    return np.where(smaller > 0, shared / np.maximum(smaller, 1), 1)


def _index_unpaired_rows(
    matches: np.ndarray, keys: np.ndarray, stored_keys: np.ndarray
) -> dict[int, list[int]]:
    """The unpaired stored rows for each key of an unpaired item."""
    is_available = np.isin(stored_keys, keys[matches < 0]) & (stored_keys != 0)
    is_available[matches[matches >= 0]] = False
    index = defaultdict(list)
    for row in np.flatnonzero(is_available).tolist():
        index[int(stored_keys[row])].append(row)
    return index


def _pair_equal_keys(matches: np.ndarray, keys: np.ndarray, stored_keys: np.ndarray) -> None:
    index = _index_unpaired_rows(matches, keys, stored_keys)
    for row in np.flatnonzero(matches < 0)[::-1].tolist():
        stored_rows = index.get(int(keys[row]))
        if stored_rows:
            matches[row] = stored_rows.pop()


def _list_equal_ids(
    matches: np.ndarray, ids: np.ndarray, stored_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of an unpaired item and an unpaired stored item that have one id."""
    index = _index_unpaired_rows(matches, ids, stored_ids)
    pairs = [
        (row, stored_row)
        for row in np.flatnonzero(matches < 0).tolist()
        for stored_row in index.get(int(ids[row]), ())
    ]
    rows, stored_rows = np.array(pairs, int).reshape(-1, 2).T
    return rows, stored_rows


def _pair_in_order(matches: np.ndarray, pairs: Iterable[tuple[int, int]]) -> None:
    paired_rows = set()
    for row, stored_row in pairs:
        if matches[row] < 0 and stored_row not in paired_rows:
            matches[row] = stored_row
            paired_rows.add(stored_row)


def _compare_pairs(items: Encoded, stored: Encoded, has_content: np.ndarray) -> np.ndarray:
    """The cosine of the words, or else the overlap of the tags, of each row of the two."""
    shared_counts = _multiply_rows(items.tags, stored.tags)
    overlaps = compute_overlaps(shared_counts, items.tags_per_item, stored.tags_per_item)
    if items.words is None or stored.words is None:
        return overlaps * (items.tags_per_item > 0)
    return np.where(has_content, _multiply_rows(items.words, stored.words), overlaps)


def _multiply_rows(first: sparse.csr_array, second: sparse.csr_array) -> np.ndarray:
    return np.asarray((first * second).sum(axis=1))
