"""Selecting the items for the ranker when most items have near-duplicates.

Leave-one-out excludes one item, but its near-duplicates still reveal its tags. The ranker would
learn to trust the nearest item, and validation would overstate its precision on new items.
"""

from dataclasses import replace

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.near_duplicates import MIN_GROUP_COUNT, find_near_duplicate_groups
from tagjax.data.splits import merge_groups

_UNIQUE_GROUP_FRACTION = 0.5
_PAIR_GROUP_FRACTION = 0.15
_SUFFICIENT_UNIQUE_COUNT = 4_000


def thin_near_duplicates(data: Encoded, rng: np.random.Generator) -> Encoded:
    """Remove near-duplicates until half of the groups, or 4,000 of them, have a single item.

    Some other groups keep two items and the rest keep all, so that the ranker also learns what a
    near-duplicate of the query is worth.

    Args:
        data: the tagged items.
        rng: selects the groups and their remaining items.

    Returns:
        The remaining items, with near-duplicates added to `duplicate_groups`. These are all the
        items if enough have no near-duplicate, or if there are too few groups to validate on.
    """
    groups = find_near_duplicate_groups(data)
    if groups is None:
        return data
    data = replace(data, duplicate_groups=merge_groups(data.duplicate_groups, groups))
    sizes = np.bincount(groups)
    group_count = np.count_nonzero(sizes)
    required_count = min(int(_UNIQUE_GROUP_FRACTION * group_count), _SUFFICIENT_UNIQUE_COUNT)
    missing_count = required_count - np.sum(sizes == 1)
    if missing_count <= 0 or group_count < MIN_GROUP_COUNT:
        return data

    shuffled_groups = rng.permutation(np.flatnonzero(sizes > 1))
    pair_count = int(missing_count * _PAIR_GROUP_FRACTION / _UNIQUE_GROUP_FRACTION)
    max_sizes = sizes.copy()
    max_sizes[shuffled_groups[:missing_count]] = 1
    max_sizes[shuffled_groups[missing_count : missing_count + pair_count]] = 2
    order = np.lexsort((rng.random(len(groups)), groups))
    ranks = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[groups[order]]
    return data.take(np.sort(order[ranks < max_sizes[groups[order]]]))
