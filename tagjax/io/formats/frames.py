"""Tables that are already in memory: DataFrames and lists of dicts."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from tagjax.errors import TagjaxError
from tagjax.io.table import Column, Table, build_column_from_array, build_column_from_values

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
# A table has a cell for every key in every record, so keys that records do not share are costly.
_MAX_CELLS_PER_VALUE = 100
_ALWAYS_ALLOWED_CELLS = 10**7


def read_frame(frame: Any) -> Table:
    """Convert a DataFrame.

    Args:
        frame: a pandas DataFrame, or anything that Arrow accepts, such as a Polars DataFrame.

    Returns:
        Its cells. A pandas index that is named or not made of integers becomes a column.
    """
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        columns = _convert_pandas_frame(frame)
    else:
        arrow_table = pa.table(frame)
        columns = list(map(build_column_from_array, arrow_table.column_names, arrow_table.columns))
    return Table("the DataFrame", "DataFrame", columns, keeps_blank_rows=True)


def format_item_number(row: int) -> str:
    """Return the location of the record at index `row`, such as "item 7"."""
    return f"item {row + 1}"


def read_records(records: Sequence[Any]) -> Table:
    """Convert a list of dicts.

    Args:
        records: one dict per item.

    Returns:
        A table with one column per key.
    """
    columns = build_record_columns(records, "the list", format_item_number)
    return Table("the list", "JSON", columns, None, format_item_number, keeps_blank_rows=True)


def build_record_columns(
    records: Sequence[Any], name: str, format_row_location: Callable[[int], str]
) -> list[Column]:
    """Build one column per key. Keys that differ only in case or surrounding space are one.

    Args:
        records: one dict per item.
        name: the name of the source, for messages.
        format_row_location: maps an index of `records` to its location, for messages.

    Returns:
        The columns, in order of first appearance.
    """
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise TagjaxError(
                f"{name}, {format_row_location(row)}: not an object. Write each item as "
                '{"tags": ["a", "b"]}.'
            )
    spellings: dict[str, list[Any]] = {}
    for key in {key: None for record in records for key in record}:
        spellings.setdefault(normalize_record_key(str(key)), []).append(key)
    max_cell_count = max(_MAX_CELLS_PER_VALUE * sum(map(len, records)), _ALWAYS_ALLOWED_CELLS)
    if len(spellings) * len(records) > max_cell_count:
        raise TagjaxError(f"{name}: its items do not share their keys. Give each the same ones.")
    return [_build_key_column(records, keys) for keys in spellings.values()]


def normalize_record_key(key: str) -> str:
    """Return the form that all spellings of the record key `key` share."""
    return key.strip().lower()


def _build_key_column(records: Sequence[dict[Any, Any]], keys: list[Any]) -> Column:
    values = [record.get(keys[0]) for record in records]
    for key in keys[1:]:
        values = [record.get(key, value) for record, value in zip(records, values, strict=True)]
    header = _LONE_SURROGATE.sub("\ufffd", str(keys[0]))
    try:
        return build_column_from_values(header, values)
    except UnicodeEncodeError:  # half of a surrogate pair, from a program that truncated a string
        repaired = _LONE_SURROGATE.sub("\ufffd", json.dumps(values, ensure_ascii=False))
        return build_column_from_values(header, json.loads(repaired))


def _convert_pandas_frame(frame: Any) -> list[Column]:
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        index_names = [level or "id" for level in frame.index.names]
        if not set(index_names) & set(frame.columns):
            frame = frame.reset_index(names=index_names, allow_duplicates=True)
    columns = []
    for header, series in frame.items():
        try:
            columns.append(build_column_from_array(str(header), pa.array(series, from_pandas=True)))
        except (pa.ArrowException, OverflowError):  # mixed types
            values = series.astype(object).where(series.notna(), None).tolist()
            columns.append(build_column_from_values(str(header), values))
    return columns
