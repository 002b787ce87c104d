"""The parts of an xlsx package, and the rows and cells in a worksheet's XML (ECMA-376).

Rows are found with a pattern, not parsed into a tree: a tree takes many times the memory of the
XML, and serializing it would rewrite the rows that do not change.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
PREFIX = r"(?:[\w.-]++:)?"

_ROW = re.compile(rf"<({PREFIX})row(?=[\s/>])([^<>]*?)(?:/>|>(.*?)</\1row\s*>)", re.S)
_CELL = re.compile(rf"<({PREFIX})c(?=[\s/>])([^<>]*?)(?:/>|>(.*?)</\1c\s*>)", re.S)
_REFERENCE = re.compile(r"""\sr\s*=\s*["']([A-Z]{0,3})(\d{1,9})["']""")
# XML has no control characters, and a parser turns a literal carriage return into a line feed.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Element(NamedTuple):
    """A `row` or `c` element.

    Attributes:
        number: the row's or column's number, from 1.
        attributes: the attributes as written, without the reference `r`.
        content: the XML inside the element.
        span: the element's range in the text that was searched.
    """

    number: int
    attributes: str
    content: str
    span: tuple[int, int]


def iterate_rows(xml: str) -> Iterator[Element]:
    """Yield the rows of the worksheet `xml`. One without a reference follows the one before."""
    end = xml.rfind("sheetData")  # drawing anchors after it have `row` elements too
    number = 0
    for match in _ROW.finditer(xml, 0, max(end, 0)):
        reference = _REFERENCE.search(match[2])
        number = int(reference[2]) if reference else number + 1
        yield Element(number, _REFERENCE.sub("", match[2]), match[3] or "", match.span())


def iterate_cells(row: Element) -> Iterator[Element]:
    """Yield the cells of `row`. One without a reference follows the one before."""
    number = 0
    for match in _CELL.finditer(row.content):
        reference = _REFERENCE.search(match[2])
        number = parse_column_letters(reference[1]) if reference else number + 1
        yield Element(number, _REFERENCE.sub("", match[2]), match[3] or "", match.span())


def find_prefix(xml: str, element_name: str) -> str:
    """Return the namespace prefix of the first `element_name` in `xml`, such as "x:", or ""."""
    match = re.search(rf"<({PREFIX}){element_name}[\s/>]", xml)
    return match[1] if match else ""


def get_attribute(attributes: str, name: str) -> str | None:
    """Return the value of the attribute `name` in the text `attributes`, or None."""
    match = re.search(rf"""\s{name}\s*=\s*["']([^"']*)["']""", attributes)
    return match[1] if match else None


def format_row(prefix: str, number: int, attributes: str, cells: list[Element]) -> str:
    """Write a row, with a reference on it and on each cell.

    Args:
        prefix: the worksheet's namespace prefix.
        number: the row's number.
        attributes: its other attributes. `spans`, a hint that may have become wrong, is dropped.
        cells: its cells, in column order.

    Returns:
        The XML of the row.
    """
    written = "".join(
        f'<{prefix}c r="{format_column_letters(cell.number)}{number}"{cell.attributes}'
        + (f">{cell.content}</{prefix}c>" if cell.content else "/>")
        for cell in cells
    )
    attributes = re.sub(r"""\sspans\s*=\s*["'][^"']*["']""", "", attributes)
    return f'<{prefix}row r="{number}"{attributes}>{written}</{prefix}row>'


def format_text(prefix: str, text: str) -> str:
    """Return the `t` element for `text`, in the namespace `prefix`, with `_xHHHH_` escapes."""
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f'<{prefix}t xml:space="preserve">{escaped}</{prefix}t>'


def format_column_letters(number: int) -> str:
    """Return the letters of the column `number`: A for 1, and AA for 27."""
    quotient, remainder = divmod(number - 1, 26)
    return (format_column_letters(quotient) if quotient > 0 else "") + chr(ord("A") + remainder)


def parse_column_letters(letters: str) -> int:
    """Return the number of the column `letters`: 1 for A, and 27 for AA."""
    return sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


class Relationship(NamedTuple):
    """A link between parts: `kind` is the last word of its type, and `part` its target's path."""

    id: str
    kind: str
    part: str


def read_relationships(archive: zipfile.ZipFile, part: str) -> list[Relationship]:
    """Read the links from one part of a package.

    Args:
        archive: the package.
        part: the part's path; "" for the package itself.

    Returns:
        Its links, if it has any.
    """
    directory, name = posixpath.split(part)
    links_part = posixpath.join(directory, "_rels", f"{name}.rels")
    if links_part not in archive.NameToInfo:
        return []
    return [
        Relationship(
            link.get("Id", ""),
            link.get("Type", "").rpartition("/")[2],
            posixpath.normpath(posixpath.join(directory, link.get("Target", ""))).lstrip("/"),
        )
        for link in ElementTree.fromstring(archive.read(links_part))
    ]


def find_workbook_parts(archive: zipfile.ZipFile) -> tuple[dict[str, str], str | None]:
    """Find the parts that hold the cells.

    Args:
        archive: the package.

    Returns:
        Each sheet's part by the sheet's name, and the shared strings part if there is one.

    Raises:
        LookupError, ElementTree.ParseError: if the package is not xlsx.
    """
    documents = [link for link in read_relationships(archive, "") if link.kind == "officeDocument"]
    workbook_part = documents[0].part if documents else "xl/workbook.xml"
    links = read_relationships(archive, workbook_part)
    parts_by_id = {link.id: link.part for link in links}
    sheet_parts = {
        sheet.get("name", ""): parts_by_id[value]
        for sheet in ElementTree.fromstring(archive.read(workbook_part)).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    return sheet_parts, next((link.part for link in links if link.kind == "sharedStrings"), None)
