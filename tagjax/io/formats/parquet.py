"""Parquet. An edited copy keeps each column's type and codec, the row groups and the metadata."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io import limits
from tagjax.io.edit_plan import EditPlan, ListEntry
from tagjax.io.formats.parquet_storage import read_columns, write_columns
from tagjax.io.sources import Source
from tagjax.io.table import (
    NAME_KEYS,
    TEXT,
    Column,
    Table,
    build_column_from_array,
    combine_chunks,
    is_list_type,
)

_MIN_BYTES_PER_CELL = 8  # the offset of an empty string


class _Layout(NamedTuple):
    """`class_names` has, by column index, the names that Hugging Face gives to its integers."""

    arrow_table: pa.Table
    metadata: Any
    class_names: dict[int, list[str]]


def detect_format(source: Source) -> bool:
    """Accept Parquet's magic number. See `Format.detect_format`."""
    return source.content.startswith(b"PAR1")


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Read every column, with names in place of class numbers. See `Format.read_table`."""
    from pyarrow.parquet import read_metadata

    try:
        metadata = read_metadata(pa.BufferReader(source.content))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        limits.check_file_size(sum(group.total_byte_size for group in groups), source.name)
        cell_count = metadata.num_rows * metadata.num_columns
        limits.check_file_size(cell_count * _MIN_BYTES_PER_CELL, source.name)
        arrow_table = read_columns(source.content)
        arrow_table.validate(full=True)  # the reader does not check that strings are UTF-8
        class_names = _read_class_names(arrow_table.schema)
        columns = [
            _build_column(header, arrow_table[index], class_names.get(index))
            for index, header in enumerate(arrow_table.column_names)
        ]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise TagjaxError(f"{source.name} is a corrupt Parquet file. Export it again.") from error
    return Table(
        source.name,
        "Parquet",
        columns,
        layout=_Layout(arrow_table, metadata, class_names),
        keeps_blank_rows=True,
        supports_lists=True,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Write the table again with new values in its tag columns. See `EditableFormat`."""
    arrow_table, metadata, class_names = table.layout
    if plan.new_header:
        arrow_table = arrow_table.append_column(plan.new_header, pa.nulls(len(table)))
    kept_rows = np.delete(np.arange(len(table)), list(plan.deleted_rows))
    fields, arrays = [], []
    for column, field in enumerate(arrow_table.schema):
        try:
            array = _edit_column(
                arrow_table[column], column, plan, kept_rows, class_names.get(column)
            )
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise TagjaxError(
                f"{source.name}: a new tag does not fit the column {field.name!r}, of type "
                f"{field.type}: {error}. Make it a column of strings."
            ) from error
        fields.append(field.with_type(array.type).with_nullable(field.nullable or array.null_count))
        arrays.append(array)
    group_sizes = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    group_ends = np.searchsorted(kept_rows, np.cumsum(group_sizes))
    group_ends[-1] += len(plan.new_rows)
    edited = pa.table(arrays, pa.schema(fields, arrow_table.schema.metadata))
    return write_columns(edited, group_ends.tolist(), source, metadata)


def _read_class_names(schema: pa.Schema) -> dict[int, list[str]]:
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        class_names = {}
        for column, field in enumerate(schema):
            feature = features.get(field.name, {})
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            entry_type = field.type.value_type if is_list_type(field.type) else field.type
            if pa.types.is_integer(entry_type) and feature.get("_type") == "ClassLabel":
                class_names[column] = list(map(str, feature["names"]))
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
    return class_names


def _build_column(header: str, array: pa.ChunkedArray, class_names: list[str] | None) -> Column:
    if class_names is None:
        return build_column_from_array(header, array)

    def look_up(numbers: pa.Array) -> pa.Array:
        known = pc.if_else(pc.less(numbers, 0), None, numbers)  # -1 marks an unlabelled item
        return pa.array(class_names, TEXT).take(known)

    if not is_list_type(array.type):
        return build_column_from_array(header, look_up(combine_chunks(array)))
    lists = combine_chunks(array.cast(pa.large_list(pa.int64())))
    names = pa.LargeListArray.from_arrays(lists.offsets, look_up(lists.values))
    return build_column_from_array(header, names)


