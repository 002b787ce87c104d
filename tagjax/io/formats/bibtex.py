"""BibTeX and BibLaTeX. An entry is an item, its key is the id, and its keywords are the tags."""

import logging
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.detect import cells
from tagjax.io.edit_plan import EditPlan, ListEntry, Replacement, Span, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.formats.latex import decode_latex, encode_latex, find_top_level
from tagjax.io.sources import Source
from tagjax.io.table import Table

_ENTRY_START = re.compile(r"\s*@[A-Za-z]+\s*[{(]")
_PREAMBLE_LINE_COUNT = 3  # Scopus and Mendeley write up to this many lines before the first entry
# The first of these that an entry has holds its tags.
_TAG_FIELDS = ("keywords", "keyword", "author_keywords", "mendeley-tags", "tags")
# The other columns, and their fields.
_FIELDS_BY_HEADER = {"title": "title", "text": "abstract", "year": "year", "groups": "groups"}
_MAX_EXPANSION_LENGTH = 10_000
# A comma between digits is part of a name, such as 1,3-butadiene.
_COMMA = r"(?<!\d),|,(?!\d{1,3}(?!\d))"


class _Field(NamedTuple):
    """The offsets are those of the name, and of the value with its braces or quotes."""

    name: str
    name_span: Span
    value_span: Span


class _Entry(NamedTuple):
    """`tag_spans` has the inside of each tag field, and `groups` the tags in each."""

    span: Span
    fields: list[_Field]
    tag_spans: list[Span]
    groups: list[TagGroup]
    delimiter: str


def detect_format(source: Source) -> bool:
    """Return whether the name ends in .bib, or an entry starts within the first lines."""
    lines = [line for line in documents.get_sample_lines(source) if not line.startswith("%")]
    first_lines = lines[: _PREAMBLE_LINE_COUNT + 1]
    has_entry = any(map(_ENTRY_START.match, first_lines))
    is_table = source.suffix in (".csv", ".tsv", ".md")
    return source.suffix in (".bib", ".bibtex") or (has_entry and not is_table)


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the entries. See `Format.read_table`.

    A library is collected from many publishers, so the keyword separator is chosen per entry.
    """
    text = source.text
    strings: dict[str, str] = {}
    entries, records = [], []
    for block, start in _iterate_blocks(source):
        if block.raw[:7].lower() == "@string":
            strings[block.key.lower()] = _expand_value(block.value, strings)
            continue
        entry = _locate_entry(text, block, start, options.tag_separator)
        values = {field.name: text[slice(*field.value_span)] for field in reversed(entry.fields)}
        record: dict[str, Any] = {"id": block.key}
        for header, name in _FIELDS_BY_HEADER.items():
            if name in values:
                record[header] = decode_latex(_expand_value(values[name], strings))
        spans = (span for group in entry.groups for span in group.spans)
        record["tags"] = [decode_latex(text[start:end]) for start, end in spans]
        entries.append(entry)
        records.append(record)
    return documents.build_document_table(
        source,
        "BibTeX",
        records,
        format_row_location=lambda row: documents.format_line_number(text, entries[row].span[0]),
        layout=entries,
        can_store_tag=_can_store_tag,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Edit keyword fields, or add one as an entry's last field. See `EditableFormat`."""
    text, entries = documents.get_editable_text(source), table.layout
    default_join = _find_default_join(text, entries)
    newline = documents.detect_newline(text)
    replacements = []
    for row, new_list in documents.get_list_edits(source, table, plan).items():
        replacements += _edit_entry(text, entries[row], new_list, default_join, newline)
    return source.encode_text(replace_spans(text, replacements))


def _iterate_blocks(source: Source) -> Iterator[tuple[Any, int]]:
    """Yield each entry and @string with its offset."""
    from bibtexparser import model
    from bibtexparser.splitter import Splitter

    logging.getLogger("bibtexparser").setLevel(logging.ERROR)
    offset = 0
    blocks: list[Any] = Splitter(source.text).split().blocks
    for block in blocks:
        start = source.text.index(block.raw, offset)
        offset = start + len(block.raw)
        while isinstance(block, model.DuplicateBlockKeyBlock | model.DuplicateFieldKeyBlock):
            block = block.ignore_error_block
        if isinstance(block, model.ParsingFailedBlock):
            location = documents.format_line_number(source.text, start)
            raise TagjaxError(
                f"{source.name}, {location}: this BibTeX entry is malformed. Check its braces, and "
                "the commas after its key and between its fields."
            )
        if isinstance(block, model.Entry | model.String):
            yield block, start


def _locate_entry(text: str, block: Any, start: int, separator: str | None) -> _Entry:
    fields = []
    offset = start + block.raw.find(",") + 1
    for field in block.fields:
        name_end = text.index(field.key, offset) + len(field.key)
        name = (field.key.split() or [""])[-1]  # a comment line may precede the name
        value_start = text.index(field.value, text.index("=", name_end) + 1)
        offset = value_start + len(field.value)
        fields.append(_Field(name.lower(), (name_end - len(name), name_end), (value_start, offset)))
    names = {field.name for field in fields}
    tag_field = next((name for name in _TAG_FIELDS if name in names), None)
    tag_spans = [_strip_enclosure(text, f.value_span) for f in fields if f.name == tag_field]
    if separator is not None:
        delimiter = cells.get_delimiter(cells.parse_separator_option(separator))
    elif "interhash" in names:  # BibSonomy separates tags by spaces
        delimiter = " "
    else:
        present = (d for d in ";,\n\r" if any(find_top_level(text, span, d) for span in tag_spans))
        delimiter = next(present, ",")
    pattern = {",": _COMMA, " ": r"\s", cells.NONE: "(?!)"}.get(delimiter, re.escape(delimiter))
    groups = [
        TagGroup(documents.select_between(text, span, find_top_level(text, span, pattern)))
        for span in tag_spans
    ]
    return _Entry((start, start + len(block.raw)), fields, tag_spans, groups, delimiter)


