"""A WordPress export (WXR). Posts are the items, and their `post_tag` terms are the tags."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect.spellings import decode_entities
from tagjax.io.edit_plan import EditPlan, ListEntry, Replacement, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.sources import Source
from tagjax.io.table import Table

_XML_START = re.compile(r"\s*<(\?xml|rss[\s>])")
_NAMESPACE = re.compile(r"wordpress\.org/export/")
# WordPress copies these from posts into its export, although XML forbids them.
_FORBIDDEN_CHARACTERS = re.compile("[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DISCARDED_STATUSES = ("trash", "auto-draft")
_CHUNK_LENGTH = 2**20
_CDATA = r"<!\[CDATA\[.*?\]\]>"
_MARKUP = re.compile(
    rf"(?s){_CDATA}|<!--.*?-->|(?P<start><item[\s/>])|(?P<end></item\s*>)"
    rf"|(?P<term><category(?:\s[^<>]*)?(?<!/)>)(?:{_CDATA}|[^<])*+</category\s*>"
)


class _PostType(NamedTuple):
    """The first of `tag_domains` is the one to write. WXR 1.0 calls it "tag"."""

    name: str
    tag_domains: tuple[str, ...]
    category_domain: str


# An export of WooCommerce products has no posts, so its products are the items.
_POST_TYPES = (
    _PostType("post", ("post_tag", "tag"), "category"),
    _PostType("product", ("product_tag",), "product_cat"),
)


class _Layout(NamedTuple):
    """`item_indices` has each row's index among all `<item>` elements."""

    post_type: _PostType
    item_indices: list[int]


def detect_format(source: Source) -> bool:
    """Return whether the file starts as XML. `read_table` refuses XML of any other kind."""
    return bool(_XML_START.match(source.text))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the posts, without pages, attachments and menus. See `Format.read_table`."""
    if not _NAMESPACE.search(source.text, 0, documents.SAMPLE_LENGTH):
        raise TagjaxError(
            f"{source.name} is XML, but not a WordPress export. Save its items as CSV or JSON."
        )
    posts: dict[str, dict[int, dict[str, Any]]] = {kind.name: {} for kind in _POST_TYPES}
    item_count = 0
    for item in _iterate_items(source):
        for post_type in _POST_TYPES:
            is_discarded = item.findtext("{*}status", "").strip() in _DISCARDED_STATUSES
            if item.findtext("{*}post_type", "").strip() == post_type.name and not is_discarded:
                posts[post_type.name][item_count] = _convert_item(item, post_type)
        item_count += 1
    post_type = next((kind for kind in _POST_TYPES if posts[kind.name]), _POST_TYPES[0])
    records = list(posts[post_type.name].values())
    if records and len(records) < item_count:
        logger.warning(
            f"{source.name}: read {format_count(len(records), post_type.name)}, and skipped "
            f"{item_count - len(records):,} pages, attachments, trashed posts and other records."
        )
    return documents.build_document_table(
        source,
        "WordPress export",
        records,
        format_row_location=lambda row: f"{post_type.name} {records[row]['id']}",
        layout=_Layout(post_type, list(posts[post_type.name])),
        can_store_tag=lambda tag: documents.is_single_line(tag) and "]]>" not in tag,
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> bytes:
    """Write one `<category>` element per tag. See `EditableFormat.edit_table`."""
    text = documents.get_editable_text(source)
    post_type, item_indices = table.layout
    items = _locate_items(text)
    elements = (match[0] for item in items for match in _select_tag_elements(item, post_type))
    slugs = _SlugRegistry(elements)
    replacements = []
    for row, entries in documents.get_list_edits(source, table, plan).items():
        replacements += _edit_item(text, items[item_indices[row]], entries, post_type, slugs)
    return source.encode_text(replace_spans(text, replacements))


def _iterate_items(source: Source) -> Iterator[ElementTree.Element]:
    """Yield each `<item>`, and free it afterwards. Expat fetches no external entity."""
    text = _FORBIDDEN_CHARACTERS.sub(" ", source.text).lstrip()
    parser: Any = ElementTree.XMLPullParser()
    try:
        for start in range(0, len(text), _CHUNK_LENGTH):
            parser.feed(text[start : start + _CHUNK_LENGTH])
            if start + _CHUNK_LENGTH >= len(text):
                parser.close()
            for _, element in parser.read_events():
                if element.tag == "item":
                    yield element
                    element.clear()
    except ElementTree.ParseError as error:
        raise TagjaxError(f"{source.name} is not valid XML ({error}). Export it again.") from error


def _convert_item(item: ElementTree.Element, post_type: _PostType) -> dict[str, Any]:
    terms = [(term.get("domain"), term.text or "") for term in item.findall("category")]
    categories = [name for domain, name in terms if domain == post_type.category_domain]
    return {
        "id": item.findtext("{*}post_id", ""),
        "title": decode_entities(item.findtext("title", "")),
        "text": item.findtext("{http://purl.org/rss/1.0/modules/content/}encoded", ""),
        "label": decode_entities(categories[0]) if categories else "",
        "tags": [name for domain, name in terms if domain in post_type.tag_domains],
        "categories": categories,
        "date": item.findtext("{*}post_date", ""),
    }


def _locate_items(text: str) -> list[list[re.Match[str]]]:
    """Return each item's `<category>` elements and then its end tag. ElementTree has no offsets."""
    items: list[list[re.Match[str]]] = []
    is_open = False
    for match in _MARKUP.finditer(text):
        if match["start"]:
            items.append([])
            is_open = True
        elif is_open and (match["term"] or match["end"]):
            items[-1].append(match)
            is_open = not match["end"]
    return items