def _edit_column(
    array: pa.ChunkedArray,
    column: int,
    plan: EditPlan,
    kept_rows: np.ndarray,
    class_names: list[str] | None,
) -> pa.ChunkedArray:
    """Append the new values to the old ones, and select each row's value by its index."""
    texts, lists = plan.texts.get(column, {}), plan.lists.get(column, {})
    if not (texts or lists or plan.new_rows or plan.deleted_rows):
        return array
    old_count = len(array)
    indices = np.arange(old_count)
    indices[[*texts, *lists]] = old_count + np.arange(len(texts) + len(lists))
    new_texts, appended = list(texts.values()), np.full(len(plan.new_rows), -1)
    if column == plan.tag_column:
        appended = old_count + len(texts) + np.arange(len(plan.new_rows))
        new_texts += [row.tag for row in plan.new_rows]
    elif column in plan.copied_columns:
        appended = np.array([row.template_row for row in plan.new_rows], int)
    if lists or new_texts:
        array = _widen_empty_column(array, bool(lists))
        if lists:
            values = _build_lists(array, lists, class_names)
        else:
            values = _convert_tags(new_texts, array.type, class_names)
        array = pa.chunked_array([*array.chunks, values])
    return _take(array, np.concatenate([indices[kept_rows], appended]))


def _widen_empty_column(array: pa.ChunkedArray, needs_lists: bool) -> pa.ChunkedArray:
    """A column with no values is often saved with the type null or float, which no tag fits."""
    if is_list_type(array.type):
        return array.cast(pa.list_(pa.string())) if array.type.value_type == pa.null() else array
    is_untyped = pa.types.is_null(array.type) or pa.types.is_floating(array.type)
    if is_untyped and pc.all(pc.is_null(array, nan_is_null=True)).as_py():
        data_type = pa.list_(pa.string()) if needs_lists else pa.string()
        return pa.chunked_array([pa.nulls(len(array), data_type)])
    return array


def _build_lists(
    array: pa.ChunkedArray, lists: Mapping[int, Sequence[ListEntry]], class_names: list[str] | None
) -> pa.Array:
    if not is_list_type(array.type):  # an empty column of strings
        tags = [", ".join(entry.tag for entry in entries) for entries in lists.values()]
        return _convert_tags(tags, array.type, class_names)
    tags = list({entry.tag for entries in lists.values() for entry in entries if _is_new(entry)})
    converted = _convert_tags(tags, array.type.value_type, class_names).to_pylist()
    values = dict(zip(tags, converted, strict=True))
    old_lists = _take(array, np.fromiter(lists, int)).to_pylist()
    new_lists = [
        [values[entry.tag] if _is_new(entry) else old[entry.old_index] for entry in entries]
        for old, entries in zip(old_lists, lists.values(), strict=True)
    ]
    return pa.array(new_lists, array.type)


def _is_new(entry: ListEntry) -> bool:
    return entry.old_index is None or entry.is_renamed


def _convert_tags(tags: list[str], data_type: pa.DataType, names: list[str] | None) -> pa.Array:
    if names is not None:
        numbers = {normalize_key(name): number for number, name in enumerate(names)} | {"": -1}
        for tag in tags:
            if normalize_key(tag) not in numbers:
                raise ValueError(f"{tag!r} is not one of its class names")
        return pa.array([numbers[normalize_key(tag)] for tag in tags], data_type)
    if pa.types.is_struct(data_type):
        key = next((key for key in NAME_KEYS if key in data_type.names), "")
        return pa.array([{key: tag} for tag in tags], data_type)
    is_string = data_type in (pa.string(), pa.large_string(), pa.string_view())
    return pa.array([tag if tag or is_string else None for tag in tags], pa.string()).cast(
        data_type
    )


def _take(array: pa.ChunkedArray, indices: np.ndarray) -> pa.ChunkedArray:
    """The index -1 gives null."""
    try:
        return array.take(pa.array(indices, mask=indices < 0))
    except pa.ArrowNotImplementedError:  # Arrow has no kernel for view types
        values = [*array.to_pylist(), None]
        return pa.chunked_array([pa.array([values[index] for index in indices], array.type)])
