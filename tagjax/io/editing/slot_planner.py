"""Edits to a table in which a cell holds one tag."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from tagjax.io.edit_plan import EditPlan, NewRow
from tagjax.io.editing.item_tags import ItemEdit, ItemTags
from tagjax.io.editing.planner import CONTROL_CHARACTER, Planner
from tagjax.io.table import Column


class _FreeCell(NamedTuple):
    row: int
    column: int
    was_filled: bool


class SlotPlanner(Planner):
    """A cell holds one tag: in the columns `Tag 1`, `Tag 2`, ..., or in a table of pairs.

    Args:
        has_pairs: whether rows may be appended and deleted.
        descriptions: the columns, such as the title, that are read from an item's first row.
    """

    def __init__(
        self,
        columns: Mapping[int, Column],
        item_of_row: np.ndarray,
        item_tags: ItemTags,
        has_pairs: bool,
        descriptions: Sequence[Column],
    ) -> None:
        super().__init__(columns, item_of_row, item_tags)
        self._has_pairs, self._descriptions = has_pairs, descriptions

    def find_unwritable(self, tags: Collection[str]) -> dict[str, str]:
        """Any printable tag fits. See `Planner`."""
        return {tag: "it has a control character" for tag in tags if CONTROL_CHARACTER.search(tag)}

    def fill_plan(self, plan: EditPlan) -> list[tuple[int, str]]:
        """Additions fill the item's empty cells first. See `Planner`."""
        rows = self._select_rows()
        row_list = rows.tolist()
        texts = {column: self._read_texts(cells, rows) for column, cells in self._columns.items()}
        plan.texts.update({column: {} for column in texts})
        template_rows, rejected = {}, []
        for item, edit, indices in self._group_rows(rows):
            span = slice(indices.start, indices.stop)
            free_cells = []
            if edit.replacements or not all(all(cells[span]) for cells in texts.values()):
                item_texts = {column: cells[span] for column, cells in texts.items()}
                free_cells = self._replace_cells(plan, edit, row_list[span], item_texts)
                for (row, column, _), tag in zip(free_cells, edit.additions.values(), strict=False):
                    plan.texts[column][row] = tag
            if self._has_pairs:
                template_rows[item] = row_list[indices.start], len(free_cells)
            else:
                for key in list(edit.additions)[len(free_cells) :]:
                    rejected.append((item, key))
                    del edit.additions[key]
        # New pairs follow the order of the changes, not that of the items.
        for item, edit in self._item_tags.edits.items() if self._has_pairs else ():
            template_row, placed_count = template_rows[item]
            for tag in islice(edit.additions.values(), placed_count, None):
                plan.new_rows.append(NewRow(template_row, tag))
        return rejected

    def _replace_cells(
        self, plan: EditPlan, edit: ItemEdit, rows: list[int], texts: Mapping[int, list[str]]
    ) -> list[_FreeCell]:
        """Remove and rename one item's tags, and return its cells that are then empty."""
        free_cells = []
        for index, row in enumerate(rows):
            for column, cells in texts.items():
                old_text = cells[index]
                text = edit.replacements.get(self._item_tags.get_key(old_text), old_text) or ""
                if text != old_text:
                    plan.texts[column][row] = text
                if not text:
                    free_cells.append(_FreeCell(row, column, bool(old_text)))
        return self._delete_rows(plan, free_cells, rows) if self._has_pairs else free_cells

    def _delete_rows(
        self, plan: EditPlan, free_cells: list[_FreeCell], rows: list[int]
    ) -> list[_FreeCell]:
        """Delete the rows of removed tags, unless the item or its title would go with them."""
        deleted = {row for row, _, was_filled in free_cells if was_filled}
        survivor = next((row for row in rows if row not in deleted), None)
        for row in sorted(deleted):
            if survivor is None or not self._is_redundant(row, survivor):
                deleted.remove(row)
                survivor = row
            else:
                del plan.texts[plan.tag_column][row]
        plan.deleted_rows |= deleted
        return [cell for cell in free_cells if cell.row not in deleted]

    def _is_redundant(self, row: int, other_row: int) -> bool:
        return all(
            not cells[row].as_py() or cells[row] == cells[other_row]
            for column in self._descriptions
            for cells in (column.text, column.lists)
            if cells is not None
        )
