"""The base of the planners, which turn item edits into cell edits for one kind of table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from tagjax.io.detect.spellings import NO_TAGS
from tagjax.io.edit_plan import EditPlan
from tagjax.io.editing.item_tags import ItemEdit, ItemTags
from tagjax.io.table import Column, as_numpy, match_cells

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\ufffe\uffff]")


class Planner(ABC):
    """Plans the edits to the tag columns of one table.

    Args:
        columns: the tag columns, by their index in the table.
        item_of_row: int[R], each row's item, or -1.
        item_tags: the changes. An addition that finds no cell is deleted from it.
    """

    def __init__(
        self, columns: Mapping[int, Column], item_of_row: np.ndarray, item_tags: ItemTags
    ) -> None:
        self._columns, self._item_of_row, self._item_tags = columns, item_of_row, item_tags

    @abstractmethod
    def find_unwritable(self, tags: Collection[str]) -> dict[str, str]:
        """Return the cause for each of `tags` that no cell can hold. Call it before `fill_plan`."""

    @abstractmethod
    def fill_plan(self, plan: EditPlan) -> list[tuple[int, str]]:
        """Add the edits to `plan`, and return each (item, key) that found no free cell."""

    def _select_rows(self) -> np.ndarray:
        """Return the rows of the changed items, ordered by item."""
        is_changed = np.zeros(len(self._item_tags.data) + 1, bool)  # the last is for item -1
        is_changed[np.fromiter(self._item_tags.edits, int)] = True
        rows = np.flatnonzero(is_changed[self._item_of_row])
        return rows[np.argsort(self._item_of_row[rows], kind="stable")]

    def _group_rows(self, rows: np.ndarray) -> Iterator[tuple[int, ItemEdit, range]]:
        """Yield each changed item with its edit and its range of indices into `rows`."""
        items = self._item_of_row[rows]
        starts = np.flatnonzero(np.diff(items, prepend=-1))
        ends = [*starts[1:].tolist(), len(rows)]
        for item, start, end in zip(items[starts].tolist(), starts.tolist(), ends, strict=False):
            yield item, self._item_tags.edits[item], range(start, end)

    def _read_texts(self, column: Column, rows: np.ndarray) -> list[str]:
        """A placeholder such as "(no tags)" counts as an empty cell."""
        cells = column.text.take(rows)
        texts = as_numpy(cells).tolist()
        for index in np.flatnonzero(match_cells(cells, NO_TAGS)):
            if self._item_tags.get_key(texts[index]) not in self._item_tags.columns:
                texts[index] = ""
        return texts
