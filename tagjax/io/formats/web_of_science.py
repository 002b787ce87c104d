"""The plain text export of Web of Science. The tags are the authors' keywords, in the DE field.

Its tab-delimited and Excel exports are ordinary tables, whose columns detect/exports.py knows.
"""

import re
from collections.abc import Collection

from tagjax.data.read_options import ReadOptions
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.formats.tagged_lines import Field, build_record_table, get_value, parse_records
from tagjax.io.sources import Source
from tagjax.io.table import Table

_PREFIX = re.compile(r"([A-Z][A-Z0-9])(?:[ \xa0]|$)")
_FILE_START = re.compile(r"\s*(FN[ \xa0][^\r\n]*+\s+VR\s|PT [A-Z]\s+[A-Z]{2} )")
_KEYWORD_DELIMITER = r";(?<!&amp;)"
_CODES_AFTER_KEYWORDS = ("ID", "AB", "C1", "UT")


def detect_format(source: Source) -> bool:
    """Return whether the file starts with the FN and VR lines, or with a record."""
    return bool(_FILE_START.match(source.text))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the records, whose ids are their UT fields. See `Format.read_table`."""
    text = source.text
    records = parse_records(source, _PREFIX, "PT")
    items = [
        {
            "id": get_value(text, record, "UT"),
            "title": get_value(text, record, "TI"),
            "text": get_value(text, record, "AB"),
            "tags": [
                " ".join(text[start:end].split())  # a long field wraps, even inside a keyword
                for group in _locate_keywords(text, record)
                for start, end in group.spans
            ],
            "year": get_value(text, record, "PY"),
            "keywords plus": get_value(text, record, "ID"),
        }
        for record in records
    ]
    return build_record_table(source, "Web of Science", records, items)


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Edit each record's DE field, or insert one. See `EditableFormat.edit_table`."""
    text = documents.get_editable_text(source)
    newline = documents.detect_newline(text)
    replacements = []
    for row, entries in documents.get_list_edits(source, table, plan).items():
        record = table.layout[row]
        groups = [group for group in _locate_keywords(text, record) if group.spans]
        replacements += documents.edit_tag_groups(groups, entries, str, "; ")
        if not groups:
            later_fields = [field for field in record if field.code in _CODES_AFTER_KEYWORDS]
            offset = later_fields[0].extent[0] if later_fields else record[-1].extent[1]
            keywords = "; ".join(documents.select_added_tags(entries))
            replacements.append((offset, offset, f"DE {keywords}{newline}"))
    return source.encode_text(replace_spans(text, replacements))


def _locate_keywords(text: str, record: list[Field]) -> list[TagGroup]:
    return [
        TagGroup(documents.split_span(text, field.value, _KEYWORD_DELIMITER), field.extent)
        for field in record
        if field.code == "DE"
    ]
