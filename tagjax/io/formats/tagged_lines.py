"""Records made of lines that start with a two-character code, as in RIS and Web of Science."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import Span
from tagjax.io.formats import documents
from tagjax.io.sources import Source
from tagjax.io.table import Table

_END_CODE = "ER"
_FILE_CODES = ("FN", "VR", "EF")


class Field(NamedTuple):
    """A coded line and the lines without a code that continue it.

    Attributes:
        code: such as "TI".
        value: the offsets of the value.
        extent: the offsets of the whole lines, with the last line break.
    """

    code: str
    value: Span
    extent: Span


def parse_records(source: Source, prefix: re.Pattern[str], start_code: str) -> list[list[Field]]:
    """Parse the records of a file.

    rispy does not give offsets, and it drops a record that lacks its ER line without an error.

    Args:
        source: the file.
        prefix: matches a line up to its value, with the code as group 1.
        start_code: the code of a record's first line.

    Returns:
        The fields of each record, without ER. A record also ends where the next one starts.

    Raises:
        TagjaxError: if a record lacks its first line, so that its fields would be lost.
    """
    records: list[list[Field]] = []
    is_open = False
    for field in _iterate_fields(source.text, prefix):
        if field.code == start_code:
            records.append([field])
            is_open = True
        elif field.code == _END_CODE or field.code in _FILE_CODES:
            is_open = is_open and field.code != _END_CODE
        elif is_open:
            records[-1].append(field)
        else:
            location = documents.format_line_number(source.text, field.extent[0])
            raise TagjaxError(
                f"{source.name}, {location}: the field {field.code} is outside a record. Start "
                f"each record with a {start_code} line."
            )
    return records


def build_record_table(
    source: Source, file_format: str, records: list[list[Field]], items: list[dict[str, Any]]
) -> Table:
    """Build the table of `items`, one per record. Its layout is `records`, for the editor."""

    def format_row_location(row: int) -> str:
        return documents.format_line_number(source.text, records[row][0].extent[0])

    return documents.build_document_table(
        source,
        file_format,
        items,
        format_row_location=format_row_location,
        layout=records,
        can_store_tag=lambda tag: documents.is_single_line(tag) and ";" not in tag,
    )


def get_value(text: str, record: Sequence[Field], *codes: str) -> str:
    """Return the joined values of the first of `codes` that has any in `record`, or ""."""
    for code in codes:
        values = [text[slice(*field.value)] for field in record if field.code == code]
        words = " ".join(values).split()
        if words:
            return " ".join(words)
    return ""


def _iterate_fields(text: str, prefix: re.Pattern[str]) -> Iterator[Field]:
    field = None
    for line in documents.iterate_lines(text):
        start = line.start() + line[1].startswith("\ufeff")  # where two files were joined
        match = prefix.match(text, start, line.end(1))
        if match:
            if field:
                yield field
            field = Field(match[1], (match.end(), line.end(1)), (start, line.end()))
        elif field and line[1].strip():
            field = Field(field.code, (field.value[0], line.end(1)), (field.extent[0], line.end()))
    if field:
        yield field
