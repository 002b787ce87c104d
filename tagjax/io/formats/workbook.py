"""Workbooks. xlsx, xls, xlsb and ods are read with calamine, and xlsx can be edited."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, logger, make_unknown_name_error
from tagjax.io.compression import ZIP_MAGIC, check_declared_sizes, open_archive, read_member
from tagjax.io.detect.headers import ROWS_SEARCHED, find_header, rank_header
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import sheet_xml
from tagjax.io.formats.workbook_cells import SheetLayout, edit_parts
from tagjax.io.sources import Source
from tagjax.io.table import (
    Column,
    Table,
    build_column_from_values,
    format_cell,
    pause_garbage_collection,
)

_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_DIMENSION = re.compile(rb"""dimension\s+ref=["'][A-Z]+\d+:([A-Z]{1,3})(\d{1,9})["']""")
_DIMENSION_SEARCH_BYTES = 4096
_MAX_ROWS_ABOVE_HEADER = 1_000
_MIN_SPARSE_AREA = 10**6
_NOT_XLSX_ERRORS = (LookupError, SyntaxError, UnicodeError, zipfile.BadZipFile, zlib.error)


class _Sheet(NamedTuple):
    """`cells` is calamine's. The numbers say where its rows and columns are in the worksheet."""

    cells: Any
    row_numbers: Sequence[int] = range(1, 2**32)
    column_numbers: Sequence[int] = range(1, 2**32)


def detect_format(source: Source) -> bool:
    """Accept a zip package or an OLE file. See `Format.detect_format`."""
    return source.content.startswith((ZIP_MAGIC, _XLS_MAGIC))


@pause_garbage_collection()
def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Read `options.sheet`, or the sheet with the best header. See `Format.read_table`."""
    sheets = _load_sheets(source, options.sheet)
    headers = {name: _find_header_row(sheet, named_headers) for name, sheet in sheets.items()}
    ranked = {name: header for name, header in headers.items() if header}
    if not ranked:
        raise TagjaxError(f"{source.name} is empty. Name a file with items in it.")
    name = max(ranked, key=lambda name: ranked[name][0])
    if len(ranked) > 1:
        others = ", ".join(repr(other) for other in ranked if other != name)
        logger.warning(
            f"{source.name}: read the sheet {name!r}, not {others}. --sheet chooses another."
        )
    sheet, header_index = sheets[name], ranked[name][1]
    rows = sheet.cells.to_python(skip_empty_area=False)[header_index:]
    columns = [
        build_column_from_values(format_cell(cells[0]), cells[1:])
        for cells in zip_longest(*rows, fillvalue="")
    ]
    layout = SheetLayout(
        name,
        sheet.row_numbers[header_index],
        sheet.row_numbers[header_index + 1 : header_index + len(rows)],
        sheet.column_numbers[: len(columns)],
    )
    return Table(
        source.name,
        "workbook",
        _drop_stray_columns(columns, layout.column_numbers),
        format_row_location=lambda row: f"row {layout.row_numbers[row]}",
        layout=layout,
        has_header_row=True,
    )


def read_rows(source: Source) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each filled row of the first sheet that has one."""
    sheets = _load_sheets(source, None)
    for name, sheet in sheets.items():
        values = sheet.cells.to_python(skip_empty_area=False)
        rows = ([format_cell(cell).strip() for cell in row] for row in values)
        filled = [pair for pair in zip(sheet.row_numbers, rows, strict=False) if any(pair[1])]
        if filled and len(sheets) > 1:
            logger.warning(f"{source.name}: read only the sheet {name!r}.")
        if filled:
            return filled
    return []


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Replace cells in the sheet's XML, and copy all other parts. See `EditableFormat`.

    Spreadsheet libraries drop charts, images and the results of formulas when they save.
    """
    try:
        archive = zipfile.ZipFile(io.BytesIO(source.content))
        return _replace_parts(archive, edit_parts(archive, table, plan), keep_compression=True)
    except _NOT_XLSX_ERRORS as error:
        raise TagjaxError(
            f"{source.name} is a kind of workbook that cannot be edited. Save it as xlsx."
        ) from error


def _load_sheets(source: Source, requested_name: str | None) -> dict[str, _Sheet]:
    """calamine stores a sheet as a dense rectangle, so a sparse one is compacted first."""
    from python_calamine import CalamineError

    archive = None
    if source.content.startswith(ZIP_MAGIC):
        archive = open_archive(source.content, source.name)
        check_declared_sizes(archive, source.name)
    try:
        if not (archive and _declares_sparse_sheet(archive, source.name)):
            try:
                return _parse_sheets(source.content, requested_name, {})
            except CalamineError:  # a sheet need not declare its size
                if archive is None:
                    raise
        parts, numbers = {}, {}
        for name, part in sheet_xml.find_workbook_parts(archive)[0].items():
            xml, *numbers[name] = _compact_sheet(read_member(archive, part, source.name).decode())
            parts[part] = xml.encode()
        compacted = _replace_parts(archive, parts, keep_compression=False)
        return _parse_sheets(compacted, requested_name, numbers)
    except (CalamineError, OSError, *_NOT_XLSX_ERRORS) as error:
        raise TagjaxError(
            f"{source.name} is not a workbook that opens ({error}). Save it as xlsx."
        ) from error


def _parse_sheets(
    content: bytes, requested_name: str | None, numbers: Mapping[str, Sequence[list[int]]]
) -> dict[str, _Sheet]:
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    if requested_name is not None and requested_name not in book.sheet_names:
        raise make_unknown_name_error("sheet", requested_name, book.sheet_names)
    return {
        name: _Sheet(book.get_sheet_by_name(name, load_merged_cells=False), *numbers.get(name, ()))
        for name in ([requested_name] if requested_name else book.sheet_names)
    }


def _declares_sparse_sheet(archive: zipfile.ZipFile, name: str) -> bool:
    for member in archive.infolist():
        if "worksheets/" in member.filename:
            start = read_member(archive, member.filename, name, _DIMENSION_SEARCH_BYTES)
            for letters, row_count in _DIMENSION.findall(start):
                area = sheet_xml.parse_column_letters(letters.decode()) * int(row_count)
                if area > max(member.file_size, _MIN_SPARSE_AREA):
                    return True
    return False


def _compact_sheet(xml: str) -> tuple[str, list[int], list[int]]:
    """Close up empty rows and columns. Return the XML, and the old numbers of those that remain."""
    rows = [
        (row, [cell for cell in sheet_xml.iterate_cells(row) if cell.content])
        for row in sheet_xml.iterate_rows(xml)
    ]
    used_columns = {cell.number for _, cells in rows for cell in cells}
    # Leading empty columns stay, since an option may name a column by its position.
    column_numbers = sorted(used_columns | set(range(1, min(used_columns, default=1))))
    new_numbers = {old: new for new, old in enumerate(column_numbers, 1)}
    prefix = sheet_xml.find_prefix(xml, "sheetData")
    replacements, row_numbers = [], []
    for row, cells in rows:
        written = ""
        if cells:
            row_numbers.append(row.number)
            moved = [cell._replace(number=new_numbers[cell.number]) for cell in cells]
            written = sheet_xml.format_row(prefix, len(row_numbers), "", moved)
        replacements.append((*row.span, written))
    return replace_spans(xml, replacements), row_numbers, column_numbers


def _find_header_row(
    sheet: _Sheet, named_headers: Collection[str]
) -> tuple[tuple[bool, bool, int], int] | None:
    """Return a rank by which to choose among sheets, and the index of the header row."""
    rows = sheet.cells.to_python(skip_empty_area=False, nrows=_MAX_ROWS_ABOVE_HEADER)
    filled = [index for index, row in enumerate(rows) if any(cell != "" for cell in row)]
    top_rows = [list(map(format_cell, rows[index])) for index in filled[:ROWS_SEARCHED]]
    if not top_rows:
        return None
    index, score = find_header(top_rows, named_headers)
    has_named = any(normalize_key(cell) in named_headers for cell in top_rows[index])
    has_tags = any(rank_header("tags", cell) is not None for cell in top_rows[index])
    return (has_named, has_tags, score), filled[index]


def _drop_stray_columns(columns: list[Column], numbers: Sequence[int]) -> list[Column]:
    """The table ends at the first empty column after the last header."""
    width = max(index for index, column in enumerate(columns) if column.header or not index) + 1
    while (
        width < len(columns)
        and numbers[width] == numbers[width - 1] + 1
        and columns[width].filled().any()
    ):
        width += 1
    return columns[:width]


def _replace_parts(
    archive: zipfile.ZipFile, parts: Mapping[str, bytes], keep_compression: bool
) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as copy:
        for member in archive.infolist():
            content = parts[member.filename] if member.filename in parts else archive.read(member)
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            entry.compress_type = member.compress_type if keep_compression else zipfile.ZIP_STORED
            copy.writestr(entry, content)
    return output.getvalue()
