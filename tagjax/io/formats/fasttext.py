"""fastText's training format: one item per line, whose `__label__` words are its tags."""

import re
from collections.abc import Collection

from tagjax.data.read_options import ReadOptions
from tagjax.io.detect.headers import score_header
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.sources import Source
from tagjax.io.table import Table

_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S+)[ \t]*")
_MAX_SAMPLE_LINES = 100


def detect_format(source: Source) -> bool:
    """Return whether the first lines have labels, and do not follow the header row of a table."""
    lines = documents.get_sample_lines(source)[:_MAX_SAMPLE_LINES]
    has_label = [bool(_LABEL.search(line)) for line in lines]
    if not any(has_label) or source.suffix == ".md":
        return False
    if has_label[0]:
        return True
    is_header = score_header(re.split(r"[,;\t]", lines[0]), ()) >= 2
    return not is_header and 4 * sum(has_label) >= len(lines)


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the lines that are not blank. Labels may stand anywhere. See `Format.read_table`."""
    text = source.text
    spans = [line.span(1) for line in documents.iterate_lines(text) if line[1].strip()]
    lines = (text[start:end] for start, end in spans)
    records = [{"text": _LABEL.sub("", line), "tags": _LABEL.findall(line)} for line in lines]
    return documents.build_document_table(
        source,
        "fastText",
        records,
        format_row_location=lambda row: documents.format_line_number(text, spans[row][0]),
        layout=spans,
        can_store_tag=lambda tag: documents.is_single_line(tag) and len(tag.split()) == 1,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Add labels after a line's last one, or at its start. See `EditableFormat.edit_table`."""
    text = documents.get_editable_text(source)
    replacements = []
    for row, entries in documents.get_list_edits(source, table, plan).items():
        start, end = table.layout[row]
        labels = list(_LABEL.finditer(text, start, end))
        groups = [TagGroup([label.span(1)], label.span()) for label in labels]
        replacements += documents.edit_tag_groups(groups, entries, str, f" {_PREFIX}")
        if not labels:
            added = "".join(f"{_PREFIX}{tag} " for tag in documents.select_added_tags(entries))
            replacements.append((start, start, added))
    return source.encode_text(replace_spans(text, replacements))
