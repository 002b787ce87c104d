"""Locating the cells of delimited text by their byte offsets, and replacing some of them.

All rows are located at once with NumPy, so only the edited cells cost time in Python.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.io.edit_plan import EditPlan
from tagjax.io.table import TEXT, Table, as_numpy, match_cells

_QUOTE, _CR, _LF = b'"\r\n'


class DelimitedLayout(NamedTuple):
    """How a delimited file is written.

    Attributes:
        delimiter: the character between cells.
        headers: the cells of the header row.
        header_line_count: the number of lines down to the end of the header row.
        is_quoted: whether a double quote at the start of a cell is syntax.
    """

    delimiter: str
    headers: list[str]
    header_line_count: int
    is_quoted: bool = True


class _Replacements(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    contents: list[bytes]


class _CellIndex:
    """The byte offsets of the R rows of a table, and of the delimiters between their cells."""

    def __init__(self, content: bytes, layout: DelimitedLayout) -> None:
        self.body_offset = find_body_offset(content, layout)
        body = np.frombuffer(content, np.uint8, offset=self.body_offset)
        quotes = _find_quotes(body, layout.delimiter) if layout.is_quoted else np.empty(0, int)

        def find_unquoted(offsets: np.ndarray) -> np.ndarray:
            run_lengths = np.diff(np.searchsorted(offsets, quotes), prepend=0, append=len(offsets))
            is_outside = np.arange(len(run_lengths)) % 2 == 0
            return offsets[np.repeat(is_outside, run_lengths)] + self.body_offset

        controls = np.flatnonzero(body <= _CR)
        line_breaks = find_unquoted(controls[np.isin(body[controls], (_CR, _LF))])
        starts = np.concatenate([[self.body_offset], line_breaks + 1])
        ends = np.concatenate([line_breaks, [len(content)]])
        # The reader ignores NUL, so a line of nothing else is not a row.
        nuls = controls[body[controls] == 0] + self.body_offset
        is_row = ends - starts > np.searchsorted(nuls, ends) - np.searchsorted(nuls, starts)
        self.row_starts, self.row_ends = starts[is_row], ends[is_row]
        delimiters = find_unquoted(np.flatnonzero(body == ord(layout.delimiter)))
        self._delimiters = np.concatenate([delimiters, [len(content)]])

    def count_delimiters(self, rows: np.ndarray) -> np.ndarray:
        first = np.searchsorted(self._delimiters, self.row_starts[rows])
        return np.searchsorted(self._delimiters, self.row_ends[rows]) - first

    def find_cells(self, rows: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """A cell that a short row lacks is the empty range at the end of the row."""
        row_starts, row_ends = self.row_starts[rows], self.row_ends[rows]
        following = np.searchsorted(self._delimiters, row_starts) + column
        starts = self._delimiters.take(following - 1, mode="clip") + 1 if column else row_starts
        ends = self._delimiters.take(following, mode="clip")
        return np.minimum(starts, row_ends), np.minimum(ends, row_ends)


def find_body_offset(content: bytes, layout: DelimitedLayout) -> int:
    """Find where the rows begin.

    Args:
        content: the text, in UTF-8.
        layout: supplies `header_line_count`.

    Returns:
        The offset of the first byte after the header row and its line break.
    """
    lines = re.match(rb"(?:[^\r\n]*+(?:\r\n?+|\n|\Z)){%d}+" % layout.header_line_count, content)
    return lines.end() if lines else len(content)


def edit_cells(content: bytes, table: Table, plan: EditPlan) -> bytes:
    """Carry out a plan on delimited text.

    Args:
        content: the text from which `table` was read, in UTF-8.
        table: its `layout` is a `DelimitedLayout`.
        plan: the edits.

    Returns:
        The edited text, in UTF-8.
    """
    layout, index = table.layout, _CellIndex(content, table.layout)
    header_end = len(content[: index.body_offset].rstrip(b"\r\n"))
    newline = content[header_end : index.body_offset] or b"\n"
    header_line = content[:header_end].splitlines()[-1].strip(b" ")
    quotes_all = header_line.count(b'"') == 2 * len(layout.headers)
    texts, parts = dict(plan.texts), []
    if plan.new_header:
        header = layout.delimiter.encode() + _quote_cells([plan.new_header], quotes_all, layout)[0]
        parts.append(_Replacements(np.array([header_end]), np.array([header_end]), [header]))
        texts[plan.tag_column] = dict.fromkeys(range(len(table)), "") | texts[plan.tag_column]
    parts += _replace_cells(content, index, layout, texts, quotes_all)
    if plan.deleted_rows:
        parts.append(_delete_rows(content, index, np.array(list(plan.deleted_rows))))
    if plan.new_rows:
        lines = _build_rows(content, index, layout, plan)
        end = index.row_ends[-1:]
        parts.append(_Replacements(end, end, [b"".join(newline + line for line in lines)]))
    return _splice(content, parts)


def _find_quotes(body: np.ndarray, delimiter: str) -> np.ndarray:
    """Return offsets such that a byte is in a quoted cell if an odd number of them precede it."""
    quotes = np.flatnonzero(body == _QUOTE)
    opening = quotes[::2]
    preceding = body[opening[opening > 0] - 1]
    if np.isin(preceding, (ord(delimiter), _CR, _LF, _QUOTE)).all():
        return quotes
    # Some quote is plain text, as in 5" nail, or follows a space.
    quoted_cell = rb'(?<![^%b\r\n])[ \0]*+("(?:[^"]++|"")*+")' % delimiter.encode()
    spans = [match.span(1) for match in re.finditer(quoted_cell, body.data)]
    return (np.array(spans, int).reshape(-1, 2) - [0, 1]).ravel()


def _replace_cells(
    content: bytes,
    index: _CellIndex,
    layout: DelimitedLayout,
    texts: dict[int, dict[int, str]],
    quotes_all: bool,
) -> list[_Replacements]:
    parts, padded_widths = [], np.zeros(len(index.row_starts), int)
    for column, cells in sorted(texts.items()):
        rows = np.fromiter(cells, int, len(cells))
        starts, ends = index.find_cells(rows, column)
        old_cells = pa.array(_slice_bytes(content, starts, ends), TEXT)
        unindented = pc.ascii_ltrim(old_cells, " \0")
        starts = ends - as_numpy(pc.binary_length(unindented))
        # Quotes that a cell does not need stay if the file quotes such cells.
        keeps_quotes = match_cells(
            unindented, '^"' if quotes_all else _make_optional_quotes_pattern(layout)
        )
        keeps_quotes = keeps_quotes | (quotes_all and column == len(layout.headers))
        contents = _quote_cells(list(cells.values()), keeps_quotes, layout)
        missing_counts = column - np.maximum(index.count_delimiters(rows), padded_widths[rows])
        for short in np.flatnonzero(missing_counts > 0).tolist():
            contents[short] = (
                layout.delimiter.encode() * int(missing_counts[short]) + contents[short]
            )
        padded_widths[rows] = column
        parts.append(_Replacements(starts, ends, contents))
    return parts


def _delete_rows(content: bytes, index: _CellIndex, rows: np.ndarray) -> _Replacements:
    """A row takes the line break before it, so that the file keeps or lacks its last one."""
    data, starts = np.frombuffer(content, np.uint8), index.row_starts[rows]
    follows_crlf = (data[starts - 2] == _CR) & (data[starts - 1] == _LF)
    return _Replacements(starts - 1 - follows_crlf, index.row_ends[rows], [b""] * len(rows))


def _build_rows(
    content: bytes, index: _CellIndex, layout: DelimitedLayout, plan: EditPlan
) -> list[bytes]:
    templates = np.array([row.template_row for row in plan.new_rows])
    columns = [[b""] * len(templates)] * len(layout.headers)
    for column in plan.copied_columns:
        columns[column] = _slice_bytes(content, *index.find_cells(templates, column))
    template_tags = pa.array(_slice_bytes(content, *index.find_cells(templates, plan.tag_column)))
    is_always_quoted = match_cells(template_tags, _make_optional_quotes_pattern(layout))
    tags = [row.tag for row in plan.new_rows]
    columns[plan.tag_column] = _quote_cells(tags, is_always_quoted, layout)
    return list(map(layout.delimiter.encode().join, zip(*columns, strict=True)))


def _make_optional_quotes_pattern(layout: DelimitedLayout) -> str:
    return rf'^"[^"{layout.delimiter}\r\n]*"$'


def _quote_cells(
    texts: list[str], force: np.ndarray | bool, layout: DelimitedLayout
) -> list[bytes]:
    cells = pa.array(texts, TEXT)
    if layout.is_quoted:
        quote, nothing = pa.scalar('"', TEXT), pa.scalar("", TEXT)
        escaped = pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise(quote, escaped, quote, nothing)
        needs_quotes = match_cells(cells, rf'["{layout.delimiter}\r\n]') | force
        cells = pc.if_else(pa.array(needs_quotes), quoted, cells)
    return as_numpy(cells.cast(pa.large_binary())).tolist()


def _slice_bytes(content: bytes, starts: np.ndarray, ends: np.ndarray) -> list[bytes]:
    return [content[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def _splice(content: bytes, parts: list[_Replacements]) -> bytes:
    starts = np.concatenate([part.starts for part in parts])
    ends = np.concatenate([part.ends for part in parts])
    contents = [new for part in parts for new in part.contents]
    order = np.lexsort((ends, starts))
    kept_starts = np.concatenate([[0], ends[order]])
    kept_ends = np.concatenate([starts[order], [len(content)]])
    pieces = [b""] * (2 * len(order) + 1)
    pieces[0::2] = _slice_bytes(content, kept_starts, kept_ends)
    pieces[1::2] = [contents[index] for index in order.tolist()]
    return b"".join(pieces)
