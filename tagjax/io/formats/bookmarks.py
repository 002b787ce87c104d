"""Bookmarks in the HTML format of browsers, Pinboard and Pocket. Each link is an item."""

import html
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from html.parser import HTMLParser

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.detect.spellings import decode_entities
from tagjax.io.edit_plan import EditPlan, Span, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.sources import Source
from tagjax.io.table import Table

_HTML_START = re.compile(
    r"(?i)\s*<(!doctype (netscape|html)|html[\s>]|dl>|meta |!-- this is an au)"
)
_BOOKMARK_MARKUP = re.compile(r"(?i)<!doctype netscape|<dt>\s*<a\s|\stags=[\"']")
_ATTRIBUTE = re.compile(r"""([^\s=/>]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]*)))?""")
_STRUCTURAL_ELEMENTS = ("a", "dd", "dt", "dl", "h3", "hr", "li")


@dataclass
class _Link:
    """`start_tag` has the offsets of `<A ...>`; `title` and `description` are pieces of text."""

    start_tag: Span
    url: str
    folder: str
    title: list[str] = field(default_factory=list)
    description: list[str] = field(default_factory=list)


class _LinkCollector(HTMLParser):
    """The format never closes DT or DD, so a tree builder would nest each link in the last."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.links: list[_Link] = []
        self._line_starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._folder_stack: list[str] = []
        self._folder_name: list[str] = []
        self._text_pieces: list[str] = []  # where the current text belongs
        self._follows_link = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag not in _STRUCTURAL_ELEMENTS:
            self._text_pieces.append(" ")
            return
        self._text_pieces = []
        if tag == "a":
            line_number, column = self.getpos()
            start = self._line_starts[line_number - 1] + column
            end = start + len(self.get_starttag_text() or "")
            folder = self._folder_stack[-1] if self._folder_stack else ""
            url = dict(attrs).get("href") or ""
            self.links.append(_Link((start, end), url, folder, self._text_pieces))
        elif tag == "dd" and self._follows_link:  # after a heading, it describes the folder
            self._text_pieces = self.links[-1].description
        elif tag == "h3":
            self._folder_name = self._text_pieces
        elif tag == "dl":
            self._folder_stack.append("".join(self._folder_name))
        self._follows_link = tag == "a"

    def handle_endtag(self, tag: str) -> None:
        if tag in _STRUCTURAL_ELEMENTS:
            self._text_pieces = []
        if tag == "dl" and self._folder_stack:
            self._folder_stack.pop()

    def handle_data(self, data: str) -> None:
        self._text_pieces.append(data)


def detect_format(source: Source) -> bool:
    """Return whether the file starts as HTML. `read_table` refuses a page that has no bookmarks."""
    return source.suffix != ".md" and bool(_HTML_START.match(source.text))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the links, whose ids are their positions. See `Format.read_table`."""
    text = source.text
    if not _BOOKMARK_MARKUP.search(text):
        raise TagjaxError(f"{source.name} is an HTML page, not a bookmarks export. Save it as CSV.")
    collector = _LinkCollector(text)
    collector.feed(text)
    collector.close()
    links = collector.links
    records = [
        {
            "title": "".join(link.title),
            "text": "".join(link.description),
            "tags": [
                decode_entities(text[start:end]) for start, end in _locate_tags(text, link)[1]
            ],
            "url": link.url,
            "folder": link.folder,
        }
        for link in links
    ]
    return documents.build_document_table(
        source,
        "browser bookmarks",
        records,
        format_row_location=lambda row: documents.format_line_number(text, links[row].start_tag[0]),
        layout=links,
        can_store_tag=lambda tag: documents.is_single_line(tag) and "," not in tag,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Edit each link's TAGS attribute, or append one. See `EditableFormat.edit_table`."""
    text = documents.get_editable_text(source)
    replacements = []
    for row, entries in documents.get_list_edits(source, table, plan).items():
        link = table.layout[row]
        attribute, spans = _locate_tags(text, link)
        if spans and attribute and attribute[4] is None:
            group = TagGroup(spans)
            join_string = documents.get_join_string(text, group, ",")
            replacements += documents.edit_tag_groups([group], entries, html.escape, join_string)
            continue
        value = ",".join(html.escape(entry.tag) for entry in entries)
        if attribute:  # empty, or without quotes
            replacements.append((attribute.end(1), attribute.end(), f'="{value}"'))
        else:
            end = link.start_tag[1] - 1
            replacements.append((end, end, f' TAGS="{value}"'))
    return source.encode_text(replace_spans(text, replacements))


def _locate_tags(text: str, link: _Link) -> tuple[re.Match[str] | None, list[Span]]:
    """Return the TAGS attribute of a link, and the offsets of each tag in its value."""
    for attribute in _ATTRIBUTE.finditer(text, *link.start_tag):
        if attribute[1].lower() == "tags":
            value_group = attribute.lastindex or 1
            spans = documents.split_span(text, attribute.span(value_group), ",")
            return attribute, spans if value_group > 1 else []
    return None, []
