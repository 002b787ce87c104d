"""Reading a label distribution data set, and the features of rows to predict for."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tagjax.datasets.download import get_sources, locate_files
from tagjax.distributions.dataset import SUM_TOLERANCE, System, to_matrix
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect.headers import rank_header
from tagjax.io.detect.lookup import find_column, match_columns
from tagjax.io.numbers import is_numeric
from tagjax.io.numeric_tables import (
    NumericTable,
    expand_list_columns,
    open_table,
)
from tagjax.io.table import Column, Table

_ARRAY_KEYS = ("features", "labels")
_DETECTION_ROW_COUNT = 200
# Columns are taken for degrees if more than this fraction of the inspected rows sum to 1.
_MIN_NORMALISED_FRACTION = 0.8


class _ParsedColumn(NamedTuple):
    column: Column
    values: np.ndarray


def read_system(
    source: Any,
    label_columns: Sequence[str] = (),
    normalise: bool = False,
    progress: Any = False,
    encoding: str | None = None,
) -> System:
    """Read features with their label distributions.

    Args:
        source: a data set's name; a `.mat` or `.npz` file, or a dict, with the arrays "features"
            and "labels"; a tuple (features, degrees); or a table, as a path, a DataFrame, a list
            of dicts or one array. A table's cell may hold a list of numbers.
        label_columns: for a table, the headers or positions (from 1) of the degrees. The default
            is the adjacent columns that sum to 1. Other numeric columns, except ids, are features.
        normalise: whether to divide each row of degrees by its sum.
        progress: a progress bar for a download.
        encoding: the encoding of a text file, or None to detect it.

    Returns:
        The validated data set.
    """
    create_system = System.from_counts if normalise else System
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "data"
    if isinstance(source, str):
        source = _locate_data_set(source, progress)
    arrays = _load_arrays(source, _ARRAY_KEYS)
    if arrays is not None:
        return create_system(arrays[0], arrays[1], name=name)

    label_columns = [label_columns] if isinstance(label_columns, str) else label_columns
    opened = _open_expanded_table(source, label_columns, encoding)
    table = opened.table
    features, labels = _parse_features_and_labels(opened, label_columns)
    parsed_ids = {id(parsed.column) for parsed in features + labels}
    unused = [column.header for column in table.columns if id(column) not in parsed_ids]
    label_names = [parsed.column.header for parsed in labels]
    logger.warning(
        f"Read {table.source}: degrees from {', '.join(label_names)}; features from "
        f"{format_count(len(features), 'column')}; "
        f"unused: {', '.join(filter(None, unused)) or 'none'}."
    )
    return create_system(
        np.column_stack([parsed.values for parsed in features]),
        np.column_stack([parsed.values for parsed in labels]),
        label_names,
        [parsed.column.header for parsed in features],
        name if is_path else table.source,
    )


def read_features(
    source: Any, feature_names: Sequence[str], encoding: str | None = None
) -> tuple[list[str], np.ndarray]:
    """Read the rows to predict for.

    Args:
        source: a `.mat` or `.npz` file with the array "features", or a table as for `read_system`.
        feature_names: the headers of the features. If empty, every numeric column except ids is a
            feature.
        encoding: the encoding of a text file, or None to detect it.

    Returns:
        The rows' ids, which default to their positions from 1, and float32[rows, features].
    """
    arrays = _load_arrays(source, _ARRAY_KEYS[:1])
    if arrays is not None:
        features = to_matrix(arrays[0], "features")
        return _format_positions(len(features)), features

    opened = _open_expanded_table(source, feature_names, encoding)
    table, rows = opened.table, opened.rows
    columns = _select_numeric_columns(table)
    is_positional = opened.is_headerless and len(columns) == len(feature_names)
    if feature_names and not is_positional:
        columns = [_find_feature_column(table, name) for name in feature_names]
    if not columns:
        raise TagjaxError(f"{table.source} has no numeric feature columns.")
    id_columns = [column for column in table.columns if column.header and _is_id_column(column)]
    ids = id_columns[0].text.take(rows).to_pylist() if id_columns else _format_positions(len(rows))
    features = np.column_stack([opened.parse_column(column) for column in columns])
    return ids, to_matrix(features, "features")


def _locate_data_set(source: str, progress: Any) -> str | Path:
    """The file of a named data set, or `source` itself if it is a path."""
    path = os.path.expanduser(source)
    if path == "-" or os.path.exists(path):
        return path
    files_by_name = {file.name.removesuffix(".mat"): file for file in get_sources("ldl")}
    requested_name = source.lower().removeprefix("ldl/").removesuffix(".mat")
    for name, file in files_by_name.items():
        if name.lower() == requested_name:
            logger.warning(f"{name}: by Geng 2016, by way of PyLDL. Terms: none stated.")
            return locate_files("ldl", [file], progress) / file.name
    raise TagjaxError(
        f"There is no file {source}. Check the path, or name one of {', '.join(files_by_name)}."
    )


def _load_arrays(source: Any, keys: Sequence[str]) -> list[Any] | None:
    """The arrays under `keys`, or None if `source` is not a container of arrays."""
    is_pair = isinstance(source, tuple | list) and len(source) == len(keys) == 2
    if is_pair and all(_is_matrix(part) for part in source):
        return list(source)
    if isinstance(source, Mapping) and all(_is_matrix(source.get(key)) for key in keys):
        return [source[key] for key in keys]
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    if suffix not in (".mat", ".npz"):
        return None
    from scipy.io import loadmat

    file = io.BytesIO(Path(source).read_bytes())
    try:
        arrays = loadmat(file) if suffix == ".mat" else np.load(file)
        return [arrays[key] for key in keys]
    # SciPy and NumPy raise many exception types for a corrupt file.
    except Exception as error:
        raise TagjaxError(
            f"{source} does not contain the numeric arrays {' and '.join(map(repr, keys))}. Save "
            "them under those names; in MATLAB, with -v7."
        ) from error


def _is_matrix(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return len(values) > 0 and isinstance(values[0], list | tuple | np.ndarray)
    return np.ndim(values) == 2


def _open_expanded_table(source: Any, headers: Sequence[str], encoding: str | None) -> NumericTable:
    opened = open_table(source, map(str, headers), encoding)
    return opened._replace(table=expand_list_columns(opened.table, opened.rows))


def _find_label_columns(table: Table, header: str) -> list[Column]:
    """The column called `header`, or the columns into which its lists were expanded."""
    expanded = [column for column in table.columns if column.header.startswith(f"{header}[")]
    return expanded or [find_column(table, str(header), "label")]


def _find_feature_column(table: Table, name: str) -> Column:
    columns = match_columns(table, name)
    if len(columns) != 1:
        raise TagjaxError(
            f"{table.source} has {format_count(len(columns), 'column')} called {name!r}. It needs "
            "exactly one for each feature that the learner was fitted on."
        )
    return columns[0]


def _select_numeric_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if is_numeric(column) and not _is_id_column(column)]


def _parse_features_and_labels(
    opened: NumericTable, label_headers: Sequence[str]
) -> tuple[list[_ParsedColumn], list[_ParsedColumn]]:
    def parse_column(column: Column) -> _ParsedColumn:
        return _ParsedColumn(column, opened.parse_column(column))

    table = opened.table
    named = [column for header in label_headers for column in _find_label_columns(table, header)]
    candidates = [parse_column(column) for column in _select_numeric_columns(table)]
    labels = [parse_column(column) for column in named] or _infer_label_columns(table, candidates)
    label_ids = {id(parsed.column) for parsed in labels}
    features = [parsed for parsed in candidates if id(parsed.column) not in label_ids]
    if not features:
        raise TagjaxError(f"{table.source} has no numeric feature columns besides the degrees.")
    return features, labels


def _is_id_column(column: Column) -> bool:
    """A column without a header is a DataFrame's saved index."""
    return (
        not column.header.strip()
        or rank_header("id", column.header) == 0
        or column.header.lower().endswith(("_id", " id"))
    )


