"""JSON and JSON Lines. An edit leaves spacing, key order, escapes and numbers as they were."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.detect.headers import rank_header
from tagjax.io.edit_plan import (
    EditPlan,
    ListEntry,
    Replacement,
    Span,
    replace_entries,
    replace_spans,
)
from tagjax.io.formats.frames import build_record_columns, format_item_number, normalize_record_key
from tagjax.io.formats.json_spans import Member, iterate_members, parse_documents
from tagjax.io.sources import Source
from tagjax.io.table import Table, find_name_key, pause_garbage_collection

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_STARTS_AS_JSON = re.compile(r'\s*+(\[\s*+)?\{\s*+["}]')
_ANNIF_KEYS = {"document_id", "text", "metadata", "subjects"}
_BARE_VALUE = re.compile(r"0|-?[1-9][0-9]*|true|false")
_SAMPLE_ROWS = 100


class _Layout(NamedTuple):
    """The records are in the container that `container_path` leads to, or else top-level."""

    container_path: list[str] | None
    starts: list[int]
    ends: list[int]


def detect_format(source: Source) -> bool:
    """Accept a JSON extension, or text that starts with an object. See `Format.detect_format`."""
    if source.suffix in _SUFFIXES:
        return bool(source.text) and not source.text.isspace()
    return bool(_STARTS_AS_JSON.match(source.text))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Read one row per object, and one column per key. See `Format.read_table`."""
    return read_objects(source, unwrap=True)


