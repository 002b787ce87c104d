"""The summary of a data set that `tagjax inspect` prints."""

import re
import unicodedata
from dataclasses import asdict
from typing import Any

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key

_MAX_ITEMS, _MAX_TAGS, _MAX_FIELD_LENGTH = 5, 10, 200
_SPACING_OR_ACCENT = re.compile(r"[\s_\-'’\u0300-\u036f]|\.$")


def summarize_dataset(data: Dataset) -> dict[str, Any]:
    """Summarize `data` as a JSON-serializable dict.

    Returns:
        The counts of `Dataset.counts`, and `name`, `untagged` (an item count), `features` (the
        feature width), `files` (each file's ReadReport), `first_items`, `commonest` (tag to item
        count) and `likely_duplicates` (groups of similarly spelled tags, with their item counts).
    """
    item_counts = data.items_per_tag
    descending = np.argsort(-item_counts, kind="stable")
    tag_counts = {data.tag_names[index]: int(item_counts[index]) for index in descending}
    similar_tags: dict[str, dict[str, int]] = {}
    for tag, count in tag_counts.items():
        similar_tags.setdefault(_make_similarity_key(tag), {})[tag] = count
    duplicate_groups = [group for group in similar_tags.values() if len(group) > 1]
    return {
        "name": data.name,
        **data.counts(),
        "untagged": int((data.tags_per_item == 0).sum()),
        "features": 0 if data.features is None else data.features.shape[1],
        "files": [asdict(report) for report in data.readings],
        "first_items": [_summarize_item(data, row) for row in range(min(len(data), _MAX_ITEMS))],
        "commonest": dict(list(tag_counts.items())[:_MAX_TAGS]),
        "likely_duplicates": duplicate_groups[:_MAX_TAGS],
    }


def _summarize_item(data: Dataset, row: int) -> dict[str, Any]:
    fields = {"id": data.ids, "title": data.titles, "text": data.texts, "label": data.labels}
    item = {
        key: values[row][:_MAX_FIELD_LENGTH] for key, values in fields.items() if values is not None
    }
    return item | {"tags": data.get_tags(row)}


def _make_similarity_key(tag: str) -> str:
    """Return a key that is equal for tags that differ in spacing, accents or an English plural."""
    key = _SPACING_OR_ACCENT.sub("", unicodedata.normalize("NFKD", normalize_key(tag)))
    return re.sub(r"(?<=\w{3})(ies|es|s|e|y)$", "", key)
