"""`read`: from files, DataFrames and matrices to a Dataset."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from tagjax.data.dataset import Dataset, make_row_ids, stack_datasets
from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.errors import TagjaxError

# Arrow is slow to import and a single query never needs it, so functions import these modules.
if TYPE_CHECKING:
    from tagjax.io.detect.items import Detection
    from tagjax.io.table import Table


def read(
    source: Any, *more: Any, input_schema: InputSchema | None = None, **options: Any
) -> Dataset:
    """Read items from one or more sources.

    Several sources are stacked in order, each with its own ids. A table of items and a table of
    their tags are joined on the id instead.

    Args:
        source: the path of a file or directory in one of the formats of docs/formats.md, "-" for
            standard input, a DataFrame, a list of dicts, or a list of such sources. It may also be
            a SciPy matrix [items, tags], which is read alone.
        *more: further sources.
        input_schema: a trained model's `input_schema`, to read the items as queries for it.
        **options: the fields of `ReadOptions`, such as `tags_column`. For a matrix they are
            `tag_names`, `ids`, `titles`, `texts`, `labels` and `features`.

    Returns:
        The items. Their `readings` say how each source was read.

    Raises:
        TagjaxError: if a source is malformed or ambiguous. The message names the cause.
    """
    if sparse.issparse(source):
        return _read_matrix(source, **options)
    from tagjax.io.detect.joins import join_tables

    read_options = ReadOptions(**options)
    is_list = isinstance(source, list | tuple)
    is_source_list = is_list and not (source and isinstance(source[0], dict))
    sources = [*(source if is_source_list else [source]), *more]
    if not sources:
        raise TagjaxError("There is nothing to read. Name at least one file.")
    tables = [table for one in sources for table in _read_tables(one, read_options, input_schema)]
    joined = join_tables(tables, read_options, input_schema)
    if joined is not None:
        return joined
    detections = [interpret_table(table, read_options, input_schema) for table in tables]
    return stack_datasets([detection.dataset for detection in detections])


def collect_named_headers(options: ReadOptions, input_schema: InputSchema | None) -> set[str]:
    """Return the normalized headers that `options` or `input_schema` names, without positions."""
    header_lists = list(options.columns().values())
    if input_schema:
        header_lists += input_schema.columns.values()
    headers = (header for header_list in header_lists for header in header_list)
    return {normalize_key(header) for header in headers if not header.isdecimal()}


def interpret_table(
    table: "Table", options: ReadOptions, input_schema: InputSchema | None
) -> "Detection":
    """Detect a table's column roles, items and tag separators.

    Args:
        table: the cells of one source.
        options: the user's overrides.
        input_schema: the schema of the model that the items are queries for.

    Returns:
        The roles, the grouping of rows into items, and the Dataset.
    """
    from tagjax.io.detect.columns import find_columns
    from tagjax.io.detect.items import detect_items

    if not len(table):
        raise TagjaxError(f"{table.source} has no items. Add some rows.")
    roles = find_columns(table, options, input_schema)
    return detect_items(table, roles, options.tag_separator, input_schema)


def _read_tables(
    source: Any, options: ReadOptions, input_schema: InputSchema | None
) -> list["Table"]:
    from tagjax.io.formats.frames import read_frame, read_records
    from tagjax.io.formats.registry import read_table
    from tagjax.io.sources import Source, open_sources

    if isinstance(source, str | os.PathLike | Source):
        named_headers = collect_named_headers(options, input_schema)
        files = [source] if isinstance(source, Source) else open_sources(source, options.encoding)
        return [read_table(file, options, named_headers) for file in files]
    return [read_records(source) if isinstance(source, list | tuple) else read_frame(source)]


def _read_matrix(
    matrix: Any,
    tag_names: Sequence[str] | None = None,
    ids: Sequence[str] | None = None,
    **fields: Any,
) -> Dataset:
    entries = sparse.coo_array(matrix)
    item_count, tag_count = matrix.shape
    if not (entries.data >= 0).all():
        raise TagjaxError("The matrix has negative or NaN entries. Give 1 where an item has a tag.")
    names = list(map(str, range(tag_count) if tag_names is None else tag_names))
    ids = make_row_ids(item_count) if ids is None else list(map(str, ids))
    if len(names) != tag_count:
        raise TagjaxError(f"tag_names has {len(names)} entries for {tag_count} matrix columns.")
    for key, values in {"ids": ids, **fields}.items():
        length = values.shape[0] if sparse.issparse(values) else len(values)
        if length != item_count:
            raise TagjaxError(f"{key} has {length} entries for {item_count} matrix rows.")
    features = fields.pop("features", None)
    if features is not None:
        dense_features = features.toarray() if sparse.issparse(features) else features
        features = np.asarray(dense_features, np.float32)
    text_fields: dict[str, Any] = {
        key: ["" if value is None else str(value) for value in values]
        for key, values in fields.items()
    }
    is_tagged = entries.data > 0
    rows, columns = entries.row[is_tagged], entries.col[is_tagged]
    return Dataset.from_pairs(
        ids, rows, columns, names, features=features, name="the matrix", **text_fields
    )
