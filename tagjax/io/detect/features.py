"""From a column of number lists to a feature matrix."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect.rows import Items
from tagjax.io.table import TEXT, Column, Table, as_numpy, match_cells

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MISSING = r"(?i)^(-?nan|null|none|)$"


def parse_features(table: Table, column: Column, items: Items) -> np.ndarray | None:
    """Parse the feature vectors of a table.

    A vector with a NaN or null entry counts as missing, since that is how a failed embedding is
    saved. The other items keep their features.

    Args:
        table: the table, for error messages.
        column: its cells are lists of numbers, or text such as "[0.1, 0.7]".
        items: the table's M items.

    Returns:
        float32[M, D], with a row of NaN for an item without features; None if no item has any.

    Raises:
        TagjaxError: if the vectors differ in length, an entry is infinite or not a number, or
            every vector has a NaN.
    """
    lists = _split_vectors(column.text) if column.lists is None else column.lists
    lengths = as_numpy(pc.list_value_length(lists).fill_null(0))
    rows = np.flatnonzero((lengths > 0) & (items.of_row >= 0))
    if not rows.size:
        return None
    values = _parse_numbers(pc.list_flatten(lists if len(rows) == len(lists) else lists.take(rows)))
    starts = np.cumsum(lengths[rows]) - lengths[rows]
    has_nan = np.logical_or.reduceat(np.isnan(values), starts)
    has_invalid = np.logical_or.reduceat(np.isinf(values), starts)
    complete_rows = rows[~has_nan]
    width = int(lengths[rows[np.argmin(has_nan)]])

    def make_error(row: np.integer, problem: str) -> TagjaxError:
        return TagjaxError(
            f"{table.source}, {table.format_row_location(int(row))}: {problem}. Give each item "
            f"{format_count(width, 'finite number')} in {column.header!r}, or none."
        )

    uneven_rows = complete_rows[lengths[complete_rows] != width]
    if uneven_rows.size:
        raise make_error(uneven_rows[0], format_count(lengths[uneven_rows[0]], "feature"))
    if has_invalid.any() or has_nan.all():
        raise make_error(rows[np.argmax(has_invalid)], "a feature is not a finite number")
    if has_nan.any():
        row_count = format_count(int(has_nan.sum()), "row")
        logger.warning(
            f"{table.source}: {column.header!r} has NaN in {row_count}, "
            f"first in {table.format_row_location(int(rows[has_nan][0]))}; those get no features."
        )
        values = values[np.repeat(~has_nan, lengths[rows])]
    features = np.full((len(table), width), np.nan, np.float32)
    features[complete_rows] = values.reshape(-1, width)
    return features[items.select_rows(~np.isnan(features[:, 0]))]


def _split_vectors(cells: pa.Array) -> pa.Array:
    entries = pc.utf8_trim(pc.replace_substring(cells, ",", " "), "[] \r\n\t")
    is_vector = match_cells(cells, r"\d|^\[\s*[^\s\]]")
    return pc.if_else(pa.array(is_vector), pc.utf8_split_whitespace(entries), None)


def _parse_numbers(entries: pa.Array) -> np.ndarray:
    """Return float32 values: NaN for a missing entry, and infinity for one that is no number."""
    if entries.type != TEXT:
        return as_numpy(entries.cast(pa.float32(), safe=False))
    entries = entries.fill_null("")
    is_number = match_cells(entries, _NUMBER)
    numbers = pc.if_else(pa.array(is_number), entries, None).cast(pa.float32(), safe=False)
    values = numbers.to_numpy(zero_copy_only=False, writable=True)
    other_indices = np.flatnonzero(~is_number)
    values[other_indices[~match_cells(entries.take(other_indices), _MISSING)]] = np.inf
    return values
