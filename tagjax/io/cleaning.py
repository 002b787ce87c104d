"""`clean`: the cleaning steps in order, with lists that may come from files."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from tagjax.data.cleaning import apply_aliases, filter_by_frequency
from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key
from tagjax.errors import format_count, logger
from tagjax.io.tag_lists import read_aliases, read_tags


def clean(
    data: Dataset,
    *,
    aliases: Mapping[str, str] | Path | None = None,
    stop_tags: Iterable[str] | Path = (),
    min_tag_count: int = 1,
    min_item_tags: int = 0,
    evidence_only: Iterable[str] | Path = (),
) -> Dataset:
    """Return a copy of `data` with noisy tags merged or dropped.

    The steps run in the order of the arguments, and each logs what it changed. `aliases`,
    `stop_tags` and `evidence_only` may each be the Path of a file.

    Args:
        data: the items to clean.
        aliases: a mapping of old name to new name. A trained model applies it to queries too.
        stop_tags: tags to drop.
        min_tag_count: drop tags that fewer items have.
        min_item_tags: drop items that then have fewer tags.
        evidence_only: tags that models use but never suggest.

    Returns:
        The cleaned Dataset.
    """
    if aliases:
        alias_map = aliases if isinstance(aliases, Mapping) else read_aliases(aliases)
        data = apply_aliases(data, alias_map)
    stop_keys = _read_tag_keys(stop_tags)
    if stop_keys:
        keep_mask = np.array([normalize_key(tag) not in stop_keys for tag in data.tag_names], bool)
        filtered = data.keep_tags(keep_mask)
        _log_dropped_counts("The stop list", data, filtered)
        data = filtered
    if min_tag_count > 1 or min_item_tags > 0:
        filtered = filter_by_frequency(data, min_tag_count, min_item_tags)
        _log_dropped_counts("The minimum counts", data, filtered)
        data = filtered
    evidence_keys = _read_tag_keys(evidence_only)
    if evidence_keys:
        matches = frozenset(tag for tag in data.tag_names if normalize_key(tag) in evidence_keys)
        match_count = format_count(len(matches), "tag")
        logger.warning(f"Evidence only: {match_count} of the {len(evidence_keys):,} listed.")
        data = replace(data, evidence_only=matches)
    if stop_keys or evidence_keys:
        data = replace(data, excluded_tags=data.excluded_tags | stop_keys | evidence_keys)
    return data


def _read_tag_keys(tags: Iterable[str] | Path) -> set[str]:
    tags = read_tags(tags) if isinstance(tags, Path) else tags
    return set(map(normalize_key, [tags] if isinstance(tags, str) else tags))


def _log_dropped_counts(step: str, before: Dataset, after: Dataset) -> None:
    tags = format_count(len(before.tag_names) - len(after.tag_names), "tag")
    pairs = format_count(before.tags.nnz - after.tags.nnz, "pair")
    items = format_count(len(before) - len(after), "item")
    logger.warning(f"{step} dropped {tags}, {pairs} and {items}.")
