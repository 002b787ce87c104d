"""Writing cells into an xlsx worksheet, and keeping its shared strings and ranges consistent."""

import re
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import sheet_xml
from tagjax.io.formats.sheet_gaps import close_gaps, refers_to_positions
from tagjax.io.formats.sheet_xml import PREFIX, Element
from tagjax.io.table import Table

_FORMULA = re.compile(rf"<{PREFIX}f[\s/>]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_RANGE = r"""(<{prefix}(?:{names})\b[^<>]*?\sref\s*=\s*["'])([A-Z]+)(\d+):([A-Z]+)(\d+)"""
_NO_CELL = Element(0, "", "", (0, 0))


class SheetLayout(NamedTuple):
    """Where a table is in its workbook. Rows and columns are numbered from 1.

    Attributes:
        sheet_name: the worksheet.
        header_number: the row of the header.
        row_numbers: the worksheet's row for each row of the table.
        column_numbers: the worksheet's column for each column of the table.
    """

    sheet_name: str
    header_number: int
    row_numbers: Sequence[int]
    column_numbers: Sequence[int]


def edit_parts(archive: zipfile.ZipFile, table: Table, plan: EditPlan) -> dict[str, bytes]:
    """Carry out a plan on a worksheet.

    New rows go below the last one. A deleted row is emptied, and the rows below it move up only if
    nothing in the workbook, such as a formula or a chart, refers to cells by position.

    Args:
        archive: the package from which `table` was read.
        table: its `layout` is a `SheetLayout`.
        plan: the edits.

    Returns:
        The new content of each part that changes, by its path.
    """
    sheet_parts, strings_part = sheet_xml.find_workbook_parts(archive)
    sheet_part = sheet_parts[table.layout.sheet_name]
    strings_xml = archive.read(strings_part).decode() if strings_part in archive.NameToInfo else ""
    editor = _SheetEditor(archive.read(sheet_part).decode(), table, plan, strings_xml)
    parts = {sheet_part: editor.write_sheet()}
    table_xml = {
        link.part: archive.read(link.part).decode()
        for link in sheet_xml.read_relationships(archive, sheet_part)
        if link.kind == "table" and (plan.new_rows or plan.deleted_rows)
    }
    for part, xml in table_xml.items():
        has_totals_row = sheet_xml.get_attribute(xml, "totalsRowCount") not in (None, "0")
        parts[part] = xml if has_totals_row else editor.grow_ranges(xml, "table|autoFilter")
    if plan.deleted_rows and not refers_to_positions(archive):
        numbers = sorted(table.layout.row_numbers[row] for row in plan.deleted_rows)
        parts |= close_gaps(
            parts, sheet_part, numbers, table.layout.column_numbers[len(table.columns) - 1]
        )
    if strings_part and editor.new_strings:
        parts[strings_part] = _append_shared_strings(strings_xml, list(editor.new_strings))
    return {part: xml.encode() for part, xml in parts.items()}


class _SheetEditor:
    """Holds the cells of the rows that change, by row number and then by column number."""

    def __init__(self, xml: str, table: Table, plan: EditPlan, strings_xml: str) -> None:
        self._xml, self._table, self._plan = xml, table, plan
        self._prefix = sheet_xml.find_prefix(xml, "sheetData")
        self._shared_count = len(re.findall(rf"<{PREFIX}si[\s/>]", strings_xml))
        self.new_strings: dict[str, int] = {}
        self._column_numbers = list(table.layout.column_numbers[: len(table.columns)])
        self._column_numbers.append(self._column_numbers[-1] + 1)
        filled_rows = np.flatnonzero(np.any([column.filled() for column in table.columns], axis=0))
        self._last_number = table.layout.row_numbers[filled_rows[-1]]
        self._rows = {row.number: row for row in sheet_xml.iterate_rows(xml)}
        self._cells: dict[int, dict[int, Element]] = {}

    def write_sheet(self) -> str:
        plan, layout = self._plan, self._table.layout
        for offset, (template_row, tag) in enumerate(plan.new_rows, 1):
            self._append_row(self._last_number + offset, template_row, tag)
        if plan.new_header:
            self._set_text(layout.header_number, plan.tag_column, plan.new_header)
        for column, texts in plan.texts.items():
            for row, text in texts.items():
                self._set_text(layout.row_numbers[row], column, text)
        for row in plan.deleted_rows:
            for column in range(len(self._table.columns)):
                self._set_text(layout.row_numbers[row], column, "")
        replacements, offset = [], self._rows[self._last_number].span[1]
        for number, cells in sorted(self._cells.items()):
            old = self._rows.get(number, Element(number, "", "", (offset, offset)))
            ordered = [cells[column_number] for column_number in sorted(cells)]
            written = sheet_xml.format_row(self._prefix, number, old.attributes, ordered)
            replacements.append((*old.span, written))
            offset = max(offset, old.span[1])
        return self.grow_ranges(replace_spans(self._xml, replacements), "dimension|autoFilter")

    def grow_ranges(self, xml: str, element_names: str) -> str:
        """Extend the ranges that cover the tag column down to its last row."""
        plan = self._plan
        if not (plan.new_rows or plan.new_header):
            return xml
        tag_number = self._column_numbers[plan.tag_column]

        def grow_range(match: re.Match[str]) -> str:
            start, first_letters, first_row, last_letters, last_row = match.groups()
            first, last = map(sheet_xml.parse_column_letters, (first_letters, last_letters))
            if "dimension" in start:
                last = max(last, tag_number)
            if first <= tag_number <= last and int(first_row) <= self._last_number <= int(last_row):
                last_row = max(int(last_row), self._last_number + len(plan.new_rows))
            last_letters = sheet_xml.format_column_letters(last)
            return f"{start}{first_letters}{first_row}:{last_letters}{last_row}"

        return re.sub(_RANGE.format(prefix=PREFIX, names=element_names), grow_range, xml)

    def _append_row(self, number: int, template_row: int, tag: str) -> None:
        """Copied cells keep their type and style, so that a numeric id stays a number."""
        template = self._rows[self._table.layout.row_numbers[template_row]]
        template_cells = {cell.number: cell for cell in sheet_xml.iterate_cells(template)}
        cells = self._get_cells(number)
        for column in (*self._plan.copied_columns, self._plan.tag_column):
            cell = template_cells.get(self._column_numbers[column])
            if cell:
                cells[cell.number] = cell
            if cell and _FORMULA.search(cell.content):
                cells[cell.number] = cell._replace(content="")
                self._set_text(
                    number, column, self._table.columns[column].text[template_row].as_py()
                )
        self._set_text(number, self._plan.tag_column, tag)

    def _get_cells(self, number: int) -> dict[int, Element]:
        if number not in self._cells:
            cells = sheet_xml.iterate_cells(self._rows.get(number, _NO_CELL))
            self._cells[number] = {cell.number: cell for cell in cells}
        return self._cells[number]

    def _set_text(self, number: int, column: int, text: str) -> None:
        cells, column_number = self._get_cells(number), self._column_numbers[column]
        old = cells.get(column_number, _NO_CELL)
        self._check_cell(number, column_number, old, text)
        style = sheet_xml.get_attribute(old.attributes, "s")
        cell_type, content = self._format_value(text, sheet_xml.get_attribute(old.attributes, "t"))
        attributes = (f' s="{style}"' if style else "") + (f' t="{cell_type}"' if cell_type else "")
        cells[column_number] = Element(column_number, attributes, content, (0, 0))

    def _format_value(self, text: str, old_type: str | None) -> tuple[str | None, str]:
        """Return a cell's type and content. A column of numbers or booleans stays one."""
        prefix = self._prefix
        if not text:
            return None, ""
        if old_type in (None, "n") and _INTEGER.fullmatch(text):
            cell_type, value = None, int(text)
        elif old_type == "b" and text in ("true", "false"):
            cell_type, value = "b", int(text == "true")
        elif self._shared_count:
            next_index = self._shared_count + len(self.new_strings)
            cell_type, value = "s", self.new_strings.setdefault(text, next_index)
        else:
            return "inlineStr", f"<{prefix}is>{sheet_xml.format_text(prefix, text)}</{prefix}is>"
        return cell_type, f"<{prefix}v>{value}</{prefix}v>"

    def _check_cell(self, number: int, column_number: int, old: Element, text: str) -> None:
        if number > sheet_xml.MAX_ROWS or column_number > sheet_xml.MAX_COLUMNS:
            problem = (
                f"it is beyond Excel's limits of {sheet_xml.MAX_ROWS:,} rows and "
                f"{sheet_xml.MAX_COLUMNS:,} columns. Save the sheet as CSV"
            )
        elif len(text.encode("utf-16-le")) > 2 * sheet_xml.MAX_CELL_CHARACTERS:
            problem = (
                f"the tags exceed Excel's limit of {sheet_xml.MAX_CELL_CHARACTERS:,} characters "
                "per cell. Save the sheet as CSV"
            )
        elif _FORMULA.search(old.content):
            problem = "it holds a formula. Paste the column as values first"
        else:
            return
        reference = f"{sheet_xml.format_column_letters(column_number)}{number}"
        raise TagjaxError(f"{self._table.source}, cell {reference} cannot be written: {problem}.")


def _append_shared_strings(xml: str, strings: list[str]) -> str:
    """`count` and `uniqueCount` are optional, and are dropped because they no longer hold."""
    prefix = sheet_xml.find_prefix(xml, "sst")
    items = "".join(f"<{prefix}si>{sheet_xml.format_text(prefix, s)}</{prefix}si>" for s in strings)
    extensions = xml.find(f"<{prefix}extLst")
    end = extensions if extensions >= 0 else xml.rindex(f"</{prefix}sst")
    root_end = xml.index(">", xml.index(f"<{prefix}sst"))
    root = re.sub(r"""\s(?:count|uniqueCount)\s*=\s*["']\d*["']""", "", xml[:root_end])
    return root + xml[root_end:end] + items + xml[end:]
