"""Tables with one column per tag, whose cells say whether the item has it."""

from collections.abc import Sequence

import numpy as np

from tagjax.errors import TagjaxError
from tagjax.io.detect.contents import compute_match_fraction, has_cells, sample_cells
from tagjax.io.table import Column, Table, match_cells

# The spellings of true and of false, for each way of filling in such a table.
_STYLES = (
    (r"[1１]([.,]0+)?(e\+?0+)?", r"[0０]([.,]0+)?(e\+?0+)?"),
    ("true|wahr|vrai|verdadero", "false|falsch|faux|falso"),
    ("yes|y|ja|oui|sí|si", "no|n|nein|non"),
    ("x|✓|✔", ""),
)
TRUE_CELL = f"(?i)^({'|'.join(true for true, _ in _STYLES)})$"
FALSE_CELL = f"(?i)^({'|'.join(false for _, false in _STYLES)})$"


def is_indicator(column: Column) -> bool:
    """Return whether every sampled cell of `column` is empty or a spelling of true or false."""
    is_valid = match_cells(sample_cells(column), f"{TRUE_CELL}|{FALSE_CELL}")
    return column.lists is None and bool(is_valid.all())


def is_one_hot(columns: Sequence[Column]) -> bool:
    """Return whether the tag `columns` are one indicator per tag, and not "Tag 1", "Tag 2"."""
    stems = {column.header.lower().rstrip("0123456789._ ") for column in columns}
    if len(columns) < 2 or not any(map(has_cells, columns)):
        return False
    if len(stems) == 1 and not any(compute_match_fraction(c, FALSE_CELL) for c in columns):
        return False
    # A few invalid cells must lead to an error that names them, not to the tags "0" and "1".
    fractions = [
        compute_match_fraction(column, f"{TRUE_CELL}|{FALSE_CELL}")
        for column in columns
        if has_cells(column)
    ]
    return bool(np.mean(fractions) > 0.75)


def find_indicator_columns(candidates: Sequence[Column]) -> list[Column]:
    """Select the indicator columns of a table that has no column of tags.

    Args:
        candidates: the columns that have no other role.

    Returns:
        The columns in the most common style, such as 0 and 1, with the empty columns between them.
        None are returned unless they are at least half of the filled candidates, since a product
        table also has a few flags such as "Published".
    """
    named = [column for column in candidates if column.header.strip()]
    filled = [index for index, column in enumerate(named) if has_cells(column)]
    groups = [
        [i for i in filled if compute_match_fraction(named[i], f"(?i)^({true}|{false})$") > 0.75]
        for true, false in _STYLES
    ]
    indices = max(groups, key=len)
    # A column with a few invalid cells is kept, so that reading it reports them.
    valid_count = sum(is_indicator(named[index]) for index in indices)
    if valid_count < 2 or 2 * len(indices) < len(filled):
        return []
    excluded = set(filled) - set(indices)
    return [named[index] for index in range(indices[0], indices[-1] + 1) if index not in excluded]


def find_true_rows(table: Table, column: Column, is_item_row: np.ndarray) -> np.ndarray:
    """Return the indices of the rows that have the tag of the indicator `column`.

    Args:
        table: the table, for the error message.
        column: one of its indicator columns.
        is_item_row: bool[R], false for the rows to ignore.

    Raises:
        TagjaxError: if a cell is neither empty nor a spelling of true or false.
    """
    encoded = column.text.dictionary_encode()
    codes = encoded.indices.to_numpy()
    is_true = match_cells(encoded.dictionary, TRUE_CELL)[codes]
    is_false = match_cells(encoded.dictionary, FALSE_CELL)[codes]
    invalid_rows = np.flatnonzero(is_item_row & ~is_true & ~is_false)
    if invalid_rows.size:
        row = int(invalid_rows[0])
        raise TagjaxError(
            f"{table.source}, {table.format_row_location(row)}: the one-hot column "
            f"{column.header!r} holds {column.text[row].as_py()[:40]!r}, not 0 or 1. Correct the "
            "cell, or name each tag's column with --tags-column."
        )
    return np.flatnonzero(is_item_row & is_true)
