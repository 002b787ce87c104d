"""Tables whose cells are mostly numbers: ratings, and features with label distributions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.formats.frames import read_frame, read_records
from tagjax.io.formats.registry import read_table
from tagjax.io.numbers import detect_decimal_comma, is_numeric, match_numbers, parse_numbers
from tagjax.io.sources import open_sources
from tagjax.io.table import (
    TEXT,
    Column,
    Table,
    as_numpy,
    build_column_from_array,
    build_column_from_values,
)


class NumericTable(NamedTuple):
    """A table, with the rows that hold data.

    Attributes:
        table: the cells.
        rows: the indices of the rows that are not blank.
        is_headerless: whether the source names no columns. Their headers are then "1", "2", ...
        has_decimal_comma: whether the table writes 0,5 for a half.
    """

    table: Table
    rows: np.ndarray
    is_headerless: bool
    has_decimal_comma: bool

    def parse_column(self, column: Column, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the numbers of `column` as float64, at `rows` or else at every row with data."""
        rows = self.rows if rows is None else rows
        return parse_numbers(self.table, column, rows, self.has_decimal_comma)


def open_table(
    source: Any, named_headers: Iterable[str], encoding: str | None = None
) -> NumericTable:
    """Read one table. A first row that holds only numbers is data, not a header.

    Args:
        source: a path, a DataFrame, a list of dicts, or an array or list of rows.
        named_headers: headers that the caller will look up. They help to find the header row.
        encoding: the encoding of a text file, or None to detect it.

    Returns:
        The table and its rows that are not blank.

    Raises:
        TagjaxError: if `source` is not a table, or has no rows.
    """
    if isinstance(source, str | os.PathLike):
        table, is_headerless = _read_file(source, named_headers, encoding)
    else:
        table, is_headerless = _convert_in_memory_table(source)
    rows = np.flatnonzero(np.any([column.filled() for column in table.columns], axis=0))
    if not len(rows):
        raise TagjaxError(f"{table.source} has no rows.")
    return NumericTable(table, rows, is_headerless, detect_decimal_comma(table.columns))


def is_record_list(source: Any) -> bool:
    """Return whether `source` is a non-empty sequence of dicts."""
    return isinstance(source, Sequence) and len(source) > 0 and isinstance(source[0], Mapping)


def expand_list_columns(table: Table, rows: np.ndarray) -> Table:
    """Replace each column of numeric lists, such as "x", with the columns "x[0]", "x[1]", ...

    Args:
        table: the table.
        rows: the rows that hold data.

    Returns:
        A table with the same rows.

    Raises:
        TagjaxError: if the lists in one column differ in length.
    """
    columns = []
    for column in table.columns:
        if column.lists is None or not is_numeric(_flatten_lists(column.header, column.lists)):
            columns.append(column)
            continue
        lengths = as_numpy(pc.list_value_length(column.lists).fill_null(0))[rows]
        mismatched = np.flatnonzero(lengths != lengths[0])
        if mismatched.size:
            raise TagjaxError(
                f"{table.source}, {table.format_row_location(rows[mismatched[0]])}: the list in "
                f"{column.header!r} has length {lengths[mismatched[0]]}, but the first row's has "
                f"length {lengths[0]}."
            )
        for index in range(lengths[0]):
            values = pc.list_element(column.lists, index)
            columns.append(build_column_from_array(f"{column.header}[{index}]", values.cast(TEXT)))
    return replace(table, columns=columns)


def _flatten_lists(header: str, lists: pa.Array) -> Column:
    return build_column_from_array(header, pc.list_flatten(lists).cast(TEXT))


def _read_file(
    path: str | os.PathLike[str], named_headers: Iterable[str], encoding: str | None
) -> tuple[Table, bool]:
    file, *other_files = open_sources(path, encoding)
    if other_files:
        raise TagjaxError(f"{path} contains several files. Extract it, and name one of them.")
    options = ReadOptions(encoding=encoding)
    table = read_table(file, options, set(map(normalize_key, named_headers)))
    headers = [column.header.strip() for column in table.columns]
    # pandas writes the headers 0, 1, 2, ... for a DataFrame without column names.
    is_default_header = headers == [str(index) for index in range(len(headers))]
    are_numbers = match_numbers(pa.array(headers, TEXT)).all()
    if table.has_header_row and are_numbers and not is_default_header:
        return _move_header_into_data(table, headers), True
    return table, False


def _move_header_into_data(table: Table, headers: list[str]) -> Table:
    columns = [
        Column(str(position), pa.concat_arrays([pa.array([header], TEXT), column.text]))
        for position, (header, column) in enumerate(zip(headers, table.columns, strict=True), 1)
    ]

    def format_row_location(row: int) -> str:
        return table.format_row_location(row - 1) if row else "the first row"

    return replace(table, columns=columns, format_row_location=format_row_location)


def _convert_in_memory_table(source: Any) -> tuple[Table, bool]:
    if is_record_list(source):
        return read_records(source), False
    try:
        if isinstance(source, np.ndarray) and source.dtype.names:
            return read_frame({name: source[name] for name in source.dtype.names}), False
        if isinstance(source, Sequence) or hasattr(source, "__array_namespace__"):
            return _convert_array(source), True
        return read_frame(source), False
    except TagjaxError:
        raise
    except (TypeError, ValueError) as error:
        raise TagjaxError(
            f"Cannot read the {type(source).__name__} as a table: {error}. Pass a path, a "
            "DataFrame, a list of dicts or a two-dimensional array."
        ) from error


def _convert_array(rows: Any) -> Table:
    # Without dtype=object, NumPy would convert a list's integer ids to floats beside its ratings.
    array = np.array(rows, object) if isinstance(rows, Sequence) else np.asarray(rows)
    if array.ndim != 2:
        raise TagjaxError(f"The array must have the shape [rows, columns], not {array.shape}.")
    columns = [
        build_column_from_values(str(position), values.tolist())
        for position, values in enumerate(array.T, 1)
    ]
    return Table("the array", "array", columns)
