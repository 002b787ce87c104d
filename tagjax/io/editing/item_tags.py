"""The tags of a data set's items, as additions, removals and renames are applied in order."""

from collections import defaultdict
from functools import cache, cached_property

from scipy import sparse

from tagjax.data.dataset import Dataset
from tagjax.io.detect.spellings import make_match_key


class ItemEdit:
    """How one item's tags differ from those in the file. A tag is identified by its key.

    Attributes:
        replacements: for an old key, the tag that takes its position; None if it is removed.
        additions: the tags to append, by key, in order.
    """

    __slots__ = ("additions", "replacements")

    def __init__(self) -> None:
        self.replacements: dict[str, str | None] = {}
        self.additions: dict[str, str] = {}


class ItemTags:
    """Records changes to the tags of `data`, which is left as it is.

    Attributes:
        data: the items as they were read.
        columns: the column of `data.tags` for each key.
        edits: the edit of each changed item, by its index.
        get_key: maps a spelling to its key, with a cache.
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.get_key = cache(make_match_key)
        self.columns = {self.get_key(name): column for column, name in enumerate(data.tag_names)}
        self.edits: dict[int, ItemEdit] = defaultdict(ItemEdit)
        self._gainers: dict[str, list[int]] = defaultdict(list)
        # A memoryview yields Python integers several times faster than an array does.
        self._row_starts, self._indices = data.tags.indptr.data, data.tags.indices.data

    def add_tag(self, item: int, tag: str) -> bool:
        """Give `tag` to the item at index `item`, and return whether it lacked it."""
        key = self.get_key(tag)
        if self.has_key(item, key):
            return False
        self.edits[item].additions[key] = tag
        self._gainers[key].append(item)
        return True

    def replace_tag(self, item: int, tag: str, new_tag: str | None) -> bool:
        """Rename or remove one tag of an item.

        Args:
            item: the item's index.
            tag: any spelling of the tag.
            new_tag: its new name; None removes it. So does a name that the item already has.

        Returns:
            Whether the item had `tag`.
        """
        key = self.get_key(tag)
        if not self.has_key(item, key):
            return False
        new_key = self.get_key(new_tag or "")
        if new_key != key and self.has_key(item, new_key):
            new_tag = None
        edit = self.edits[item]
        if key not in edit.additions:
            edit.replacements[self._find_old_key(edit, key) or key] = new_tag
        else:
            del edit.additions[key]
            if new_tag:
                edit.additions[new_key] = new_tag
        if new_tag:
            self._gainers[new_key].append(item)
        return True

    def find_items(self, tag: str) -> list[int]:
        """Return the indices of all items that have `tag`, and perhaps of some that had it."""
        key = self.get_key(tag)
        items = set(self._gainers.get(key, ()))
        if key in self.columns:
            start, end = self._by_column.indptr[self.columns[key] :][:2]
            items.update(self._by_column.indices[start:end].tolist())
        return sorted(items)

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.data.tags.tocsc()

    def has_key(self, item: int, key: str) -> bool:
        """Return whether the item at index `item` now has the tag whose key is `key`."""
        edit = self.edits.get(item)
        if edit is not None:
            if key in edit.additions or self._find_old_key(edit, key):
                return True
            if key in edit.replacements:
                return False
        old_columns = self._indices[self._row_starts[item] : self._row_starts[item + 1]]
        return self.columns.get(key, -1) in old_columns

    def _find_old_key(self, edit: ItemEdit, key: str) -> str | None:
        """Find the tag in the file that has been renamed to `key`."""
        for old_key, tag in edit.replacements.items():
            if tag and self.get_key(tag) == key:
                return old_key
        return None
