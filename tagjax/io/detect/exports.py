"""The tables that well-known programs export. Their headers fix roles that a guess could miss."""

from typing import NamedTuple

from tagjax.io.detect.cells import COMMA_SPACE
from tagjax.io.detect.headers import split_header
from tagjax.io.table import Column, Table


class Export(NamedTuple):
    """The layout of one program's export. Headers are written as `split_header` returns them.

    Attributes:
        signature: the headers that identify the export; "a|b" accepts either.
        roles: for each role, its headers in order of preference, separated by "|".
        separator: the separator that the program writes in tag cells, if it is fixed.
    """

    signature: tuple[str, ...]
    roles: dict[str, str]
    separator: str | None = None

    def get_separator(self, header: str) -> str | None:
        """Return `separator` if `header` is one of this export's tag columns, and else None."""
        is_tag_column = " ".join(split_header(header)) in self.roles["tags"].split("|")
        return self.separator if is_tag_column else None


SHOPIFY = Export(
    ("handle", "title", "tags", "vendor|option name|variant sku|body html"),
    {"id": "handle", "title": "title", "text": "body html|description", "tags": "tags"},
    ",",
)
WOOCOMMERCE = Export(
    ("id", "type", "sku", "name", "tags", "regular price|published|parent"),
    {"id": "id", "title": "name", "text": "description|short description", "tags": "tags"},
    ",",
)
ZOTERO = Export(
    ("key", "item type", "manual tags"),
    {"id": "key", "title": "title", "text": "abstract note", "tags": "manual tags|automatic tags"},
    ";",
)
JIRA = Export(
    ("summary|zusammenfassung", "issue key|issue type|work item key|work type|vorgangsschlussel"),
    {
        "id": "issue key|work item key|key|vorgangsschlussel",
        "title": "summary|zusammenfassung",
        "text": "description|beschreibung",
        "tags": "labels|stichworter",
    },
)
# ID is Keywords Plus, which Clarivate generates; DE holds the authors' keywords.
WEB_OF_SCIENCE_CODES = Export(
    ("pt|au", "ti", "ut|so", "de|id|ab"),
    {"id": "ut", "title": "ti", "text": "ab", "tags": "de"},
    ";",
)
WEB_OF_SCIENCE_NAMES = Export(
    ("article title", "author keywords", "keywords plus"),
    {"id": "ut unique wos id", "title": "article title", "tags": "author keywords"},
    ";",
)
SCOPUS = Export(
    ("eid", "title", "author keywords"),
    {"id": "eid", "title": "title", "tags": "author keywords|index keywords"},
    ";",
)
GOODREADS = Export(
    ("book id", "bookshelves", "exclusive shelf"),
    {"id": "book id", "text": "my review", "tags": "bookshelves"},
    COMMA_SPACE,
)
_EXPORTS = (
    *(SHOPIFY, WOOCOMMERCE, ZOTERO, JIRA, SCOPUS, GOODREADS),
    *(WEB_OF_SCIENCE_CODES, WEB_OF_SCIENCE_NAMES),
)


def identify_export(table: Table) -> Export | None:
    """Return the first known export whose signature is among the headers of `table`, or None."""
    headers = {_normalize_header(column) for column in table.columns}
    for export in _EXPORTS:
        if all(headers.intersection(choices.split("|")) for choices in export.signature):
            return export
    return None


def find_export_columns(table: Table, choices: str) -> list[Column]:
    """Return the columns of the first header that has a filled cell, or else of the first present.

    Args:
        table: the export.
        choices: normalized headers in order of preference, separated by "|".
    """
    groups = [
        [column for column in table.columns if _normalize_header(column) == header]
        for header in choices.split("|")
    ]
    present = [group for group in groups if group]
    filled = [group for group in present if any(column.filled().any() for column in group)]
    return (filled or present or [[]])[0]


def _normalize_header(column: Column) -> str:
    return " ".join(split_header(column.header))