def _strip_enclosure(text: str, span: Span) -> Span:
    start, end = span
    if text[start : start + 1] not in ("{", '"') or end - start < 2:
        return span
    inner = text[start + 1 : end - 1]
    # Web of Science doubles the braces. Around a single tag, they protect its comma instead.
    is_braced = inner.startswith("{") and inner.endswith("}") and ";" in inner
    is_doubled = is_braced and not find_top_level(inner, (0, len(inner)), "[^{}]")
    return (start + 2, end - 2) if is_doubled else (start + 1, end - 1)


def _expand_value(value: str, strings: dict[str, str]) -> str:
    """Remove the braces or quotes, and resolve @string names and concatenation with #."""
    gaps, is_quoted = [], False
    for start, end in find_top_level(value, (0, len(value)), '["#]') if "#" in value else ():
        is_quoted ^= value[start] == '"'
        if value[start] == "#" and not is_quoted:
            gaps.append((start, end))
    parts = [value[slice(*span)] for span in documents.select_between(value, (0, len(value)), gaps)]
    expanded = [
        part[1:-1] if part[0] in '{"' else strings.get(part.lower(), part) for part in parts
    ]
    # Strings that each concatenate the previous one twice would grow exponentially.
    return "".join(expanded)[: len(value) + _MAX_EXPANSION_LENGTH]


def _find_default_join(text: str, entries: list[_Entry]) -> str:
    for entry in entries:
        if entry.delimiter in ",;" and entry.groups and len(entry.groups[-1].spans) > 1:
            return documents.get_join_string(text, entry.groups[-1], f"{entry.delimiter} ")
    return ", "


def _edit_entry(
    text: str, entry: _Entry, new_list: list[ListEntry], default_join: str, newline: str
) -> list[Replacement]:
    has_several = any(len(group.spans) > 1 for group in entry.groups)
    if entry.delimiter == "," and not has_several:
        join_string = default_join
    else:
        own_join = {"\n": newline, "\r": newline, " ": " "}.get(
            entry.delimiter, f"{entry.delimiter} "
        )
        join_string = (
            documents.get_join_string(text, entry.groups[-1], own_join)
            if entry.groups
            else own_join
        )

    def encode_tag(tag: str) -> str:
        needs_braces = "," in tag or (entry.delimiter == " " and " " in tag)
        return f"{{{encode_latex(tag)}}}" if needs_braces else encode_latex(tag)

    if len(new_list) == 1:
        # Without a semicolon left in the field, a bare comma would be read as the separator.
        new_list = [new._replace(is_renamed=new.is_renamed or "," in new.tag) for new in new_list]
    if entry.groups and entry.groups[-1].spans:
        return documents.edit_tag_groups(entry.groups, new_list, encode_tag, join_string)
    replacements = documents.edit_tag_groups(entry.groups, new_list, encode_tag)
    added = join_string.join(map(encode_tag, documents.select_added_tags(new_list)))
    if entry.groups:
        return [*replacements, (*entry.tag_spans[-1], added)]
    return [_append_field(text, entry, added, newline)]


def _append_field(text: str, entry: _Entry, value: str, newline: str) -> Replacement:
    """Add a keywords field with the indentation, alignment and quoting of the other fields."""
    if not entry.fields:
        end = entry.span[0] + len(text[entry.span[0] : entry.span[1] - 1].rstrip(", \t\r\n"))
        return (end, end, f",{newline}  keywords = {{{value}}}")
    last = entry.fields[-1]
    before_name = text[entry.span[0] : last.name_span[0]]
    indentation = before_name[len(before_name.rstrip(" \t")) :]
    if before_name.rstrip(" \t").endswith(("\n", "\r")):
        indentation = newline + indentation
    name = "Keywords" if text[last.name_span[0]].isupper() else "keywords"
    padding, _, after_equals = text[last.name_span[1] : last.value_span[0]].partition("=")
    widths = {field.value_span[0] - field.name_span[0] for field in entry.fields}
    if len(widths) == 1 and len({len(field.name) for field in entry.fields}) > 1:
        padding = " " * max(len(last.name) + len(padding) - len(name), 1)
    first_characters = {text[field.value_span[0]] for field in entry.fields}
    enclosed = f'"{value}"' if first_characters & set('{"') == {'"'} else f"{{{value}}}"
    end = last.value_span[1]
    return (end, end, f",{indentation}{name}{padding}={after_equals}{enclosed}")


def _can_store_tag(tag: str) -> bool:
    is_plain = documents.is_single_line(tag) and not re.search(r"[{}\\;]", tag)
    return is_plain and decode_latex(encode_latex(tag)) == tag
