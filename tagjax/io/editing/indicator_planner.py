"""Edits to a one-hot table, which has one column per tag."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tagjax.io.detect.one_hot import TRUE_CELL
from tagjax.io.edit_plan import EditPlan
from tagjax.io.editing.planner import Planner
from tagjax.io.table import TEXT, as_numpy, match_cells

_TRUE_BY_FALSE = {"0.0": "1.0", "false": "true", "no": "yes", "n": "y"}


class IndicatorPlanner(Planner):
    """Each tag is a column of 0 and 1, or of false and true."""

    def find_unwritable(self, tags: Collection[str]) -> dict[str, str]:
        """A tag needs a column of its own. See `Planner`."""
        known, get_key = self._index_columns(), self._item_tags.get_key
        return {tag: "the table has no column for it" for tag in tags if get_key(tag) not in known}

    def fill_plan(self, plan: EditPlan) -> list[tuple[int, str]]:
        """Cells are flipped in the spelling that the table uses. See `Planner`."""
        rows, columns = self._select_rows(), self._index_columns()
        false_text, true_text = self._detect_spellings()
        texts: dict[int, dict[int, str]] = defaultdict(dict)
        for _, edit, indices in self._group_rows(rows):
            for key in edit.replacements:
                texts[columns[key]].update((int(rows[index]), false_text) for index in indices)
            for tag in filter(None, [*edit.replacements.values(), *edit.additions.values()]):
                texts[columns[self._item_tags.get_key(tag)]][int(rows[indices[0]])] = true_text
        plan.texts.update(texts)
        return []

    def _index_columns(self) -> dict[str, int]:
        get_key = self._item_tags.get_key
        return {get_key(cells.header): column for column, cells in self._columns.items()}

    def _detect_spellings(self) -> tuple[str, str]:
        """Return the most common spellings of false and of true."""
        columns = pa.chunked_array([cells.text for cells in self._columns.values()], TEXT)
        spellings, counts = columns.value_counts().flatten()
        spellings = spellings.take(np.argsort(-as_numpy(counts), kind="stable"))
        is_true = match_cells(spellings, TRUE_CELL)
        false_text = [*spellings.filter(~is_true).to_pylist(), "0"][0]
        true_texts = spellings.filter(is_true).to_pylist()
        return false_text, [*true_texts, _TRUE_BY_FALSE.get(false_text.lower(), "1")][0]
