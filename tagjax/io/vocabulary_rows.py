"""From the text of a vocabulary to rows: a table with some delimiter, or one tag on each line."""

import csv
import io
import re
from contextlib import suppress

from tagjax.errors import TagjaxError
from tagjax.io.sources import Source
from tagjax.io.vocabulary_columns import CODE, URI, Rows, find_header

_DELIMITERS = ",;|"
_SAMPLE_LINES = 50
# A comment, Excel's declaration of its delimiter, and the fence of text pasted from Markdown.
_SKIPPED_LINE = re.compile(r"#+(?:\s.*)?|sep=.|```\w*")
_LIST_MARKER = re.compile(r"(?:[-*•]|\d+[.)])\s+")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')


def parse_rows(source: Source) -> Rows:
    """Split a text file into rows of cells.

    A comma in a tag, as in "Smith, John", must not make a table of a list. So text is a table only
    if it has a header, or tabs, or the same delimiter on every line, written as programs write it.

    Args:
        source: the file.

    Returns:
        The rows that are not blank.

    Raises:
        TagjaxError: a quote in a table is not closed.
    """
    # A byte-order mark remains inside a file that was joined from two.
    text = source.text.replace("\ufeff", "")
    lines = [
        "" if _SKIPPED_LINE.fullmatch(line.strip()) else line
        for line in io.StringIO(text, newline=None).read().split("\n")
    ]
    sample = [line.strip() for line in lines if line.strip(' \t,;"')][:_SAMPLE_LINES]
    if 2 * sum("\t" in line for line in sample) > len(sample):
        return _split_at_tabs(lines, source.name)
    for delimiter in _DELIMITERS:
        if _has_header(lines[:_SAMPLE_LINES], delimiter):
            return _parse_csv(lines, delimiter, source.name)
    if any("\t" in line for line in sample):
        return _split_at_tabs(lines, source.name)
    for delimiter in _DELIMITERS:
        if _is_headerless_table(sample, delimiter):
            return _parse_csv(lines, delimiter, source.name)
    return _parse_list(lines, source.name)


def _has_header(lines: list[str], delimiter: str) -> bool:
    rows = _parse_csv(lines, delimiter, None)
    index = find_header(rows)
    if index is None or len(rows[index][1]) < 2:
        return False
    return 2 * sum(len(cells) > 1 for _, cells in rows[index:]) >= len(rows) - index


def _is_headerless_table(sample: list[str], delimiter: str) -> bool:
    rows = [cells for _, cells in _parse_csv(sample, delimiter, None)]
    if not rows or any(len(cells) < 2 for cells in rows):
        return False
    if all(URI.fullmatch(cells[0]) for cells in rows):
        return True
    has_ids = all(CODE.fullmatch(cells[0]) for cells in rows)
    has_counts = all(cells[1].isdigit() for cells in rows)
    is_compact = not any(line.partition(delimiter)[2].startswith(" ") for line in sample)
    is_even = len({len(cells) for cells in rows}) == 1
    return len(rows) > 1 and is_even and (has_ids or has_counts or is_compact)


def _parse_csv(lines: list[str], delimiter: str, name: str | None) -> Rows:
    """Malformed quotes are an error only if there is a `name` to report."""
    terminated = (f"{line.rstrip(' ')}\n" for line in lines)
    reader = csv.reader(terminated, delimiter=delimiter, skipinitialspace=True, strict=bool(name))
    rows, line_number = [], 1
    try:
        for cells in reader:
            rows.append((line_number, [cell.strip() for cell in cells]))
            line_number = reader.line_num + 1
    except csv.Error:
        if name:
            raise TagjaxError(
                f"{name}, line {line_number}: a quote is not closed at the end of its cell. Close "
                'it, and write a quote inside a cell as "".'
            ) from None
    return [(number, cells) for number, cells in rows if any(cells)]


def _split_at_tabs(lines: list[str], name: str) -> Rows:
    """A spreadsheet quotes cells. Annif does not, so its labels may have unbalanced quotes."""
    with suppress(TagjaxError):
        parsed = _parse_csv(lines, "\t", name)
        if not any("\n" in cell and "\t" in cell for _, cells in parsed for cell in cells):
            return parsed
    rows = (list(map(_unquote, line.split("\t"))) for line in lines)
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(cells)]


def _parse_list(lines: list[str], name: str) -> Rows:
    # A spreadsheet pads each line with the delimiters of its empty columns.
    numbered = [(number, line.strip().strip(",;")) for number, line in enumerate(lines, 1)]
    filled = [(number, line) for number, line in numbered if _unquote(line)]
    if len(filled) == 1:  # all tags were typed on one line
        delimiter = next((d for d in reversed(_DELIMITERS) if d in filled[0][1]), ",")
        ((number, tags),) = _parse_csv([filled[0][1]], delimiter, name) or [(1, [])]
        return [(number, [tag]) for tag in tags if tag]
    marked = [(number, line) for number, line in filled if _LIST_MARKER.match(line)]
    if 2 * len(marked) > len(filled):
        # An unmarked line that ends in a colon introduces the list.
        filled = [(number, _remove_marker(line)) for number, line in filled if line[-1] != ":"]
    return [(number, [_unquote(line)]) for number, line in filled]


def _remove_marker(line: str) -> str:
    marker = _LIST_MARKER.match(line)
    return line[marker.end() :] if marker else line


def _unquote(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell.strip())
    return (quoted[1].replace('""', '"') if quoted else cell).strip()
