"""Carrying out a change list's decisions on the items that it names, and recording them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.data.normalization import normalize_key, trim_spelling
from tagjax.io.editing.item_changes import find_items
from tagjax.tagging.change_rows import Change
from tagjax.tagging.changes import Decisions, check_titles
from tagjax.tagging.learning.feedback import Feedback, Review
from tagjax.tagging.learning.item_keys import ItemKeys
from tagjax.tagging.learning.rejections import RejectionFilter

type _TagKey = int | str
"""A tag's id, or its normalized name if the model lacks it."""


@dataclass
class _ReviewedItem:
    """An item's tags, and this list's decisions on it, as names by key."""

    tags: dict[_TagKey, str]
    accepted: dict[_TagKey, str] = field(default_factory=dict)
    rejected: dict[_TagKey, str] = field(default_factory=dict)

    def accept_tag(self, key: _TagKey, name: str) -> None:
        self.tags[key] = self.accepted[key] = name
        self.rejected.pop(key, None)

    def reject_tag(self, key: _TagKey, name: str) -> None:
        self.rejected[key] = name
        self.tags.pop(key, None)
        self.accepted.pop(key, None)


def is_global(change: Change) -> bool:
    """Return whether `change` removes or renames a tag on every item."""
    return not change.id and change.item_index is None


def list_item_decisions(decisions: Decisions) -> list[tuple[Change, bool]]:
    """Return the rows that teach something about one item, each with whether it is accepted.

    A rejected removal or rename leaves the item as it is. The rejections come first, so that an
    accepted row prevails over a contradicting one, as it does in `apply`.
    """
    rejected = [(change, False) for change in decisions.rejected if change.action == "add"]
    accepted = [(change, True) for change in decisions.accepted]
    return [row for row in rejected + accepted if not is_global(row[0])]


def find_reviewed_rows(decisions: Decisions, data: Dataset) -> list[int]:
    """Return the row in `data` of each element of `list_item_decisions(decisions)`."""
    changes = [change for change, _ in list_item_decisions(decisions)]
    check_titles(changes, data)
    return [row for row in find_items(changes, data) if row is not None]


class DecisionRecorder:
    """Applies decisions to R items, and merges them with the earlier decisions on those items.

    Args:
        encoder: the model's encoder.
        feedback: the earlier decisions.
        keys: the hashes of the items.
        items: the items, encoded.
    """

    def __init__(
        self, encoder: Encoder, feedback: Feedback, keys: ItemKeys, items: Encoded
    ) -> None:
        self._encoder, self._feedback, self._keys, self._items = encoder, feedback, keys, items
        self._reviewed: list[_ReviewedItem] = []
        self._earlier_rows: list[list[int]] = [[] for _ in range(len(items))]
        if feedback.reviews:
            for comparison in RejectionFilter(feedback, encoder).compare(keys, items):
                for row, earlier_row in np.argwhere(comparison.is_same).tolist():
                    self._earlier_rows[comparison.rows.start + row].append(earlier_row)

    def add_item(self, file_tags: Sequence[str], model_tags: Sequence[str]) -> None:
        """Set the tags of the next item, whose file may not have received earlier decisions.

        Args:
            file_tags: the tags that it has in its file.
            model_tags: the tags that the model has for it.
        """
        tags = self._index_tags(file_tags)
        for earlier_row in self._earlier_rows[len(self._reviewed)]:
            for key in self._index_tags(self._feedback.reviews[earlier_row].rejected):
                tags.pop(key, None)
        self._reviewed.append(_ReviewedItem(tags | self._index_tags(model_tags)))

    def apply_change(self, index: int, change: Change, is_accepted: bool) -> None:
        """Carry out a row of `list_item_decisions` on the item at `index`."""
        item, (key, name) = self._reviewed[index], self._resolve_tag(change.tag)
        if change.action == "add" and is_accepted:
            item.accept_tag(key, name)
        elif change.action != "rename":
            item.reject_tag(key, name)
        elif key in item.tags:
            item.reject_tag(key, name)
            item.accept_tag(*self._resolve_tag(change.to))

    def apply_global_change(self, change: Change) -> None:
        """Remove or rename a tag on all items, without recording a decision."""
        key, _ = self._resolve_tag(change.tag)
        new_tags = self._index_tags([change.to] if change.to else [])
        for item in self._reviewed:
            if item.tags.pop(key, None) is not None:
                item.tags |= new_tags

    def list_tags(self) -> list[list[str]]:
        """Return the tags of each item after the decisions."""
        return [list(item.tags.values()) for item in self._reviewed]

    def build_feedback(self, feature_mean: np.ndarray | None) -> Feedback:
        """Return the earlier decisions, overridden by the new ones.

        Args:
            feature_mean: as for `Feedback.add_items`.

        Returns:
            The record, which is the earlier object if nothing has changed.
        """
        reviews = list(self._feedback.reviews)
        for item, earlier_rows in zip(self._reviewed, self._earlier_rows, strict=True):
            for row in earlier_rows:
                rejected = _omit_keys(self._index_tags(reviews[row].rejected), item.accepted)
                reviews[row] = reviews[row]._replace(rejected=sorted(rejected.values()))

        rows_by_key = {key: row for row, key in enumerate(_list_record_keys(self._feedback.keys))}
        new_indices = []
        for index, key in enumerate(_list_record_keys(self._keys)):
            row = rows_by_key.setdefault(key, len(reviews))
            if row == len(reviews):
                reviews.append(Review([], [], []))
                new_indices.append(index)
            reviews[row] = self._merge_review(reviews[row], self._reviewed[index])
        if reviews == self._feedback.reviews:
            return self._feedback
        earlier_count, indices = len(self._feedback.reviews), np.array(new_indices, int)
        return replace(self._feedback, reviews=reviews[:earlier_count]).add_items(
            reviews[earlier_count:],
            self._keys.take(indices),
            self._items.take(indices),
            feature_mean,
        )

    def _merge_review(self, review: Review, item: _ReviewedItem) -> Review:
        accepted = _omit_keys(self._index_tags(review.accepted), item.rejected) | item.accepted
        rejected = _omit_keys(self._index_tags(review.rejected), item.accepted) | item.rejected
        return Review(*(sorted(tags.values()) for tags in (item.tags, accepted, rejected)))

    def _resolve_tag(self, name: str) -> tuple[_TagKey, str]:
        (tag_id,) = self._encoder.find_tag_ids([name]).tolist()
        if tag_id < 0:
            return normalize_key(name), trim_spelling(name)
        return tag_id, self._encoder.tag_names[tag_id]

    def _index_tags(self, names: Sequence[str]) -> dict[_TagKey, str]:
        return dict(map(self._resolve_tag, names))


def _omit_keys(tags: dict[_TagKey, str], omitted: dict[_TagKey, str]) -> dict[_TagKey, str]:
    return {key: name for key, name in tags.items() if key not in omitted}


def _list_record_keys(keys: ItemKeys) -> list[tuple[int, int]]:
    """The decisions on an item share one record while its id and its content stay the same."""
    return list(zip(keys.ids.tolist(), keys.contents_or_tags.tolist(), strict=True))
