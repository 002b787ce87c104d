"""CSV and TSV. Arrow parses well-formed text, and the csv module the rest, naming any bad line."""

import csv
import io
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io import limits
from tagjax.io.detect.headers import ROWS_SEARCHED, find_header
from tagjax.io.edit_plan import EditPlan
from tagjax.io.escaping import is_formula
from tagjax.io.formats.delimited_cells import DelimitedLayout, edit_cells, find_body_offset
from tagjax.io.sources import Source
from tagjax.io.table import TEXT, Column, Table, build_column_from_values, match_cells, trim_cells

_FORMAT_NAMES = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_SAMPLE_CHARACTERS = 2**18
_MAX_RE2_REPEAT = 1_000
_RUNNABLE_FORMULA = r"^(=|[+\-@].*[(!])"


def detect_format(source: Source) -> bool:
    """Accept any file: delimited text is the last format tried. See `Format.detect_format`."""
    return source.directory is None


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Find the delimiter and the header row, and parse the rows. See `Format.read_table`."""
    if not source.text or source.text.isspace():
        raise TagjaxError(f"{source.name} is empty. Name a file with items in it.")
    return read_body(source, detect_layout(source.text, named_headers))


def read_body(source: Source, layout: DelimitedLayout) -> Table:
    """Parse the rows of `source` below its header, given the result of `detect_layout`."""
    layout, columns = _parse_body(source, layout)

    def format_row_location(row: int) -> str:
        line_number, _ = next(islice(_iterate_rows(source, layout), row, None))
        return f"line {line_number}"

    return Table(
        source.name,
        _FORMAT_NAMES[layout.delimiter],
        columns,
        source.encoding,
        format_row_location,
        layout,
        has_header_row=True,
        can_store_tag=lambda tag: not is_formula(tag),
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Rewrite the bytes of the edited cells alone. See `EditableFormat.edit_table`."""
    _check_no_new_formulas(table, plan)
    if source.is_plain_utf8:
        return edit_cells(source.content, table, plan)
    return source.encode_text(edit_cells(source.raw_text.encode(), table, plan).decode())


def _check_no_new_formulas(table: Table, plan: EditPlan) -> None:
    """Removing a cell's first tag must not bring one that a spreadsheet would run to its start."""
    for column, texts in plan.texts.items():
        rows = np.fromiter(texts, int, len(texts))
        for row in rows[match_cells(pa.array(texts.values(), TEXT), _RUNNABLE_FORMULA)].tolist():
            if not is_formula(table.columns[column].text[row].as_py()):
                raise TagjaxError(
                    f"{table.source}, {table.format_row_location(row)}: the cell would become "
                    f"{texts[row][:40]!r}, which a spreadsheet would run as a formula. Remove or "
                    "rename that tag too."
                )


def detect_layout(text: str, named_headers: Collection[str]) -> DelimitedLayout:
    """Choose the delimiter that gives the most convincing header, and then the most even rows."""
    candidates = []
    for delimiter in _FORMAT_NAMES:
        reader = _make_reader(text[:_SAMPLE_CHARACTERS], delimiter, is_quoted=True, strict=False)
        filled_rows = ((reader.line_num, row) for row in reader if "".join(row).strip())
        end_lines, rows = zip(*(list(islice(filled_rows, ROWS_SEARCHED)) or [(0, [])]), strict=True)
        header_index, header_score = find_header(rows, named_headers)
        headers = rows[header_index]
        even_rows = [len(row) == len(headers) for row in rows[header_index:]]
        rank = (header_score, len(headers) > 1, sum(even_rows) / len(even_rows), len(headers))
        candidates.append((rank, DelimitedLayout(delimiter, headers, end_lines[header_index])))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _parse_body(source: Source, layout: DelimitedLayout) -> tuple[DelimitedLayout, list[Column]]:
    """Parse the rows below the header, and decide whether quotes are syntax or plain text."""
    is_unchanged = source.is_plain_utf8 and source.text is source.raw_text
    encoded = source.content if is_unchanged else source.text.encode()
    body = pa.py_buffer(encoded).slice(find_body_offset(encoded, layout))
    has_quotes = b'"' in encoded
    with ThreadPoolExecutor(1) as pool:  # the check is serial, so it runs beside the parse
        parsed = pool.submit(_parse_with_arrow, body, layout)
        is_regular = not has_quotes or _has_regular_quotes(body, layout.delimiter)
    columns = parsed.result() if is_regular else None
    if has_quotes and layout.delimiter == "\t":
        # Many programs write tab-separated text with no quoting at all.
        unquoted = layout._replace(is_quoted=False)
        if not is_regular or _find_swallowed_rows(columns or [], "\t") is not None:
            return unquoted, _parse_with_arrow(body, unquoted) or _parse_by_row(source, unquoted)
        if columns is None:
            columns = _parse_with_arrow(body, unquoted)
            layout = unquoted if columns else layout
    columns = columns or _parse_by_row(source, layout)
    if has_quotes and layout.is_quoted:
        row = _find_swallowed_rows(columns, layout.delimiter)
        if row is not None and layout.delimiter == "\t":
            return unquoted, _parse_by_row(source, unquoted)
        if row is None and layout.delimiter == "\t":
            row = _find_enclosed_rows(columns)
        if row is not None:
            line_number, _ = next(islice(_iterate_rows(source, layout), row, None))
            logger.warning(
                f"{source.name}, line {line_number}: a quoted cell spans lines that look like "
                'rows. If its quotes are part of the text, quote the cell and write each as "".'
            )
    return layout, columns


