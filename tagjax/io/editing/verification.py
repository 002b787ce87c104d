"""Checks on an edited copy that has been read back: its cells, and then its items' tags."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from tagjax.data.dataset import Dataset
from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan
from tagjax.io.editing.item_tags import ItemTags
from tagjax.io.table import Column, Table, as_numpy, make_blank_cells, select_cells


class VerificationError(TagjaxError):
    """The copy does not read back as it should."""


class RowMap(NamedTuple):
    """Row `new_rows[i]` of the copy is row `old_rows[i]`, or is a new row with that template."""

    old_rows: np.ndarray
    new_rows: np.ndarray


def match_rows(old: Table, new: Table, plan: EditPlan) -> RowMap:
    """Pair the rows of a copy with those of its original, ignoring blank ones.

    Args:
        old: the original.
        new: the copy.
        plan: the edits that were requested.

    Returns:
        The kept rows in order, and then the appended ones.

    Raises:
        VerificationError: if the copy has another number of rows.
    """
    kept_rows = _find_data_rows(old)
    kept_rows = kept_rows[~np.isin(kept_rows, list(plan.deleted_rows))]
    templates = np.array([row.template_row for row in plan.new_rows], int)
    rows = RowMap(np.concatenate([kept_rows, templates]), _find_data_rows(new))
    if len(rows.old_rows) != len(rows.new_rows):
        raise VerificationError(
            f"it would have {len(rows.new_rows):,} rows with a filled cell, not "
            f"{len(rows.old_rows):,}"
        )
    return rows


def match_columns(old: Table, new: Table, plan: EditPlan) -> list[Column]:
    """Find each column of the original in its copy. In JSON their order can change.

    Args:
        old: the original.
        new: the copy.
        plan: supplies `new_header`.

    Returns:
        The copy's column for each old one, and then for the appended one. A column that the copy
        lacks is returned blank.
    """
    headers = [column.header for column in old.columns] + (
        [plan.new_header] if plan.new_header else []
    )
    by_header: dict[str, deque[Column]] = defaultdict(deque)
    for column in new.columns:
        by_header[column.header.strip().lower()].append(column)
    columns = []
    for header in headers:
        matches = by_header[header.strip().lower()]
        columns.append(matches.popleft() if matches else Column(header, make_blank_cells(len(new))))
    return columns


def verify_cells(old: Table, new_columns: list[Column], rows: RowMap, plan: EditPlan) -> None:
    """Check that every cell outside the plan is as it was.

    Args:
        old: the original.
        new_columns: from `match_columns`.
        rows: from `match_rows`.
        plan: the edits that were requested.

    Raises:
        VerificationError: naming the first cell that differs.
    """
    edits = plan.list_cell_edits()
    for index, (before, after) in enumerate(zip(old.columns, new_columns, strict=False)):
        if before == after and not (plan.new_rows or plan.deleted_rows):
            continue
        is_edited = np.zeros(len(old), bool)
        for column, cells in edits:
            if column == index or index in old.derived_columns:
                is_edited[np.fromiter(cells, int)] = True
        expected = before.as_text().take(rows.old_rows)
        actual = select_cells(after.as_text(), rows.new_rows)
        differs = as_numpy(pc.not_equal(expected, actual)) & ~is_edited[rows.old_rows]
        if index not in plan.copied_columns:
            differs[len(differs) - len(plan.new_rows) :] = False
        if differs.any():
            first = int(differs.argmax())
            raise VerificationError(
                f"at {old.format_row_location(int(rows.old_rows[first]))}, {before.header!r} would "
                f"change from {expected[first].as_py()[:40]!r} to {actual[first].as_py()[:40]!r}"
            )


def verify_tags(
    item_tags: ItemTags, copy: Dataset, old_items: np.ndarray, new_items: np.ndarray
) -> None:
    """Check that each item of the copy has exactly the expected tags.

    Args:
        item_tags: the original items, and the changes to them.
        copy: the items as they were read back.
        old_items: the original's item at each of `RowMap.old_rows`, or -1.
        new_items: the copy's item at each of `RowMap.new_rows`, or -1.

    Raises:
        VerificationError: naming the first item that differs.
    """
    data = item_tags.data
    new_by_old = np.full(len(data) + 1, -1)  # the last is for item -1
    new_by_old[old_items] = new_items
    if len(copy) != len(data) or (new_by_old[old_items] != new_items).any() or new_by_old[-1] >= 0:
        raise VerificationError(f"its rows would no longer form the same {len(data):,} items")
    columns, expected = _build_expected_tags(item_tags, copy)
    column_map = np.array([columns[item_tags.get_key(name)] for name in copy.tag_names], np.int32)
    tags = copy.tags if (np.diff(new_by_old[:-1]) == 1).all() else copy.tags[new_by_old[:-1]]
    actual = sparse.csr_array((tags.data, column_map[tags.indices], tags.indptr), expected.shape)
    mismatches = actual != expected
    if mismatches.nnz:
        item, keys = int(mismatches.tocoo().row.min()), list(columns)
        actual_tags, expected_tags = (
            sorted(keys[column] for column in matrix[[item]].indices)
            for matrix in (actual, expected)
        )
        raise VerificationError(
            f"item {data.ids[item]!r} would be read with the tags {actual_tags[:20]}, not "
            f"{expected_tags[:20]}"
        )


def _build_expected_tags(
    item_tags: ItemTags, copy: Dataset
) -> tuple[dict[str, int], sparse.csr_array]:
    """Return a column for each old, new or actual key, and the matrix [items, columns]."""
    columns = dict(item_tags.columns)
    gained_items, gained_columns, lost_items, lost_columns = [], [], [], []
    for item, edit in item_tags.edits.items():
        keys = list(edit.additions)
        for old_key, tag in edit.replacements.items():
            lost_items.append(item)
            lost_columns.append(columns[old_key])
            if tag:
                keys.append(item_tags.get_key(tag))
        for key in keys:
            gained_items.append(item)
            gained_columns.append(columns.setdefault(key, len(columns)))
    for name in copy.tag_names:
        columns.setdefault(item_tags.get_key(name), len(columns))
    old = item_tags.data.tags
    shape = (old.shape[0], len(columns))
    signs = np.repeat(np.float32([1, -1]), [len(gained_items), len(lost_items)])
    coordinates = np.array([gained_items + lost_items, gained_columns + lost_columns], np.int32)
    difference = sparse.csr_array((signs, tuple(coordinates)), shape)
    return columns, sparse.csr_array((old.data, old.indices, old.indptr), shape) + difference


def _find_data_rows(table: Table) -> np.ndarray:
    is_filled = np.full(len(table), table.keeps_blank_rows)
    for column in table.columns:
        if not is_filled.all():
            is_filled |= column.filled()
    return np.flatnonzero(is_filled)
