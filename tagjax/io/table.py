"""A table as a format's reader returns it: each cell is a string as typed, or a list of strings."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
LISTS = pa.large_list(TEXT)
# Where a list holds objects, as an issue tracker's labels do, the tag is under one of these keys.
NAME_KEYS = ("name", "tag", "uri", "label", "term", "title", "value")

_SEQUENCE_TYPES = (list, tuple, set, frozenset, np.ndarray)
_ARROW_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


@dataclass(frozen=True)
class Column:
    """The R cells of one column.

    Attributes:
        header: the column's name, as typed.
        text: large_string[R], trimmed; "" where the cell is empty or a list.
        lists: large_list[R], null where the cell is not a list; None if no cell is one.
    """

    header: str
    text: pa.Array
    lists: pa.Array | None = None

    def filled(self) -> np.ndarray:
        """Return bool[R]: whether each cell has text or a list with an entry."""
        filled = as_numpy(pc.binary_length(self.text)) > 0
        if self.lists is not None:
            filled |= as_numpy(pc.list_value_length(self.lists).fill_null(0)) > 0
        return filled

    def as_text(self) -> pa.Array:
        """Return large_string[R]: the cells, with each list joined by commas."""
        if self.lists is None:
            return self.text
        joined = pc.binary_join(to_string_lists(self.lists), pa.scalar(", ", TEXT))
        return pc.coalesce(joined, self.text)


def _format_row_number(row: int) -> str:
    return f"row {row + 1}"


def _accept_any_tag(tag: str) -> bool:
    return True


@dataclass(frozen=True)
class Table:
    """The cells of one source, and what its format implies about them.

    Attributes:
        source: the name of the source, for messages.
        file_format: the name of the format, for display only.
        columns: columns of equal length.
        encoding: the encoding of a text format.
        format_row_location: maps a row index to its location in the source, such as "line 7".
        layout: what the format's own `edit_table` needs to find the cells again.
        has_header_row: the headers were taken from a row, which could also be data.
        has_plain_headers: the format named the columns id, title, text, label, tags and features
            itself, so no other column has a role unless the user gives it one.
        keeps_blank_rows: a row with no filled cell is an item, like `{}`, and not spacing.
        supports_lists: a cell can be a list, so tags are written as one unless the column
            already has text.
        default_separator: the tag separator to write where no cell shows one.
        can_store_tag: whether the format can store a tag, apart from encoding and separator.
        derived_columns: columns that may change when a row's tags do, as the body of a note does
            with its inline tags.
    """

    source: str
    file_format: str
    columns: list[Column]
    encoding: str | None = None
    format_row_location: Callable[[int], str] = field(default=_format_row_number)
    layout: Any = None
    has_header_row: bool = False
    keeps_blank_rows: bool = False
    supports_lists: bool = False
    default_separator: str = ","
    can_store_tag: Callable[[str], bool] = field(default=_accept_any_tag)
    has_plain_headers: bool = False
    derived_columns: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.columns[0].text) if self.columns else 0


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Suspend cycle detection: parsed rows have no cycles, and each scan would visit them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def build_column_from_values(header: str, values: Sequence[Any]) -> Column:
    """Build a column from Python values.

    Args:
        header: the column's name.
        values: the cells, of any mix of types. A sequence becomes a list cell.

    Returns:
        The column, with each scalar written by `format_cell`.
    """
    value_types = set(map(type, values))
    if value_types <= {str, type(None)}:
        return Column(header, trim_cells(pa.array(values, TEXT)))
    strings = ["" if isinstance(value, _SEQUENCE_TYPES) else format_cell(value) for value in values]
    text = trim_cells(pa.array(strings, TEXT))
    if not any(issubclass(value_type, _SEQUENCE_TYPES) for value_type in value_types):
        return Column(header, text)
    lists = [list(value) if isinstance(value, _SEQUENCE_TYPES) else None for value in values]
    try:
        return Column(header, text, pa.array(lists, LISTS))
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # some entries are not strings
        string_lists = [cell and list(map(format_cell, cell)) for cell in lists]
        return Column(header, text, pa.array(string_lists, LISTS))


def build_column_from_array(header: str, array: pa.Array | pa.ChunkedArray) -> Column:
    """Build a column from a typed Arrow array.

    Args:
        header: the column's name.
        array: the cells.

    Returns:
        The column. Lists of numbers keep their type, for use as features.
    """
    try:
        if is_list_type(array.type):
            entry_type = array.type.value_type
            is_numeric = pa.types.is_floating(entry_type) or pa.types.is_integer(entry_type)
            lists = combine_chunks(array.cast(pa.large_list(entry_type) if is_numeric else LISTS))
            return Column(header, make_blank_cells(len(lists)), lists)
        if not pa.types.is_floating(array.type):  # Arrow would write a long id as 1.2e+15
            return Column(header, trim_cells(array.cast(TEXT)))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    return build_column_from_values(header, array.to_pylist())


def is_list_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is one of Arrow's list types. A map is not."""
    return isinstance(data_type, _ARROW_LIST_TYPES) and not pa.types.is_map(data_type)


def format_cell(value: Any) -> str:
    """Write a value as a person would have typed it: 7, not 7.0.

    Args:
        value: a scalar, or a dict, which stands for its value under one of `NAME_KEYS`.

    Returns:
        The text; "" for None and NaN.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        key = find_name_key(value)
        return (
            format_cell(value[key]) if key else json.dumps(value, ensure_ascii=False, default=str)
        )
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)


def find_name_key(entry: dict[str, Any]) -> str | None:
    """Return the first of `NAME_KEYS` under which the object `entry` has a value, or None."""
    return next((key for key in NAME_KEYS if entry.get(key) is not None), None)


def make_blank_cells(row_count: int) -> pa.Array:
    """Return large_string[row_count] in which every cell is ""."""
    return pa.repeat(pa.scalar("", TEXT), row_count)


def to_string_lists(lists: pa.Array) -> pa.Array:
    """Return `lists` with its entries cast to strings."""
    return lists.cast(LISTS)


def trim_cells(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the strings `cells` as one array, without surrounding whitespace, and "" for null."""
    return combine_chunks(
        pc.utf8_trim_whitespace(cells.fill_null("") if cells.null_count else cells)
    )


def select_cells(cells: pa.Array, rows: np.ndarray) -> pa.Array:
    """Return `cells` at the distinct indices `rows`. All of them, in order, are not copied."""
    is_identity = len(rows) == len(cells) and (rows[1:] > rows[:-1]).all()
    return cells if is_identity else cells.take(rows)


def combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `array` as one contiguous array."""
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def as_numpy(array: pa.Array) -> np.ndarray:
    """Return `array` as a NumPy array, which may be a read-only view."""
    return array.to_numpy(zero_copy_only=False)


def dictionary_encode(cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Number the distinct values of an array.

    Args:
        cells: R values, none of them null.

    Returns:
        int32[R], each cell's index among the distinct values, and those values in order of
        appearance.
    """
    encoded = cells.dictionary_encode()
    return as_numpy(encoded.indices), encoded.dictionary


def match_cells(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return bool[R]: whether the RE2 `pattern` occurs in each of the R strings `cells`."""
    return as_numpy(pc.match_substring_regex(cells, pattern))
