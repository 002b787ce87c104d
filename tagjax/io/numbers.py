"""Parsing numbers as spreadsheets write them: with a decimal point or comma, and digit groups."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.errors import TagjaxError
from tagjax.io.table import Column, Table, as_numpy, match_cells

_PLAIN_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_POINT_PATTERN = r"^[-+]?(([1-9]\d{0,2}([,' ]\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_COMMA_PATTERN = r"^[-+]?([1-9]\d{0,2}([.' ]\d{3})+|\d+)(,\d*)?([eE][-+]?\d+)?$"
_SAMPLE_ROW_COUNT = 100


def match_numbers(cells: pa.Array) -> np.ndarray:
    """Return bool[cells]: whether each cell is a number in any supported notation."""
    is_plain = match_cells(cells, _PLAIN_PATTERN)
    if is_plain.all():
        return is_plain
    return match_cells(_normalize_characters(cells), f"{_POINT_PATTERN}|{_COMMA_PATTERN}")


def is_numeric(column: Column) -> bool:
    """Return whether most filled cells are numbers, so that the others count as errors."""
    return bool(match_numbers(column.text).sum() > column.filled().sum() / 2)


def detect_decimal_comma(columns: Sequence[Column]) -> bool:
    """Return whether the first rows have a number that only a decimal comma explains."""
    cells = pa.concat_arrays([column.text[:_SAMPLE_ROW_COUNT] for column in columns])
    return bool((match_cells(cells, _COMMA_PATTERN) & ~match_cells(cells, _POINT_PATTERN)).any())


def parse_numbers(
    table: Table, column: Column, rows: np.ndarray, has_decimal_comma: bool
) -> np.ndarray:
    """Parse a column. Its other cells decide whether 1,250 and 1.250 have a decimal separator.

    Args:
        table: the column's table, for messages.
        column: the column to parse.
        rows: the indices of the cells to parse.
        has_decimal_comma: the result of `detect_decimal_comma` for the table.

    Returns:
        float64[rows].

    Raises:
        TagjaxError: if a cell is not a number, or its separator is ambiguous.
    """
    cells = column.text.take(rows)
    if not has_decimal_comma and match_cells(cells, _PLAIN_PATTERN).all():
        return as_numpy(cells.cast(pa.float64()))
    cells = _normalize_characters(cells)

    def reject_cells(invalid_mask: np.ndarray, requirement: str) -> None:
        if invalid_mask.any():
            index = invalid_mask.argmax()
            raise TagjaxError(
                f"{table.source}, {table.format_row_location(rows[index])}: the column "
                f"{column.header!r} must {requirement} {cells[index].as_py()[:40]!r}."
            )

    fits_point, fits_comma = match_cells(cells, _POINT_PATTERN), match_cells(cells, _COMMA_PATTERN)
    reject_cells(~(fits_point | fits_comma), "hold a number, not")
    uses_point, uses_comma = fits_point & ~fits_comma, fits_comma & ~fits_point
    is_ambiguous = fits_point & fits_comma & match_cells(cells, "[.,]")
    if uses_point.any() == uses_comma.any():
        # The column does not decide, so a separator is decimal only if it is the table's usual one.
        is_usual = match_cells(cells, "," if has_decimal_comma else r"\.")
        requirement = "have no thousands separators, since one could be the decimal mark of"
        reject_cells(is_ambiguous & ~is_usual, requirement)
        uses_comma |= is_ambiguous & has_decimal_comma
    elif uses_comma.any():
        uses_comma |= is_ambiguous

    as_point = pc.replace_substring_regex(cells, "[,' ]", "")
    as_comma = pc.replace_substring(pc.replace_substring_regex(cells, "[.' ]", ""), ",", ".")
    return as_numpy(pc.if_else(pa.array(uses_comma), as_comma, as_point).cast(pa.float64()))


def _normalize_characters(cells: pa.Array) -> pa.Array:
    """Convert full-width digits, non-breaking spaces, "−" and "’" to ASCII."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "−", "-")
    return pc.replace_substring(cells, "’", "'")