def _select_tag_elements(matches: list[re.Match[str]], post_type: _PostType) -> list[re.Match[str]]:
    domain = re.compile(rf"""\sdomain=["']({"|".join(post_type.tag_domains)})["']""")
    return [match for match in matches if domain.search(match["term"] or "")]


class _SlugRegistry:
    """WordPress identifies a term by its slug on import, so each tag needs one of its own."""

    def __init__(self, elements: Iterable[str]) -> None:
        self._slugs_by_tag = {}
        for element in sorted(set(elements)):
            term = ElementTree.fromstring(_FORBIDDEN_CHARACTERS.sub(" ", element))
            tag = decode_entities(term.text or "").casefold()
            self._slugs_by_tag[tag] = quote(term.get("nicename", ""), safe="%")
        self._used_slugs = set(self._slugs_by_tag.values())

    def assign_slug(self, tag: str) -> str:
        """Return the slug that `tag` has in the export, or else a new one: "C#" may get "c-2"."""
        if not self._slugs_by_tag.get(tag.casefold()):
            unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", tag.lower()))
            words = re.findall(r"\w+", unicodedata.normalize("NFC", unaccented)) or ["tag"]
            base = quote("-".join(words)).lower()
            candidates = (f"{base}-{number}" if number > 1 else base for number in count(1))
            slug = next(slug for slug in candidates if slug not in self._used_slugs)
            self._slugs_by_tag[tag.casefold()] = slug
            self._used_slugs.add(slug)
        return self._slugs_by_tag[tag.casefold()]


def _edit_item(
    text: str,
    matches: list[re.Match[str]],
    entries: list[ListEntry],
    post_type: _PostType,
    slugs: _SlugRegistry,
) -> list[Replacement]:
    def encode_tag(tag: str) -> str:
        slug = slugs.assign_slug(tag)
        domain = post_type.tag_domains[0]
        return f'<category domain="{domain}" nicename="{slug}"><![CDATA[{tag}]]></category>'

    groups = [
        TagGroup([match.span()], (_skip_space_backwards(text, match.start()), match.end()))
        for match in _select_tag_elements(matches, post_type)
    ]
    replacements = documents.edit_tag_groups(groups, entries, encode_tag)
    *terms, end_tag = matches
    anchor = terms[-1] if terms else end_tag
    indentation = text[_skip_space_backwards(text, anchor.start()) : anchor.start()]
    offset = anchor.end() if terms else anchor.start() - len(indentation)
    indentation += "" if terms else "\t"
    added = (indentation + encode_tag(tag) for tag in documents.select_added_tags(entries))
    return [*replacements, (offset, offset, "".join(added))]


def _skip_space_backwards(text: str, offset: int) -> int:
    while text[offset - 1].isspace():
        offset -= 1
    return offset
