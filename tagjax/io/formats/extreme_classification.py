"""The sparse format of the Extreme Classification Repository, and LIBSVM's multi-label format.

Each line has comma-separated label numbers and then index:value features. The repository's files
start with a line of three counts: items, features and labels.
"""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, format_count
from tagjax.io.formats import documents
from tagjax.io.formats.feature_tables import build_feature_column
from tagjax.io.sources import Source
from tagjax.io.table import LISTS, TEXT, Column, Table, as_numpy, make_blank_cells, match_cells

_COUNTS = re.compile(r"\s*([0-9]{1,10})[ \t]+([0-9]{1,9})[ \t]+([0-9]{1,10})\s*")
_LABELS = r"[-+]?[0-9]+(?:, ?[0-9]+)*,?"
_FEATURE = r"[0-9]{1,9}:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_ROW = rf"^(?:(?:{_LABELS}|{_FEATURE})(?:[ \t]+{_FEATURE})*)?$"
_MAX_SAMPLE_LINES = 5


def detect_format(source: Source) -> bool:
    """Return whether the first lines, after an optional line of counts, have this syntax."""
    lines = [line.strip() for line in documents.get_sample_lines(source)[:_MAX_SAMPLE_LINES]]
    has_counts = bool(lines and _COUNTS.fullmatch(lines[0]))
    # The sample may end within a line, so only each line's start is checked.
    starts = [re.match(rf"(?:{_LABELS}[ \t]+)?{_FEATURE}", line) for line in lines[has_counts:]]
    return any(starts) if has_counts else bool(starts and all(starts))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the items, whose tags are the label numbers. See `Format.read_table`."""
    all_lines = pc.split_pattern_regex(pa.array([source.text], TEXT), r"\r\n|\r|\n").flatten()
    lines = pc.utf8_trim_whitespace(all_lines)
    line_indices = np.flatnonzero(as_numpy(pc.binary_length(lines)))
    counts = _COUNTS.fullmatch(lines[line_indices[0]].as_py())
    if counts:
        line_indices = _select_item_lines(source, line_indices, len(lines), int(counts[1]))
    lines = lines.take(line_indices)

    def format_row_location(row: int) -> str:
        return f"line {line_indices[row] + 1}"

    invalid_rows = np.flatnonzero(~match_cells(lines, _ROW))
    if invalid_rows.size:
        location = format_row_location(int(invalid_rows[0]))
        raise TagjaxError(
            f"{source.name}, {location}: expected label numbers and "
            "then index:value features, as in: 3,17 0:0.5 12:1."
        )
    parts = pc.extract_regex(lines, rf"^(?:(?P<labels>{_LABELS})(?:[ \t]+|$))?(?P<features>.*)$")
    tags = pc.split_pattern(parts.field("labels").cast(TEXT), ",").cast(LISTS)
    features = _parse_features(source, parts.field("features"), int(counts[2]) if counts else None)
    columns = [Column("tags", make_blank_cells(len(lines)), tags)]
    return Table(
        source.name,
        "extreme classification",
        [*columns, build_feature_column(source.name, features)],
        source.encoding,
        format_row_location,
        keeps_blank_rows=True,
        has_plain_headers=True,
    )


def _select_item_lines(
    source: Source, filled_indices: np.ndarray, line_count: int, item_count: int
) -> np.ndarray:
    """A blank line is an item without labels and features only if the item count says so."""
    first_index = filled_indices[0] + 1
    if len(filled_indices) - 1 == item_count:
        return filled_indices[1:]
    if filled_indices[-1] < first_index + item_count < line_count:
        return np.arange(first_index, first_index + item_count)
    raise TagjaxError(
        f"{source.name}: its first line declares {format_count(item_count, 'item')}, but "
        f"{len(filled_indices) - 1:,} follow. Correct that count, or fetch the file again."
    )


def _parse_features(source: Source, cells: pa.Array, width: int | None) -> sparse.csr_array:
    lengths = as_numpy(pc.count_substring(cells, ":"))
    filled_cells = cells.filter(lengths > 0)
    numbers = pc.ascii_split_whitespace(pc.replace_substring(filled_cells, ":", " ")).flatten()
    indices, values = as_numpy(numbers.cast(pa.float64())).reshape(-1, 2).T
    required_width = int(indices.max(initial=0)) + 1
    if width is not None and required_width > width + 1:  # some files count features from 1
        raise TagjaxError(
            f"{source.name}: its first line declares {format_count(width, 'feature')}, but the "
            f"index {required_width - 1} occurs. Correct that count."
        )
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    with np.errstate(over="ignore"):  # the reader refuses an infinite feature, with its line
        entries = (values.astype(np.float32), indices.astype(np.int32), offsets)
    return sparse.csr_array(entries, shape=(len(cells), max(required_width, width or 0)))
