"""Frequency filters and aliases, as pure functions of a Dataset."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError, format_count, logger


def filter_by_frequency(data: Dataset, min_tag_count: int, min_item_tags: int) -> Dataset:
    """Drop rare tags, then items with few tags, then unused tags. Each step runs once.

    Args:
        data: the items to filter.
        min_tag_count: the minimum number of items per tag.
        min_item_tags: the minimum number of remaining tags per item.

    Returns:
        The filtered Dataset.

    Raises:
        TagjaxError: if no item remains.
    """
    data = data.keep_tags(data.items_per_tag >= min_tag_count)
    keep_mask = data.tags_per_item >= min_item_tags
    if keep_mask.all():
        return data
    if not keep_mask.any():
        raise TagjaxError(
            f"No item has {min_item_tags} tags left. Lower --min-item-tags or --min-tag-count."
        )
    data = data.take(np.flatnonzero(keep_mask))
    return data.keep_tags(data.items_per_tag > 0)


def apply_aliases(data: Dataset, aliases: Mapping[str, str]) -> Dataset:
    """Rename tags, and merge those that then have the same name.

    Args:
        data: the items whose tags are renamed.
        aliases: old name to new name. Chains such as a -> b -> c are followed to their end.

    Returns:
        The Dataset with the new names. Its `aliases` maps each old name to the new one.

    Raises:
        TagjaxError: if the aliases form a cycle.
    """
    targets = {normalize_key(old): new for old, new in aliases.items()}
    resolved = {key: _resolve_alias(key, targets) for key in targets}
    # A tag that equals a new name but for letter case takes that name's spelling too.
    spellings = {normalize_key(new): new for new in resolved.values()} | resolved
    names = [spellings.get(normalize_key(name), name) for name in data.tag_names]
    pairs = data.tags.tocoo()
    merged = Dataset.from_pairs(data.ids, pairs.row, pairs.col, names)
    renamed_count = sum(normalize_key(name) in resolved for name in data.tag_names)
    logger.warning(f"Aliases renamed {format_count(renamed_count, 'tag')}.")
    # Old names keep their spelling, since `apply` writes case-sensitive URIs back.
    final_names = {old: resolved[normalize_key(old)] for old in aliases}
    return replace(data, tags=merged.tags, tag_names=merged.tag_names, aliases=final_names)


def _resolve_alias(key: str, targets: dict[str, str]) -> str:
    visited = set()
    while key not in visited:
        visited.add(key)
        next_key = normalize_key(targets[key])
        if next_key == key or next_key not in targets:
            return targets[key]
        key = next_key
    raise TagjaxError(f"The aliases form a cycle through {targets[key]!r}. Remove one of them.")
