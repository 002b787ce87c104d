"""Closing the gaps that deleted rows leave in an xlsx worksheet, where that is safe."""

import re
import zipfile
from bisect import bisect_right
from collections.abc import Mapping

from tagjax.io.edit_plan import replace_spans
from tagjax.io.formats import sheet_xml
from tagjax.io.formats.sheet_xml import PREFIX

_POSITIONAL_PART = re.compile(r"chart|pivot|comment|drawing|vba|queryTable", re.I)
_POSITIONAL_ELEMENT = re.compile(
    (
        rf"<{PREFIX}(?:f|mergeCell|hyperlink|conditionalFormatting|dataValidation|protectedRange"
        r"|rowBreaks|calculatedColumnFormula|definedName(?![^<>]*_FilterDatabase))[\s/>]"
    ).encode()
)
_RANGE = re.compile(
    rf"""(<{PREFIX}(?:dimension|table|autoFilter|sortState|sortCondition)\b[^<>]*?\sref\s*=\s*["']"""
    r"[A-Z]+)(\d+)(:[A-Z]+)(\d+)"
)


def refers_to_positions(archive: zipfile.ZipFile) -> bool:
    """Return whether anything in the package `archive` could go wrong if a row moved."""
    return any(
        _POSITIONAL_PART.search(name) or _POSITIONAL_ELEMENT.search(archive.read(name))
        for name in archive.namelist()
    )


def close_gaps(
    parts: Mapping[str, str], sheet_part: str, row_numbers: list[int], last_column_number: int
) -> dict[str, str]:
    """Remove emptied rows, and move the rows below them up.

    Args:
        parts: the XML of the worksheet and of its tables, by path.
        sheet_part: the worksheet's path.
        row_numbers: the rows to remove, in ascending order.
        last_column_number: the last column of the edited table.

    Returns:
        The new XML of each part. It is empty if there are cells beside the table, which must stay
        where they are.
    """
    xml, removed = parts[sheet_part], set(row_numbers)
    prefix, replacements = sheet_xml.find_prefix(xml, "sheetData"), []
    for row in sheet_xml.iterate_rows(xml):
        if row.number < row_numbers[0]:
            continue
        cells = list(sheet_xml.iterate_cells(row))
        if any(cell.content and cell.number > last_column_number for cell in cells):
            return {}
        new_number = row.number - bisect_right(row_numbers, row.number)
        written = sheet_xml.format_row(prefix, new_number, row.attributes, cells)
        replacements.append((*row.span, "" if row.number in removed else written))

    def move_range(match: re.Match[str]) -> str:
        first, last = int(match[2]), int(match[4])
        first, last = (
            first - bisect_right(row_numbers, first - 1),
            last - bisect_right(row_numbers, last),
        )
        return f"{match[1]}{first}{match[3]}{max(first, last)}"

    moved = {**parts, sheet_part: replace_spans(xml, replacements)}
    return {part: _RANGE.sub(move_range, text) for part, text in moved.items()}
