"""Edits to a table in which one cell holds all of an item's tags."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tagjax.io.edit_plan import EditPlan, ListEntry
from tagjax.io.editing.item_tags import ItemEdit, ItemTags
from tagjax.io.editing.planner import CONTROL_CHARACTER, Planner
from tagjax.io.editing.style import CellStyle
from tagjax.io.table import Column, to_string_lists


class CellPlanner(Planner):
    """A cell holds all of an item's tags, as text with a separator or as a list.

    Args:
        styles: the style of each column's text cells.
        writes_lists: whether an empty cell becomes a list, and not text.
    """

    def __init__(
        self,
        columns: Mapping[int, Column],
        item_of_row: np.ndarray,
        item_tags: ItemTags,
        styles: Mapping[int, CellStyle],
        writes_lists: bool,
    ) -> None:
        super().__init__(columns, item_of_row, item_tags)
        self._styles, self._writes_lists = styles, writes_lists
        self._written: dict[int, dict[str, str]] = {}

    def find_unwritable(self, tags: Collection[str]) -> dict[str, str]:
        """A tag is unwritable if some text cell would split it. See `Planner`."""
        causes = {}
        printable = [tag for tag in tags if not CONTROL_CHARACTER.search(tag)]
        for column, style in self._styles.items():
            self._written[column] = style.format_tags(printable)
            for tag in tags:
                if tag not in self._written[column]:
                    causes[tag] = f"the --tag-separator {style.separator!r} would split it"
        return causes

    def fill_plan(self, plan: EditPlan) -> list[tuple[int, str]]:
        """Additions go into the item's first filled cell of the first column. See `Planner`."""
        rows = self._select_rows()
        row_list = rows.tolist()
        for column, cells in self._columns.items():
            texts, filled = self._read_texts(cells, rows), cells.filled()[rows].tolist()
            lists = [None] * len(rows)
            if cells.lists is not None:
                lists = to_string_lists(cells.lists.take(rows)).to_pylist()
            spellings = self._split_replaced_cells(column, rows, texts)
            new_texts = plan.texts.setdefault(column, {})
            new_lists = plan.lists.setdefault(column, {})
            for _, edit, indices in self._group_rows(rows):
                target = indices[0] if column == plan.tag_column else -1
                if target >= 0 and not filled[target]:
                    target = next((index for index in indices if filled[index]), target)
                for index in indices:
                    added = list(edit.additions.values()) if index == target else []
                    text, old_tags = texts[index], lists[index]
                    if old_tags is not None or (self._writes_lists and not text):
                        entries = self._edit_list(old_tags or [], edit, added)
                        if entries is not None:
                            new_lists[row_list[index]] = entries
                    else:
                        edited = self._edit_text(column, text, spellings.get(text), edit, added)
                        if edited != text:
                            new_texts[row_list[index]] = edited
        return []

    def _split_replaced_cells(
        self, column: int, rows: np.ndarray, texts: list[str]
    ) -> dict[str, list[str]]:
        items, edits = self._item_of_row[rows].tolist(), self._item_tags.edits
        pairs = zip(items, texts, strict=True)
        needed = list({text for item, text in pairs if text and edits[item].replacements})
        spellings = self._styles[column].split_cells(needed) if needed else []
        return dict(zip(needed, spellings, strict=True))

    def _edit_text(
        self, column: int, text: str, old_tags: list[str] | None, edit: ItemEdit, added: list[str]
    ) -> str:
        style, written = self._styles[column], self._written[column]
        entries = self._replace_entries(old_tags, edit) if old_tags else None
        if entries is not None:
            entries = [e._replace(tag=written[e.tag]) if e.is_renamed else e for e in entries]
            text = style.replace_tags(text, entries)
        return style.append_tags(text, [written[tag] for tag in added]) if added else text

    def _edit_list(
        self, old_tags: Sequence[str | None], edit: ItemEdit, added: list[str]
    ) -> list[ListEntry] | None:
        tags = [tag or "" for tag in old_tags]
        entries = self._replace_entries(tags, edit)
        if not added:
            return entries
        if len(tags) == 1 and self._item_tags.get_key(tags[0]) not in self._item_tags.columns:
            entries = []  # a placeholder
        elif entries is None:
            entries = [ListEntry(tag, index) for index, tag in enumerate(tags)]
        return entries + list(map(ListEntry, added))

    def _replace_entries(self, old_tags: Sequence[str], edit: ItemEdit) -> list[ListEntry] | None:
        """Return the entries that remain; None if the cell has no tag that is replaced."""
        keys = list(map(self._item_tags.get_key, old_tags)) if edit.replacements else []
        if edit.replacements.keys().isdisjoint(keys):
            return None
        entries = []
        for index, key in enumerate(keys):
            if key not in edit.replacements:
                entries.append(ListEntry(old_tags[index], index))
            elif edit.replacements[key] and keys.index(key) == index:
                entries.append(ListEntry(str(edit.replacements[key]), index, is_renamed=True))
        return entries
