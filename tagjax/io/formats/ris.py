"""RIS, as reference managers and publishers export it. The KW lines are the tags."""

import re
from collections.abc import Collection

from tagjax.data.read_options import ReadOptions
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.formats.tagged_lines import Field, build_record_table, get_value, parse_records
from tagjax.io.sources import Source
from tagjax.io.table import Table

# The standard is "TI  - ", but text that passed through a web page or a word processor deviates.
_PREFIX = re.compile(r" ?([A-Z][A-Z0-9])(?:[ \xa0]{2}[-–]|[ \xa0][-–](?!\S))[ \xa0]?")
_PREAMBLE_LINE_COUNT = 10  # some publishers write "Provider: ..." lines first
# EndNote puts each further keyword on a line without a code; some publishers use semicolons.
_KEYWORD_DELIMITER = r"[\r\n]|;(?<!&amp;)"


def detect_format(source: Source) -> bool:
    """Return whether the name ends in .ris, or a TY line is among the first lines."""
    first_lines = documents.get_sample_lines(source)[:_PREAMBLE_LINE_COUNT]
    has_record = any(re.match(r"TY  ?- ", line) for line in first_lines)
    return source.suffix == ".ris" or (has_record and source.suffix not in (".csv", ".md"))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the records, whose ids are their positions. See `Format.read_table`."""
    text = source.text
    records = parse_records(source, _PREFIX, "TY")
    items = [
        {
            "title": get_value(text, record, "TI", "T1", "CT", "BT"),
            "text": get_value(text, record, "AB", "N2"),
            "tags": [
                text[start:end]
                for group in _locate_keywords(text, record)
                for start, end in group.spans
            ],
            "year": get_value(text, record, "PY", "Y1"),
            "doi": get_value(text, record, "DO"),
        }
        for record in records
    ]
    return build_record_table(source, "RIS", records, items)


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Add a KW line per tag after the last one, or else before ER. See `EditableFormat`."""
    text = documents.get_editable_text(source)
    newline = documents.detect_newline(text)
    replacements = []
    for row, entries in documents.get_list_edits(source, table, plan).items():
        record = table.layout[row]
        groups = _locate_keywords(text, record)
        replacements += documents.edit_tag_groups(groups, entries, str)
        keyword_fields = [field for field in record if field.code == "KW"]
        end = (keyword_fields or record)[-1].extent[1]
        lines = "".join(f"KW  - {tag}{newline}" for tag in documents.select_added_tags(entries))
        if lines:
            replacements.append((end, end, lines if text[end - 1] in "\r\n" else newline + lines))
    return source.encode_text(replace_spans(text, replacements))


def _locate_keywords(text: str, record: list[Field]) -> list[TagGroup]:
    return [
        TagGroup(documents.split_span(text, field.value, _KEYWORD_DELIMITER), field.extent)
        for field in record
        if field.code == "KW"
    ]