def _find_swallowed_rows(columns: list[Column], delimiter: str) -> int | None:
    """Find a row with a quoted cell whose lines would be whole rows if the quotes were text."""
    width = len(columns)
    if not 1 < width < _MAX_RE2_REPEAT:
        return None
    cell = rf"[^{delimiter}\n]*"
    # Prose has no tabs, and a space after each comma.
    next_cell = rf"(?:\t{cell})" if delimiter == "\t" else rf"(?:[{delimiter}](?:[^ \n]{cell})?)"
    middle_lines = r"(?s:.*\n)?" if delimiter == "\t" else rf"(?:{cell}{next_cell}+\r?\n)*"
    for index, column in enumerate(columns):
        if not _may_have_line_breaks(column):
            continue
        first_line = rf"{cell}{next_cell}{{{width - 1 - index}}}\r?\n"
        last_line = rf"{cell}{next_cell}{{{index}}}"
        matches = match_cells(column.text, rf"\A{first_line}{middle_lines}{last_line}\z")
        if matches.any():
            return int(matches.argmax())
    return None


def _find_enclosed_rows(columns: list[Column]) -> int | None:
    """Find a row with a quoted cell that has a whole tab-separated row among its inner lines."""
    if not 1 < len(columns) < _MAX_RE2_REPEAT:
        return None
    # A line of indented text starts with a tab, and a row with its first cell.
    pattern = rf"\n[^\t\n]+(?:\t[^\t\n]*){{{len(columns) - 1}}}\n"
    for column in filter(_may_have_line_breaks, columns):
        matches = match_cells(column.text, pattern)
        if matches.any():
            return int(matches.argmax())
    return None


def _may_have_line_breaks(column: Column) -> bool:
    """This is far faster than a pattern."""
    characters = np.frombuffer(column.text.buffers()[2] or b"", np.uint8)
    return bool(characters.min(initial=255) <= ord("\n"))


def _has_regular_quotes(body: pa.Buffer, delimiter: str) -> bool:
    """Arrow is fast, but lets an unclosed quote swallow rows, so only well-formed text counts."""
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {delimiter}\r\n][^{delimiter}\r\n]*)?)'
    offsets = pa.array([0, body.size]).buffers()[1]
    whole_body = pa.LargeStringArray.from_buffers(1, offsets, body)
    return bool(match_cells(whole_body, rf"\A{cell}(?:[{delimiter}\r\n]{cell})*\z")[0])


def _parse_with_arrow(body: pa.Buffer, layout: DelimitedLayout) -> list[Column] | None:
    """Return None if a row has the wrong number of cells."""
    keys = [str(index) for index in range(len(layout.headers))]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=keys, block_size=limits.MAX_CELL_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char='"' if layout.is_quoted else False,
                newlines_in_values=layout.is_quoted,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return list(map(Column, layout.headers, map(trim_cells, table)))


def _parse_by_row(source: Source, layout: DelimitedLayout) -> list[Column]:
    """Parse a file that was typed by hand or is broken: uneven rows, and spaces before quotes."""
    width = previous_width = len(layout.headers)
    rows, short_lines = [], []
    for line_number, cells in _iterate_rows(source, layout):
        row = [""] if cells == ["```"] else cells  # the end of a table pasted from Markdown
        if len(row) != width and "".join(row).strip():
            # Some programs omit empty last cells, but these rows are one line broken in two.
            is_fragment = len(row) == 1 and width > 2
            completes_previous = len(row) < width and previous_width + len(row) == width + 1
            if is_fragment or completes_previous or "".join(row[width:]).strip():
                raise TagjaxError(
                    f"{source.name}, line {line_number}: {format_count(len(row), 'cell')} where "
                    f"the header has {width}. Put quotes round any cell that holds "
                    f"{layout.delimiter!r} or a line break."
                )
            if len(row) < width:
                short_lines.append(line_number)
        previous_width = len(row)
        rows.append(row + [""] * (width - len(row)))
    if short_lines:
        logger.warning(
            f"{source.name}: {format_count(len(short_lines), 'row')} ended early, the first on "
            f"line {short_lines[0]}; the missing cells are taken as empty."
        )
    return [
        build_column_from_values(header, [row[index] for row in rows])
        for index, header in enumerate(layout.headers)
    ]


def _iterate_rows(source: Source, layout: DelimitedLayout) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not an empty line, after the number of its first line."""
    reader = _make_reader(
        source.text, layout.delimiter, layout.is_quoted, True, layout.header_line_count
    )
    line_number = layout.header_line_count + 1
    try:
        for row in reader:
            if row:
                yield line_number, row
            line_number = layout.header_line_count + reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise limits.make_cell_size_error(source.name, f"line {line_number}") from error
        raise TagjaxError(
            f"{source.name}, line {line_number}: a quote is not closed at the end of its cell. "
            'Close it, and write a quote inside a cell as "".'
        ) from error


def _make_reader(
    text: str, delimiter: str, is_quoted: bool, strict: bool, skipped_line_count: int = 0
) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_BYTES))
    return csv.reader(
        islice(io.StringIO(text, newline=""), skipped_line_count, None),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