@pause_garbage_collection()
def read_objects(source: Source, unwrap: bool) -> Table:
    """Parse `source`. If `unwrap` is true, a lone top-level value may be a container of items."""
    text = source.raw_text

    def format_line_number(row: int) -> str:
        line_count = text.count("\n", 0, starts[row])
        return f"line {line_count + 1}"

    try:
        records, starts, ends = parse_documents(text, source.name)
        container_path = None
        if unwrap and len(records) == 1:
            records, container_path = _unwrap_records(text, records[0], starts[0])
        format_row_location = format_line_number if container_path is None else format_item_number
        columns = build_record_columns(_flatten_metadata(records), source.name, format_row_location)
    except RecursionError:
        raise TagjaxError(f"{source.name} is nested too deeply. Write flat items.") from None
    return Table(
        source.name,
        "JSON Lines" if container_path is None else "JSON",
        columns,
        source.encoding,
        format_row_location,
        _Layout(container_path, starts, ends),
        keeps_blank_rows=True,
        supports_lists=True,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Replace the edited values and list entries alone. See `EditableFormat.edit_table`."""
    editor = _JsonEditor(source.raw_text, table, plan)
    replacements = []
    for column, cells in plan.list_cell_edits():
        style = editor.detect_style(column)
        for row, value in cells.items():
            replacements += editor.edit_value(row, column, value, style)
    if plan.new_rows or plan.deleted_rows:
        replacements += editor.edit_rows(plan)
    return source.encode_text(replace_spans(source.raw_text, replacements))


def _unwrap_records(text: str, document: Any, start: int) -> tuple[list[Any], list[str] | None]:
    """Find the items of `[...]`, `{"items": [...]}` or `{"id": {...}}`, and their container."""
    if isinstance(document, list):
        return document, []
    if not isinstance(document, dict) or not document:
        return [document], None
    is_keyed = all(isinstance(value, dict) for value in document.values())
    if any(rank_header("tags", key) is not None for key in islice(document, _SAMPLE_ROWS)):
        return [document], None
    if is_keyed:  # parsed again, because a dict keeps only the last item of a repeated id
        return [{"id": member.key} | member.value for member in iterate_members(text, start)], []
    list_keys = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if not list_keys:
        return [document], None
    key = max(list_keys, key=lambda key: len(document[key]))
    return document[key], [key]


def _flatten_metadata(records: list[Any]) -> list[Any]:
    """In an Annif corpus the title and other fields are inside `metadata`, but never the tags."""
    if not all(isinstance(record, dict) and record.keys() <= _ANNIF_KEYS for record in records):
        return records
    described = [record for record in records if isinstance(record.get("metadata"), dict)]
    keys = {key for record in described for key in record["metadata"]}
    keys = {key for key in keys - _ANNIF_KEYS if rank_header("tags", key) is None}
    for record in described:
        record.update({key: value for key, value in record["metadata"].items() if key in keys})
        del record["metadata"]
    return records


class _ValueStyle(NamedTuple):
    """How a column writes a tag: under `name_key` in an object, or bare if it is a number."""

    name_key: str | None
    is_bare: bool
    join_string: str


class _JsonEditor:
    """Works out the replacements in one text."""

    def __init__(self, text: str, table: Table, plan: EditPlan) -> None:
        self._text, self._table = text, table
        self._headers = [column.header for column in table.columns] + [plan.new_header or ""]
        self._escapes_unicode = text.isascii() and "\\u" in text
        container_path, starts, ends = table.layout
        key_starts, self._container_start = starts, starts[0]
        for key in container_path or ():
            members = iterate_members(text, self._container_start)
            self._container_start = [member.start for member in members if member.key == key][-1]
        if container_path is not None:
            offsets = [member[2:] for member in iterate_members(text, self._container_start)]
            starts, ends, key_starts = map(list, zip(*offsets, strict=True))
        self._starts: list[int] = starts
        self._spans: list[Span] = list(zip(key_starts, ends, strict=True))

    def detect_style(self, column: int) -> _ValueStyle:
        exists = column < len(self._table.columns)
        rows = np.flatnonzero(self._table.columns[column].filled()).tolist() if exists else []
        values, gaps = [], []
        for row in islice(rows, _SAMPLE_ROWS):
            member = self._find_member(self._list_members(row), column)
            if member and isinstance(member.value, list):
                entries = list(iterate_members(self._text, member.start))
                values += entries
                gaps += [self._text[entries[0].end : entry.start] for entry in entries[1:2]]
            elif member:
                values.append(member)
        name_keys = Counter(find_name_key(v.value) for v in values if isinstance(v.value, dict))
        name_key = max(name_keys, key=name_keys.__getitem__, default=None)
        headers = set(self._headers[:-1])
        if not values and "subjects" in headers and headers <= _ANNIF_KEYS:
            name_key = "uri"
        is_bare = bool(values) and all(self._text[value.start] not in '"{' for value in values)
        return _ValueStyle(name_key, is_bare, "," if gaps[:1] == [","] else ", ")

    def edit_value(
        self, row: int, column: int, value: str | Sequence[ListEntry], style: _ValueStyle
    ) -> list[Replacement]:
        members = self._list_members(row)
        member = self._find_member(members, column)
        if isinstance(value, str):
            written = self._write_tag(value, style._replace(name_key=None))
        else:
            entries = [entry._replace(tag=self._write_tag(entry.tag, style)) for entry in value]
            if entries and member and isinstance(member.value, list) and member.value:
                spans = [(old.start, old.end) for old in iterate_members(self._text, member.start)]
                join_string = self._find_join_string(member.start + 1, spans, style.join_string)
                return replace_entries(spans, entries, join_string)
            written = f"[{style.join_string.join(entry.tag for entry in entries)}]"
        if member:
            return [(member.start, member.end, written)]
        spans = [(old.key_start, old.end) for old in members]
        inner_start = self._starts[row] + 1
        join_string = self._find_join_string(inner_start, spans, ", ") if members else ""
        offset = members[-1].end if members else inner_start
        return [(offset, offset, f"{join_string}{self._dump(self._headers[column])}: {written}")]

    def edit_rows(self, plan: EditPlan) -> list[Replacement]:
        style = self.detect_style(plan.tag_column)
        rows = range(len(self._spans))
        entries = [ListEntry("", row) for row in rows if row not in plan.deleted_rows]
        for template_row, tag in plan.new_rows:
            members = self._list_members(template_row)
            copied = [self._find_member(members, column) for column in plan.copied_columns]
            written = [self._text[member.key_start : member.end] for member in copied if member]
            header = self._dump(self._headers[plan.tag_column])
            written.append(f"{header}: {self._write_tag(tag, style)}")
            key = self._text[self._spans[template_row][0] : self._starts[template_row]]
            entries.append(ListEntry(f"{key}{{{', '.join(written)}}}"))
        if self._table.layout.container_path is None:
            return replace_entries(self._spans, entries, "\r\n" if "\r\n" in self._text else "\n")
        join_string = self._find_join_string(self._container_start + 1, self._spans, ", ")
        return replace_entries(self._spans, entries, join_string)

    def _list_members(self, row: int) -> list[Member]:
        return list(iterate_members(self._text, self._starts[row]))

    def _find_member(self, members: list[Member], column: int) -> Member | None:
        key = normalize_record_key(self._headers[column])
        return next((m for m in reversed(members) if normalize_record_key(m.key) == key), None)

    def _find_join_string(self, inner_start: int, spans: Sequence[Span], default: str) -> str:
        """An indented container stays one entry per line."""
        if len(spans) > 1:
            return self._text[spans[-2][1] : spans[-1][0]]
        indentation = self._text[inner_start : spans[0][0]]
        return f",{indentation}" if "\n" in indentation else default

    def _write_tag(self, tag: str, style: _ValueStyle) -> str:
        if style.is_bare and _BARE_VALUE.fullmatch(tag):
            return tag
        return self._dump({style.name_key: tag} if style.name_key else tag)

    def _dump(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=self._escapes_unicode)
