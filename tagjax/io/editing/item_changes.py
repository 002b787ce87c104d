"""From a list of changes to edits of the items that they name."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.dataset import Dataset
from tagjax.errors import TagjaxError, format_count
from tagjax.io.detect.spellings import clean_spelling
from tagjax.io.editing.item_tags import ItemTags
from tagjax.io.table import TEXT, as_numpy

_NO_FREE_CELL = "each cell holds one tag, and none is free (--tag-separator allows several)"


class TagChange(Protocol):
    """What the editor reads of a `tagjax.tagging.changes.Change`."""

    @property
    def id(self) -> str:
        """The item's id; empty in a rename of every item."""

    @property
    def tag(self) -> str:
        """The tag to add, remove or rename."""

    @property
    def action(self) -> str:
        """One of add, remove and rename."""

    @property
    def to(self) -> str:
        """The new name, for a rename."""

    @property
    def item_index(self) -> int | None:
        """The item's index, if the caller knows it."""


class WriteResult(NamedTuple):
    """What `Editor.write` did.

    Attributes:
        applied: the indices of the changes that had an effect.
        skipped: the tag and the cause, for each change that the file cannot hold.
    """

    applied: list[int]
    skipped: list[tuple[str, str]]


def find_items(changes: Sequence[TagChange], data: Dataset) -> list[int | None]:
    """Look up the item that each change names.

    Args:
        changes: the changes.
        data: the items.

    Returns:
        Each change's index into `data`; None stands for every item.

    Raises:
        TagjaxError: if an id is unknown, or belongs to several items.
    """
    ids = {change.id for change in changes if change.item_index is None} - {""}
    indices: dict[str, int] = {}
    if ids:
        is_named = pc.is_in(pa.array(data.ids, TEXT), pa.array(list(ids), TEXT))
        items = np.flatnonzero(as_numpy(is_named)).tolist()
        indices = dict(zip(data.ids[items], items, strict=True))
        if len(indices) < len(items):
            repeated = next(data.ids[i] for i in items if indices[data.ids[i]] != i)
            raise TagjaxError(
                f"{data.name}: several items have the id or position {repeated!r}, so "
                "a change to it is ambiguous. Give each item its own id."
            )
    if len(indices) < len(ids):
        unknown = next(c.id for c in changes if c.id in ids and c.id not in indices)
        raise TagjaxError(
            f"{data.name} has no item with the id {unknown!r} "
            f"({format_count(len(ids) - len(indices), 'unknown id')} in all). Its ids look "
            f"like {data.ids[0]!r}. Correct the change list, or use --id-column."
        )
    return [indices.get(c.id) if c.item_index is None else c.item_index for c in changes]


def record_changes(
    changes: Sequence[TagChange],
    items: Sequence[int | None],
    item_tags: ItemTags,
    causes: Mapping[str, str],
) -> WriteResult:
    """Apply changes, in order, to the items' tags.

    Args:
        changes: the changes.
        items: from `find_items`.
        item_tags: records the changes.
        causes: why the file cannot hold a tag, for each such tag.

    Returns:
        The changes that had an effect, and those that were skipped.
    """
    result, clean = WriteResult([], []), cache(clean_spelling)
    for index, (change, item) in enumerate(zip(changes, items, strict=True)):
        new_tag = None if change.action == "remove" else clean(change.to or change.tag)
        if new_tag and new_tag in causes:
            has_tag = item is None or item_tags.has_key(item, item_tags.get_key(change.tag))
            if has_tag == (change.action == "rename"):  # or else it would have no effect
                result.skipped.append((new_tag, causes[new_tag]))
        elif change.action == "add":
            if item is not None and new_tag and item_tags.add_tag(item, new_tag):
                result.applied.append(index)
        else:
            targets = item_tags.find_items(change.tag) if item is None else [item]
            if sum(item_tags.replace_tag(target, change.tag, new_tag) for target in targets):
                result.applied.append(index)
    return result


def skip_rejected(
    changes: Sequence[TagChange],
    items: Sequence[int | None],
    item_tags: ItemTags,
    result: WriteResult,
    rejected: set[tuple[int, str]],
) -> WriteResult:
    """Move the additions that found no free cell from the applied changes to the skipped ones.

    Args:
        changes: the changes.
        items: from `find_items`.
        item_tags: supplies the keys of tags.
        result: from `record_changes`.
        rejected: the (item, key) of each such addition.

    Returns:
        The corrected result.
    """
    applied = [
        index
        for index in result.applied
        if (items[index], item_tags.get_key(changes[index].tag)) not in rejected
    ]
    return WriteResult(
        applied, result.skipped + [(key, _NO_FREE_CELL) for _, key in sorted(rejected)]
    )
