"""The rows of a change list, and their conversion from and to the cells of a table."""

import io
import math
from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError
from tagjax.io.spreadsheet_text import parse_answer, protect_text, quote_cell, restore_text

if TYPE_CHECKING:
    from tagjax.data.dataset import Dataset
    from tagjax.io.table import Table

HEADERS = ("id", "title", "action", "tag", "to", "score", "reason", "accept")
_ACTIONS = ("add", "remove", "rename")
_COLUMN_WIDTHS = {"title": 50, "tag": 24, "to": 14, "reason": 80}
_MAX_TITLE_LENGTH = 120

ChangeKey = tuple[str, str, str, str]


class Change(NamedTuple):
    """One row of a change list.

    Attributes:
        id: the item's id, or its position from 1 if it has none. For `remove` and `rename`, ""
            means every item.
        tag: the tag to add, remove or rename, in any letter case.
        action: "add", "remove" or "rename".
        to: the new name, for `rename`.
        title: the item's title, for the reviewer.
        score: the confidence in the change, for the reviewer.
        reason: why it is proposed, for the reviewer.
        item_index: the item's index in the file, which overrides `id`. It is not saved.
    """

    id: str
    tag: str
    action: str = "add"
    to: str = ""
    title: str = ""
    score: float | None = None
    reason: str = ""
    item_index: int | None = None

    @property
    def key(self) -> ChangeKey:
        """A value that is equal for two rows that make the same change."""
        return self.id, self.action, normalize_key(self.tag), normalize_key(self.to)


class Row(NamedTuple):
    """A `change` and the text of its `accept` cell."""

    change: Change
    accept: str


def format_title(data: "Dataset", index: int) -> str:
    """Return one short line that names the item at `index`: its title, or its text's start."""
    title = "" if data.titles is None else data.titles[index]
    if not title and data.texts is not None:
        from tagjax.data.text import strip_html  # slow to import, and `apply` seldom needs it

        title = strip_html(data.texts[index][: 16 * _MAX_TITLE_LENGTH])
    line = " ".join(title.split())
    return line if len(line) <= _MAX_TITLE_LENGTH else line[: _MAX_TITLE_LENGTH - 1] + "…"


def index_columns(table: "Table") -> dict[str, int]:
    """Find the columns of a change list.

    Args:
        table: the list.

    Returns:
        The column index of each of `HEADERS` that the table has.

    Raises:
        TagjaxError: a column is repeated, or `id` or `tag` is missing.
    """
    indices: dict[str, int] = {}
    for index, column in enumerate(table.columns):
        header = normalize_key(column.header)
        # "Accepted?" must not pass for an unknown column, or every row would be carried out.
        header = "accept" if header.startswith(("accept", "approve")) else header
        if header in indices:
            raise TagjaxError(f"{table.source} has two {header!r} columns. Keep one.")
        if header in HEADERS:
            indices[header] = index
    for header in ("id", "tag"):
        if header not in indices:
            raise TagjaxError(
                f"{table.source} is not a change list: it has no column {header!r}. A change list "
                f"has the columns {', '.join(HEADERS)}, of which id and tag are required."
            )
    return indices


def parse_rows(table: "Table", ids: Container[str] | None = None) -> Iterator[tuple[int, Row]]:
    """Convert the cells of a change list.

    Args:
        table: the list. If it has no `accept` column, every row says "yes".
        ids: if given, the rows with any other id are skipped.

    Yields:
        The index and the content of each valid row. Blank rows are skipped, and so are invalid
        rows that are not accepted.

    Raises:
        TagjaxError: an accepted row is invalid.
    """
    indices = index_columns(table)
    columns = []
    for header in HEADERS:
        if header in indices:
            cells = table.columns[indices[header]].as_text().to_pylist()
            columns.append([restore_text(cell) if "'" in cell else cell for cell in cells])
        else:
            columns.append(["yes" if header == "accept" else ""] * len(table))
    for index, cells in enumerate(zip(*columns, strict=True)):
        item_id, title, action, tag, to, score, reason, accept = cells
        if not (item_id or tag or action) or (ids is not None and item_id not in ids):
            continue
        action = normalize_key(action) or "add"
        change = Change(item_id, tag, action, to, title, _parse_score(score), reason)
        problem = find_problem(change)
        if problem is None:
            yield index, Row(change, accept)
        elif parse_answer(accept):
            raise TagjaxError(f"{table.source}, {table.format_row_location(index)}: {problem}.")


def format_csv(rows: Sequence[Row]) -> str:
    """Return a change list as CSV in which a spreadsheet evaluates and converts no text."""
    format_text = cache(lambda text: quote_cell(protect_text(text)))
    lines = [",".join(HEADERS)]
    for row in rows:
        cells = list_cells(row)
        # A German spreadsheet would read a score with three decimals, 0.751, as 751.
        lines.append(",".join(format_text(c) if isinstance(c, str) else f"{c:.4f}" for c in cells))
    return "\r\n".join(lines) + "\r\n"


def format_workbook(rows: Sequence[Row]) -> bytes:
    """Return a change list as an xlsx workbook, in which every cell but the score is text."""
    import xlsxwriter

    from tagjax.io.formats.sheet_xml import MAX_ROWS

    if len(rows) >= MAX_ROWS:
        raise TagjaxError(f"The list would exceed Excel's {MAX_ROWS:,} rows. Write a .csv file.")
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet("Changes")
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rows), len(HEADERS) - 1)
        sheet.write_row(0, 0, HEADERS, book.add_format({"bold": True}))
        # With the text format, an id or a tag that is typed later is not converted either.
        text_format = book.add_format({"num_format": "@"})
        for column, header in enumerate(HEADERS):
            cell_format = text_format if header in ("id", "tag", "to") else None
            sheet.set_column(column, column, _COLUMN_WIDTHS.get(header, 10), cell_format)
        for index, row in enumerate(rows, 1):
            for column, cell in enumerate(list_cells(row)):
                if isinstance(cell, float):
                    sheet.write_number(index, column, cell)
                elif cell:
                    sheet.write_string(index, column, protect_workbook_text(cell))
    return output.getvalue()


def protect_workbook_text(text: str) -> str:
    """Return the cell for `text`. A workbook converts nothing, but the reader restores its text."""
    return protect_text(text) if text[:1] == "'" else text


def list_cells(row: Row) -> tuple[str | float, ...]:
    """Return the values of `row` in the order of `HEADERS`."""
    change = row.change
    score = "" if change.score is None else round(float(change.score), 4)
    identity = (change.id, change.title, change.action, change.tag, change.to)
    return (*identity, score, change.reason, row.accept)


def find_problem(change: Change) -> str | None:
    """Return why `change` cannot be carried out, or None if it is valid."""
    if change.action not in _ACTIONS:
        return f"the action {change.action!r} is not one of {', '.join(_ACTIONS)}"
    if not _is_visible(change.tag):
        return "the tag is empty"
    if change.action == "rename" and not _is_visible(change.to):
        return f"the rename of {change.tag!r} needs the new name in the column 'to'"
    if change.action != "rename" and change.to:
        return f"'to' is {change.to!r}, but the action is {change.action}, not rename"
    if change.action == "add" and not change.id and change.item_index is None:
        return f"the addition of {change.tag!r} needs an id"
    return None


def _is_visible(tag: str) -> bool:
    return any(character.isprintable() and not character.isspace() for character in tag)


def _parse_score(text: str) -> float | None:
    try:
        score = float(text.replace(",", ".")) if text else math.nan
    except ValueError:  # only a reviewer reads it
        return None
    return score if math.isfinite(score) else None