def _infer_label_columns(table: Table, columns: list[_ParsedColumn]) -> list[_ParsedColumn]:
    """The only range of adjacent `columns` that sums to 1 in most rows."""
    sample = np.array([parsed.values[:_DETECTION_ROW_COUNT] for parsed in columns])
    ranges: list[slice] = []
    for start in range(len(columns)):
        is_one = np.abs(sample[start:].cumsum(axis=0) - 1) <= SUM_TOLERANCE
        lengths = np.flatnonzero(is_one.mean(axis=1) > _MIN_NORMALISED_FRACTION) + 1
        length = int(lengths.max(initial=0))
        is_suffix_of_previous = bool(ranges) and ranges[-1].stop == start + length
        if length > 1 and not is_suffix_of_previous:
            ranges.append(slice(start, start + length))
    # One-hot features sum to 1 too.
    fractional_ranges = [span for span in ranges if not np.isin(sample[span], (0, 1)).all()]
    ranges = fractional_ranges or ranges
    if len(ranges) != 1:
        raise TagjaxError(
            f"{table.source}: {'several sets of' if ranges else 'no'} adjacent columns sum to 1. "
            "Name each label's column with --label-column, and add --normalise for counts."
        )
    return columns[ranges[0]]


def _format_positions(row_count: int) -> list[str]:
    return [str(position) for position in range(1, row_count + 1)]
