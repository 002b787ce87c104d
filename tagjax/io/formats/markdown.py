"""Markdown notes: one file, or a directory such as an Obsidian vault or a static site's posts.

A note's tags are those of its front matter, followed by its inline #tags.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan, ListEntry, Replacement, Span, replace_spans
from tagjax.io.formats import documents, front_matter
from tagjax.io.formats.front_matter import BLOCK, EMPTY, FLOW, FrontMatter, TagField
from tagjax.io.formats.hashtags import find_hashtags, is_hashtag_name
from tagjax.io.sources import Source
from tagjax.io.table import Table

_SUFFIXES = (".md", ".markdown", ".mdx")
_FIRST_HEADING = re.compile(r"\s*# +([^\r\n]+)")
_DEFAULT_BLOCK_PREFIX = "  - "
_TEXT_COLUMNS = (1, 2)  # the title and the text, from which inline tags are removed


class _Note(NamedTuple):
    """A parsed note. `path` is relative to the directory, and `hashtags` are name offsets."""

    path: str
    source: Source
    header: FrontMatter | None
    field: TagField | None
    hashtags: list[Span]


def detect_format(source: Source) -> bool:
    """Return whether the source holds a note, or is one by its suffix or its front matter."""
    if source.directory:
        return bool(_list_note_paths(source))
    if source.suffix in _SUFFIXES:
        return True
    return source.suffix in ("", ".txt") and bool(front_matter.find_front_matter(source.text))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the notes, whose ids are their relative paths. See `Format.read_table`."""
    if source.directory:
        notes = [_parse_note(path, source.open_member(path)) for path in _list_note_paths(source)]
    else:
        notes = [_parse_note(PurePosixPath(source.name).name, source)]
    return documents.build_document_table(
        source,
        "Markdown",
        [_convert_note(note) for note in notes],
        format_row_location=lambda row: notes[row].path,
        layout=notes,
        can_store_tag=lambda tag: documents.is_single_line(tag) and not tag.startswith("#"),
        derived_columns=_TEXT_COLUMNS,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes | Mapping[str, bytes]:
    """Edit tags where they stand, and add new ones to the front matter. See `EditableFormat`."""
    notes = table.layout
    block_prefix = _find_most_common_block_prefix(notes)
    edited = {
        notes[row].path: _edit_note(notes[row], entries, block_prefix)
        for row, entries in documents.get_list_edits(source, table, plan).items()
    }
    return edited if source.directory else edited[notes[0].path]


def _list_note_paths(source: Source) -> list[str]:
    return [
        path
        for path in source.member_paths
        if path.lower().endswith(_SUFFIXES) and "node_modules" not in path.split("/")
    ]


def _parse_note(path: str, source: Source) -> _Note:
    header = front_matter.find_front_matter(source.text)
    try:
        field = front_matter.read_tag_field(source.text, header) if header else None
    except ValueError as error:
        if re.search(r"\{\{|<%", source.text[slice(*header.span)] if header else ""):
            return _Note(path, source, header, None, [])  # a template for new notes
        raise TagjaxError(f"{source.name}: {error}. Write them as in: tags: [a, b].") from error
    hashtags = find_hashtags(source.text, header.body_start if header else 0)
    return _Note(path, source, header, field, hashtags)


def _convert_note(note: _Note) -> dict[str, Any]:
    text, header = note.source.text, note.header
    # Left in the text, an inline tag would leak the target to a model.
    deletions = [(*_get_hashtag_extent(text, span), "") for span in note.hashtags]
    body = replace_spans(text, deletions)[header.body_start if header else 0 :]
    title = front_matter.read_string(text, header, "title") if header else ""
    heading = _FIRST_HEADING.match(body)
    inline_tags = [text[start:end] for start, end in note.hashtags]
    return {
        "id": note.path,
        "title": title or (heading[1] if heading else PurePosixPath(note.path).stem),
        "text": body,
        "tags": (note.field.tags if note.field else []) + inline_tags,
        "label": front_matter.read_string(text, header, "category") if header else "",
        "date": front_matter.read_string(text, header, "date") if header else "",
    }


def _get_hashtag_extent(text: str, name: Span) -> Span:
    """Return the offsets of "#name" and of one space: the next, or else the previous."""
    start, end = name[0] - 1, name[1]
    if text[end : end + 1] == " ":
        return start, end + 1
    return (start - 1 if text[start - 1 : start] == " " else start), end


def _find_most_common_block_prefix(notes: list[_Note]) -> str | None:
    """Return the text before each tag in the usual list style, or None if that is "[a, b]"."""
    styles = Counter(
        front_matter.get_block_prefix(note.source.text, note.field)
        if note.field.style == BLOCK
        else None
        for note in notes
        if note.field and note.field.style in (BLOCK, FLOW)
    )
    return styles.most_common(1)[0][0] if styles else _DEFAULT_BLOCK_PREFIX


def _edit_note(note: _Note, entries: list[ListEntry], block_prefix: str | None) -> bytes:
    text = documents.get_editable_text(note.source)
    field_count = len(note.field.tags) if note.field else 0
    entries_by_index = {entry.old_index: entry for entry in entries}
    field_entries = [e for e in entries if e.old_index is None or e.old_index < field_count]
    replacements = []
    for index, span in enumerate(note.hashtags, field_count):
        entry = entries_by_index.get(index)
        if entry and is_hashtag_name(entry.tag):
            replacements.append((*span, entry.tag))
            continue
        replacements.append((*_get_hashtag_extent(text, span), ""))
        if entry:  # the new name has a space, for example, so it moves to the front matter
            field_entries.append(ListEntry(entry.tag))
    is_field_changed = len(field_entries) != field_count or any(
        entry.is_renamed or entry.old_index is None for entry in field_entries
    )
    if is_field_changed and note.field and note.header and note.field.style != EMPTY:
        is_toml = note.header.is_toml
        replacements += front_matter.edit_tag_field(text, note.field, field_entries, is_toml)
    elif is_field_changed:
        tags = [entry.tag for entry in field_entries]
        replacements.append(_insert_tag_field(note, tags, block_prefix))
    return documents.encode_member(note.source, replace_spans(text, replacements))


def _insert_tag_field(note: _Note, tags: list[str], block_prefix: str | None) -> Replacement:
    text, header = note.source.text, note.header
    newline = documents.detect_newline(text)
    is_toml = bool(header and header.is_toml)
    encoded = [front_matter.encode_tag(tag, '"' * is_toml) for tag in tags]
    if block_prefix is None or is_toml:
        value = f" [{', '.join(encoded)}]"
    else:
        value = "".join(newline + block_prefix + tag for tag in encoded)
    if header is None:
        return (0, 0, f"---{newline}tags:{value}{newline}---{newline}")
    if note.field:
        start, end = note.field.value
        line = next(documents.iterate_lines(text, end))
        end = line.end(1) if line[1].isspace() else end
        return (len(text[:start].rstrip(" \t")), end, value)
    # In TOML, a key after a [table] line would belong to that table.
    table_line = re.compile(r"(?<![^\r\n])\[").search(text, *header.span) if is_toml else None
    offset = table_line.start() if table_line else header.span[1]
    return (offset, offset, f"tags{' =' if is_toml else ':'}{value}{newline}")
