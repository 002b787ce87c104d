"""Tests on the cells of a column, with which a role that its header suggests is confirmed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.io.table import TEXT, Column, as_numpy, match_cells

MAX_SAMPLE_ROWS = 2_000

_NUMBER = r"^\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*$"
_VECTOR = r"(?i)^(\[([-+\d.,e\s]|nan|inf|inity|null|none)*\]|nan|null|none|n/?a)$"


def sample_cells(column: Column) -> pa.Array:
    """Return the first `MAX_SAMPLE_ROWS` text cells that are not empty or a repeated header."""
    rows = np.flatnonzero(as_numpy(pc.binary_length(column.text)))[:MAX_SAMPLE_ROWS]
    cells = column.text.take(rows)
    return cells.filter(pc.not_equal(cells, pa.scalar(column.header.strip(), TEXT)))


def compute_match_fraction(column: Column, pattern: str) -> float:
    """Return the fraction of `sample_cells` that match the RE2 `pattern`; 0 if there are none."""
    cells = sample_cells(column)
    return float(match_cells(cells, pattern).mean()) if len(cells) else 0.0


def has_cells(column: Column) -> bool:
    """Return whether `column` holds lists or has a cell that is not empty."""
    return column.lists is not None or bool(pc.max(pc.binary_length(column.text)).as_py())


def is_numeric(column: Column) -> bool:
    """Return whether every sampled cell of `column` is a number."""
    return column.lists is None and compute_match_fraction(column, _NUMBER) == 1


def is_vector(column: Column) -> bool:
    """Return whether the cells of `column` are lists of numbers. Some may be missing or NaN."""
    if column.lists is None:
        has_numbers = compute_match_fraction(column, r"^\[.*\d") > 0
        return has_numbers and compute_match_fraction(column, _VECTOR) > 0.9
    values = pc.list_flatten(column.lists)
    if values.type != TEXT:
        return len(values) > 0
    present = values.filter(pc.invert(pc.is_in(values, pa.array(["", "nan", "NaN", None], TEXT))))
    return bool(len(present) and match_cells(present[:MAX_SAMPLE_ROWS], _NUMBER).mean() > 0.9)


def is_prose(column: Column) -> bool:
    """Return whether most cells of `column` are distinct and have several words, as titles do."""
    cells = sample_cells(column)
    has_words = compute_match_fraction(column, r"\pL\S*\s+\S*\pL{2}|[\p{Han}\p{Thai}]{3}") > 0.5
    return has_words and 2 * len(cells.unique()) > len(cells)


def count_repeats(column: Column) -> int:
    """Return the number of filled cells of `column` that equal an earlier one."""
    cells = column.text.filter(column.filled())
    return len(cells) - len(cells.unique())
