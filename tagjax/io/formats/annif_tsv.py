"""Annif's TSV corpus: on each line a text, a tab and subject URIs, with no header or quoting."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.read_options import ReadOptions
from tagjax.io.detect.headers import rank_header
from tagjax.io.edit_plan import EditPlan, replace_entries, replace_spans
from tagjax.io.sources import Source
from tagjax.io.table import TEXT, Column, Table, as_numpy, make_blank_cells, trim_cells

_SAMPLE_CHARACTERS = 2**18
_SAMPLE_LINES = 200
_URI = r"(?:<[^<>\s]++>|(?:https?://|urn:)[^<>\s]++)"
_CORPUS_LINE = re.compile(rf"[^\t]*+(?:\t\s*+(?:{_URI}\s*+)*+)?")
_LINE = re.compile(r"\0*+[^\r\n]++")  # a line of NUL alone is not a row
_SUBJECT = re.compile(r"<[^<>\s]*+>|[^<>\s\0]++")


def detect_format(source: Source) -> bool:
    """Accept text whose first lines all have the corpus form. See `Format.detect_format`."""
    sample = source.text[:_SAMPLE_CHARACTERS]
    lines = re.split(r"[\r\n]+", sample)
    if len(sample) < len(source.text):
        lines = lines[:-1] or lines  # the last line is incomplete
    lines = [line for line in lines if line.strip()][:_SAMPLE_LINES]
    if not lines or "\t" not in lines[0] or not all(map(_CORPUS_LINE.fullmatch, lines)):
        return False
    has_subjects = any(line.partition("\t")[2].strip() for line in lines)
    has_header = any(rank_header(role, lines[0]) == 0 for role in ("id", "title", "text", "tags"))
    return has_subjects or (not has_header and all(line.count("\t") == 1 for line in lines))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Read the columns `text` and `tags`, one row per line. See `Format.read_table`."""
    text = source.text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.list_flatten(pc.split_pattern(pa.array([text], TEXT), "\n"))
    line_indices = np.flatnonzero(as_numpy(pc.binary_length(lines)))
    tab, nothing = pa.scalar("\t", TEXT), pa.scalar("", TEXT)
    terminated = pc.binary_join_element_wise(lines.take(line_indices), tab, nothing)
    halves = pc.split_pattern(terminated, "\t", max_splits=1)
    subjects = pc.list_element(halves, 1)
    for bracket in "<>":
        subjects = pc.replace_substring(subjects, bracket, " ")
    subjects = trim_cells(subjects)
    has_subjects = pc.greater(pc.binary_length(subjects), 0)
    lists = pc.utf8_split_whitespace(pc.if_else(has_subjects, subjects, None))
    columns = [
        Column("text", trim_cells(pc.list_element(halves, 0))),
        Column("tags", make_blank_cells(len(lists)), lists.cast(pa.large_list(TEXT))),
    ]
    return Table(
        source.name,
        "Annif corpus",
        columns,
        source.encoding,
        lambda row: f"line {line_indices[row] + 1}",
        supports_lists=True,
        can_store_tag=lambda tag: not re.search(r"[<>\s\0]", tag),
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Write subjects with or without brackets, as the file does. See `EditableFormat`."""
    text, edits = source.raw_text, plan.lists.get(plan.tag_column, {})
    first_subject = re.search(r"\t[ \t]*+(\S)", text)
    is_bare = bool(first_subject and first_subject[1] != "<")
    replacements = []
    for row, line in enumerate(_LINE.finditer(text)):
        if row not in edits:
            continue
        tab = text.find("\t", *line.span())
        if tab < 0:
            replacements.append((line.end(), line.end(), "\t"))
        subjects = _SUBJECT.finditer(text, line.end() if tab < 0 else tab, line.end())
        spans = [subject.span() for subject in subjects if subject[0] != "<>"]
        entries = [
            entry
            if is_bare and re.fullmatch(_URI, entry.tag)
            else entry._replace(tag=f"<{entry.tag}>")
            for entry in edits[row]
        ]
        uses_tabs = len(spans) > 1 and text[spans[0][1] : spans[1][0]] == "\t"
        replacements += replace_entries(spans, entries, "\t" if uses_tabs else " ", line.end())
    return source.encode_text(replace_spans(text, replacements))
