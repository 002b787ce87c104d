"""What the document formats share: a table with plain headers, and tags edited in place."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan, ListEntry, Replacement, Span, replace_entries
from tagjax.io.formats.frames import build_record_columns
from tagjax.io.sources import Source
from tagjax.io.table import Table

SAMPLE_LENGTH = 2**16  # the characters that a format's detection looks at

_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")
_NEWLINE = re.compile(r"\r\n|\r|\n")


class TagGroup(NamedTuple):
    """Tags that stand together in a text, such as those of one BibTeX field or one RIS line.

    Attributes:
        spans: each tag's text, in order.
        extent: the text to delete if no tag remains; None keeps the empty field.
    """

    spans: Sequence[Span]
    extent: Span | None = None


def build_document_table(
    source: Source, file_format: str, records: Sequence[dict[str, Any]], **fields: Any
) -> Table:
    """Build the table of a document format.

    Args:
        source: the file or directory.
        file_format: the format's display name.
        records: one dict per item. The keys id, title, text, label and tags have those roles, and
            every record has a list under "tags".
        **fields: further attributes of the Table, including `format_row_location`.
    """
    if not records:
        raise TagjaxError(f"{source.name} is read as {file_format}, and has no items.")
    return Table(
        source.name,
        file_format,
        build_record_columns(records, source.name, fields["format_row_location"]),
        None if source.directory else source.encoding,
        keeps_blank_rows=True,
        supports_lists=True,
        has_plain_headers=True,
        **fields,
    )


def iterate_lines(text: str, start: int = 0) -> Iterator[re.Match[str]]:
    """Yield a match per line of `text[start:]`. Group 1 is the line without its line break."""
    return (line for line in _LINE.finditer(text, start) if line[0])


def get_sample_lines(source: Source) -> list[str]:
    """Return the lines among the first `SAMPLE_LENGTH` characters that are not blank."""
    return [line for line in _NEWLINE.split(source.text[:SAMPLE_LENGTH]) if line.strip()]


def detect_newline(text: str) -> str:
    """Return the first line break of `text`, or "\\n" if it has none."""
    newline = _NEWLINE.search(text)
    return newline[0] if newline else "\n"


def format_line_number(text: str, offset: int) -> str:
    """Return the location of the character at `offset`, such as "line 7"."""
    return f"line {len(_NEWLINE.findall(text, 0, offset)) + 1}"


def get_editable_text(source: Source) -> str:
    """Return the text of `source`, if offsets into what was parsed are valid in the file itself."""
    if len(source.text) != len(source.raw_text):
        raise TagjaxError(f"{source.name} contains NUL characters. Remove them before editing it.")
    return source.text


def encode_member(member: Source, text: str) -> bytes:
    """Encode the edited `text` of a file in a directory, where each file has its own encoding."""
    if not member.can_encode(text):
        raise TagjaxError(
            f"{member.name} is in {member.encoding}, which lacks a character of its new tags. Save "
            "it as UTF-8."
        )
    return member.encode_text(text)


def get_list_edits(source: Source, table: Table, plan: EditPlan) -> Mapping[int, list[ListEntry]]:
    """Return the new tag list of each edited row. Only the format's own tags can be edited."""
    if plan.new_header or table.columns[plan.tag_column].header != "tags":
        raise TagjaxError(
            f"{source.name}: in {table.file_format}, only the column 'tags' can be edited. Remove "
            "--tags-column."
        )
    return plan.lists[plan.tag_column]


def split_span(text: str, span: Span, delimiter: str) -> list[Span]:
    """Split `text[span]` at the regular expression `delimiter`, into trimmed, non-empty spans."""
    gaps = [match.span() for match in re.compile(delimiter).finditer(text, *span)]
    return select_between(text, span, gaps)


def select_between(text: str, span: Span, gaps: Sequence[Span]) -> list[Span]:
    """Return the trimmed, non-empty parts of `text[span]` that lie between the ordered `gaps`."""
    starts = [span[0], *(end for _, end in gaps)]
    ends = [*(start for start, _ in gaps), span[1]]
    spans = []
    for start, end in zip(starts, ends, strict=True):
        piece = text[start:end]
        if piece.strip():
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
    return spans


def select_added_tags(entries: Sequence[ListEntry]) -> list[str]:
    """Return the tags of those `entries` that are new."""
    return [entry.tag for entry in entries if entry.old_index is None]


def get_join_string(text: str, group: TagGroup, default: str) -> str:
    """Return the last single-line text between two tags of `group`, or else `default`."""
    gaps = [
        text[end:start] for (_, end), (start, _) in zip(group.spans, group.spans[1:], strict=False)
    ]
    return next((gap for gap in reversed(gaps) if not _NEWLINE.search(gap)), default)


def edit_tag_groups(
    groups: Sequence[TagGroup],
    entries: Sequence[ListEntry],
    encode_tag: Callable[[str], str],
    join_string: str | None = None,
) -> list[Replacement]:
    """Remove, rename and append the tags of one item, and keep the text of all others.

    Args:
        groups: the item's tags, whose spans correspond in order to its old list.
        entries: its new list.
        encode_tag: maps a tag to its text in the document.
        join_string: the text to put before each added tag, which is appended to the last group.
            That group must have a span. With None, the caller inserts the added tags.

    Returns:
        The edits, for `replace_spans`.
    """
    encoded = [
        entry._replace(tag=encode_tag(entry.tag))
        if entry.is_renamed or entry.old_index is None
        else entry
        for entry in entries
    ]
    kept_entries = {entry.old_index: entry for entry in encoded}
    replacements, first_index = [], 0
    for group in groups:
        group_entries = [
            kept_entries[first_index + index]._replace(old_index=index)
            for index in range(len(group.spans))
            if first_index + index in kept_entries
        ]
        first_index += len(group.spans)
        if join_string is not None and group is groups[-1]:
            group_entries += [entry for entry in encoded if entry.old_index is None]
        if group.spans and group.extent and not group_entries:
            replacements.append((*group.extent, ""))
        else:
            replacements += replace_entries(group.spans, group_entries, join_string or "")
    return replacements


def is_single_line(tag: str) -> bool:
    """Return whether `tag` has no line break or other control character."""
    return not re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]", tag)
