"""Which rows of a table belong to which item."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.errors import format_count, logger
from tagjax.io.detect import exports
from tagjax.io.detect.spellings import SHEET_ERROR
from tagjax.io.table import (
    TEXT,
    Column,
    Table,
    as_numpy,
    dictionary_encode,
    make_blank_cells,
    match_cells,
    select_cells,
    trim_cells,
)

# A spreadsheet displays and saves a long number as 9.78E+12, which makes different ids equal.
_NO_ID = rf"^$|{SHEET_ERROR}|^\d[.,]\d+E\+\d\d$"
_NO_LABEL = rf"(?i)^(n/a|[-–—?]+|uncategori[sz]ed)$|{SHEET_ERROR}"


class Items:
    """The grouping of a table's R rows into M items, in the order of the file.

    Rows with the same id are one item, and every other row is an item of its own. Blank rows,
    repeated header rows and WooCommerce's variation rows belong to no item.

    Attributes:
        source: the table's name, for messages.
        count: M.
        ids: str[M]. An item without an id has its position, counted from `item_offset` + 1.
        of_row: int[R], each row's item, or -1.
        first_rows: int[M], each item's first row.
        merged: whether some item has several rows.
        is_pair_table: whether each row holds one tag of its item. `detect_items` sets it.
    """

    def __init__(self, table: Table, id_column: Column | None, item_offset: int = 0) -> None:
        rows = np.flatnonzero(_find_item_rows(table))
        id_cells = make_blank_cells(len(rows))
        first_indices = np.arange(len(rows))
        if id_column:
            id_cells = select_cells(id_column.as_text(), rows)
            first_indices = _find_first_occurrences(id_cells)
        is_first = first_indices == np.arange(len(rows))

        self.source = table.source
        self.count = int(is_first.sum())
        self.ids = _fill_missing_ids(select_cells(id_cells, np.flatnonzero(is_first)), item_offset)
        self.of_row = np.full(len(table), -1)
        self.of_row[rows] = (np.cumsum(is_first) - 1)[first_indices]
        self.first_rows = rows[is_first]
        self.merged = self.count < len(rows)
        self.is_pair_table = False
        if self.merged and id_column:
            logger.warning(
                f"{self.source}: rows with the same {id_column.header!r} are one item, so "
                f"{len(rows):,} rows make {format_count(self.count, 'item')}."
            )

    def select_rows(self, is_filled: np.ndarray) -> np.ndarray:
        """Return int[M]: each item's first row where bool[R] `is_filled`, or else its first row."""
        selected_rows = self.first_rows.copy()
        if self.merged:
            rows = np.flatnonzero(is_filled & (self.of_row >= 0))[::-1]
            selected_rows[self.of_row[rows]] = rows
        return selected_rows

    def collect_text(self, role: str, columns: Sequence[Column]) -> np.ndarray:
        """Return str[M]: each item's first non-empty value of `role`.

        Args:
            role: the role of the columns, such as "title".
            columns: the columns, which are joined by line breaks.
        """
        text, *more = (column.as_text() for column in columns)
        if more:
            text = trim_cells(pc.binary_join_element_wise(text, *more, pa.scalar("\n", TEXT)))
        if role == "label":
            text = pc.if_else(pc.match_substring_regex(text, _NO_LABEL), pa.scalar("", TEXT), text)
        is_filled = as_numpy(pc.binary_length(text)) > 0
        rows = self.select_rows(is_filled)
        if self.merged:
            differs = as_numpy(pc.not_equal(text, text.take(rows[self.of_row])))
            conflict_count = len(np.unique(self.of_row[differs & is_filled & (self.of_row >= 0)]))
            if conflict_count:
                logger.warning(
                    f"{self.source}: the {role} differs between the rows of "
                    f"{format_count(conflict_count, 'repeated id')}; the first is used."
                )
        return as_numpy(select_cells(text, rows))

    def are_paired(self, rows: np.ndarray, cells: pa.Array, is_singular: bool) -> bool:
        """Return whether the items' tags are spread over their rows.

        Args:
            rows: int[K], the rows that have a tag cell.
            cells: large_string[K], those cells.
            is_singular: whether the header names one tag. Then one item with two different cells
                suffices; otherwise items must have 1.2 different cells on average.
        """
        if not self.merged:
            return False
        item_indices = self.of_row[rows]
        pair_count = len(pc.unique(item_indices * len(rows) + dictionary_encode(cells)[0]))
        item_count = int(np.count_nonzero(np.bincount(item_indices)))
        return pair_count > item_count * (1 if is_singular else 1.2)


def _find_item_rows(table: Table) -> np.ndarray:
    is_item_row = np.full(len(table), table.keeps_blank_rows)
    for column in table.columns:
        if not is_item_row.all():
            is_item_row |= column.filled()
    for description, rows in (
        ("repeated header row", _find_repeated_headers(table)),
        ("product variation", _find_variations(table)),
    ):
        if len(rows):
            logger.warning(f"{table.source}: skipped {format_count(len(rows), description)}.")
            is_item_row[rows] = False
    return is_item_row


def _find_repeated_headers(table: Table) -> np.ndarray:
    """Joining two exports leaves the second one's header, and byte-order mark, among the rows."""
    named = [column for column in table.columns if column.header.strip()]
    if not table.has_header_row or len(named) < 2:
        return np.empty(0, int)
    last_header = pa.scalar(named[-1].header.strip(), TEXT)
    rows = np.flatnonzero(as_numpy(pc.equal(named[-1].text, last_header)))
    for column in named[:-1]:
        if not len(rows):
            break
        cells = pc.utf8_trim(column.text.take(rows), '\ufeff" ')
        rows = rows[as_numpy(pc.equal(cells, pa.scalar(column.header.strip('" '), TEXT)))]
    return rows


def _find_variations(table: Table) -> np.ndarray:
    """WooCommerce gives each size or colour a row with its own id, but tags only the product."""
    if exports.identify_export(table) is not exports.WOOCOMMERCE:
        return np.empty(0, int)
    product_types = exports.find_export_columns(table, "type")[0].text
    is_tagged = exports.find_export_columns(table, "tags")[0].filled()
    return np.flatnonzero(match_cells(product_types, r"\bvariation\b") & ~is_tagged)


def _find_first_occurrences(id_cells: pa.Array) -> np.ndarray:
    """Return the index of the first cell with each cell's id. Placeholder ids match nothing."""
    indices = np.arange(len(id_cells))
    codes, distinct_ids = dictionary_encode(id_cells)
    if len(distinct_ids) == len(id_cells):
        return indices
    first_indices = np.empty(len(distinct_ids), int)
    first_indices[codes[::-1]] = indices[::-1]
    return np.where(match_cells(distinct_ids, _NO_ID)[codes], indices, first_indices[codes])


def _fill_missing_ids(id_cells: pa.Array, offset: int) -> np.ndarray:
    is_missing = pc.equal(pc.binary_length(id_cells), 0)
    if is_missing.true_count:
        positions = pa.array(np.arange(len(id_cells)) + offset + 1).cast(TEXT)
        id_cells = pc.if_else(is_missing, positions, id_cells)
    return as_numpy(id_cells)
