"""From the rows of a vocabulary to its entries: finding the header, and the role of each column."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tagjax.data.vocabulary import UNSPECIFIED_LANGUAGE, VocabularyEntry
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect.headers import split_header
from tagjax.io.table import format_cell

Rows = Sequence[tuple[int, list[str]]]
"""The rows that are not blank: each one's line number, and its trimmed cells."""

URI = re.compile(r"<?(?:[a-z][a-z0-9+.-]*://|urn:)\S+", re.IGNORECASE)

_ROWS_SEARCHED = 10
_NOUN = r"(?:tag|label|name|term|subject|keyword|topic|concept|descriptor|heading|category)s?"
# Patterns of whole headers, as `split_header` writes them. The first that matches decides.
_HEADER_PATTERNS = {
    "id": rf"(?:{_NOUN} )?(?:id|uri|iri|identifier)s?",
    "notation": rf"(?:{_NOUN} )?(?:notation|code)s?",
    "alternative": rf"(?:skos )?(?:alt(?:ernat(?:e|ive))?|hidden|other) ?{_NOUN}|synonym[es]?|"
    r"alias(?:es)?|variants?|alternatives?|used for",
    "label": rf"(?:skos )?(?:(?:pref(?:erred)?|allowed|{_NOUN}) ?)?{_NOUN}|title|categories|"
    r"vocabulary|schlagwort(?:er|e)?|bezeichnung|libelle|mots? cles?|etiquetas?",
}
_LANGUAGE_SUFFIX = re.compile(
    r"(?:^|[\s_@.:(\[-]+)([a-z]{2,3})(?:[-_](?:[a-z]{2}|[a-z]{4}|\d{3}))?[)\]]?$", re.IGNORECASE
)
# Short words that end a header and are not language codes.
_NOT_LANGUAGES = frozenset({"id", "uri", "iri", "url", "key", "tag", "num", "nr", "use", "old"})
CODE = re.compile(r"\S*\d\S*")
_NUMBER = re.compile(r"[\d.,'\s%]*")


class _Role(NamedTuple):
    """`kind` is a key of `_HEADER_PATTERNS`, or "" for a column that is not read."""

    kind: str
    language: str = UNSPECIFIED_LANGUAGE


_UNUSED, _ID, _LABEL, _NOTATION = _Role(""), _Role("id"), _Role("label"), _Role("notation")


def find_header(rows: Rows) -> int | None:
    """Return the index of the header among `rows`, or None if they have none.

    A header names an id or a label column. Title rows may precede it. A tag may itself be called
    "name" or "category", so a header of one cell must be first or follow a blank line.
    """
    top_rows = [[cell for cell in cells if cell] for _, cells in rows[:_ROWS_SEARCHED]]
    is_list = all(len(cells) == 1 for cells in top_rows)
    for index, cells in enumerate(top_rows):
        # "Topic 1" and "tag7" are data.
        kinds = [_parse_header(cell).kind for cell in cells if not any(map(str.isdigit, cell))]
        if not {"id", "label", "bare language"} & set(kinds) or any(map(URI.match, cells)):
            continue
        known_count = sum(map(bool, kinds))
        if is_list:
            follows_title = index == 1 and rows[1][0] > rows[0][0] + 1
            is_header = kinds != ["bare language"] and (index == 0 or follows_title)
        elif known_count == len(cells) > 1:
            is_header = set(kinds) != {"bare language"} and (index == 0 or len(set(kinds)) > 1)
        else:
            is_first_full_row = all(len(earlier) == 1 for earlier in top_rows[:index])
            has_body = len(cells) > 1 and index + 1 < len(rows)
            has_codes = CODE.fullmatch(cells[0]) or any(map(_NUMBER.fullmatch, cells))
            has_name = bool({"id", "label"} & set(kinds))
            is_header = is_first_full_row and has_body and has_name and not has_codes
        if is_header:
            return index
    return None


def convert_rows(rows: Rows, name: str, row_noun: str) -> Iterator[VocabularyEntry]:
    """Convert the rows of a file.

    Args:
        rows: the rows. Without a header, the columns are the id, the label and the notation.
        name: the file's name, for messages.
        row_noun: "line" or "row", for messages.

    Yields:
        The entries.

    Raises:
        TagjaxError: a row has more cells than the header.
    """
    header_index = find_header(rows)
    if header_index is None:
        body = [cells for _, cells in _skip_rows_above_uris(rows, name, row_noun)]
        yield from _build_entries(body, _infer_roles(body), name)
        return
    header_number, headers = rows[header_index]
    if sum(map(bool, headers)) == 1:
        header = "".join(headers)
        logger.warning(f"{name}, {row_noun} {header_number}: {header!r} is a header, not a tag.")
    for number, cells in rows[header_index + 1 :]:
        if any(cells[len(headers) :]):
            raise TagjaxError(
                f"{name}, {row_noun} {number}: {format_count(len(cells), 'cell')} where the header "
                f"has {len(headers)}. Put quotes round any cell that holds the delimiter."
            )
    body = [cells for _, cells in rows[header_index + 1 :] if cells != headers]
    yield from _build_entries(body, _assign_roles(headers, body), name)


def convert_records(records: Sequence[Mapping[Any, Any]], name: str) -> Iterator[VocabularyEntry]:
    """Convert `records`, dicts whose keys are headers. `name` is the subject of messages."""

    def format_value(value: Any) -> str:
        parts = value if isinstance(value, list | tuple) else [value]
        # The final bar shows that commas are part of the labels.
        suffix = "|" if parts is value else ""
        return "|".join(map(format_cell, parts)).strip() + suffix

    keys = list(dict.fromkeys(key for record in records for key in record))
    body = [[format_value(record.get(key)) for key in keys] for record in records]
    roles = _assign_roles(list(map(str, keys)), body)
    if not {"id", "label"} & {role.kind for role in roles}:
        raise TagjaxError(f"{name} has none of the keys id, uri, label and name, only {keys}.")
    return _build_entries(body, roles, name)


def _skip_rows_above_uris(rows: Rows, name: str, row_noun: str) -> Rows:
    """If all later rows have a URI, the first few are a title or a header in unknown words."""
    has_uri = [any(map(URI.match, cells)) for _, cells in rows]
    start = has_uri.index(True) if any(has_uri) else 0
    if not (0 < start <= min(_ROWS_SEARCHED, len(rows) - start) and all(has_uri[start:])):
        return rows
    logger.warning(f"{name}: skipped the title or header above {row_noun} {rows[start][0]}.")
    return rows[start:]


def _parse_header(header: str) -> _Role:
    def match_kind(text: str) -> str:
        words = " ".join(split_header(text))
        return next(
            (k for k, pattern in _HEADER_PATTERNS.items() if re.fullmatch(pattern, words)), ""
        )

    kind = match_kind(header)
    suffix = _LANGUAGE_SUFFIX.search(header)
    if kind or not suffix or suffix[1].lower() in _NOT_LANGUAGES:
        return _Role(kind)
    if not suffix.start():  # a bare code, such as "de"; "no" is a row number
        is_code = len(suffix[1]) == 2 and suffix[1].lower() != "no"
        return _Role("bare language", suffix[1].lower()) if is_code else _UNUSED
    kind = match_kind(header[: suffix.start()])
    return _Role(kind, suffix[1].lower()) if kind in ("label", "alternative") else _UNUSED


def _assign_roles(headers: Sequence[str], body: Sequence[list[str]]) -> list[_Role]:
    roles = [_parse_header(header) for header in headers]
    roles = [
        role._replace(kind="label") if role.kind == "bare language" else role for role in roles
    ]
    # A column of URIs holds the ids, whatever its header and that of any other column.
    uri_columns = [index for index, cell in enumerate(body[0] if body else ()) if URI.match(cell)]
    id_columns = [index for index, role in enumerate(roles) if role == _ID]
    preferred = [index for index in id_columns if index in uri_columns]
    named_uris = [index for index in uri_columns if index < len(roles) and roles[index].kind]
    code_columns = [index for index, role in enumerate(roles) if role == _NOTATION]
    candidates = preferred + id_columns + named_uris + uri_columns[:1] * (0 in uri_columns)
    roles = [_UNUSED if role == _ID else role for role in roles]
    for index in (candidates + code_columns)[:1]:
        roles[index] = _ID
    return roles


def _infer_roles(body: Sequence[list[str]]) -> list[_Role]:
    """Annif's order is id, label, notation. A list may also have counts beside its tags."""
    width = max(map(len, body), default=0)
    columns = [[cells[index] for cells in body if index < len(cells)] for index in range(width)]
    filled = [index for index, column in enumerate(columns) if any(column)]
    if len(filled) > 1 and all(map(_NUMBER.fullmatch, columns[filled[1]])):
        filled = filled[:1]
    elif len(filled) > 1 and URI.match(columns[filled[1]][0]):
        filled[:2] = filled[1], filled[0]
    roles = [_UNUSED] * width
    for index, role in zip(filled, (_ID, _LABEL, _NOTATION), strict=False):
        roles[index] = role
    return roles


def _build_entries(
    body: Sequence[list[str]], roles: Sequence[_Role], name: str
) -> Iterator[VocabularyEntry]:
    indices: dict[str, list[int]] = {kind: [] for kind in (*_HEADER_PATTERNS, "")}
    for index, role in enumerate(roles):
        indices[role.kind].append(index)
    rows = [cells + [""] * (len(roles) - len(cells)) for cells in body]
    splitters = {index: _select_splitter(rows, index) for index in indices["alternative"]}
    has_labels = any(cells[index] for cells in rows for index in indices["label"])
    deprecated_count = 0
    for cells in rows:
        labels = [
            (roles[index].language, cells[index]) for index in indices["label"] if cells[index]
        ]
        entry_id = "".join(cells[index] for index in indices["id"])
        if labels and entry_id.startswith("<") and entry_id.endswith(">"):
            entry_id = entry_id[1:-1]
        if has_labels and not labels and URI.match(entry_id):  # Annif's mark of deprecation
            deprecated_count += 1
            continue
        yield VocabularyEntry(
            entry_id or next((label for _, label in labels), ""),
            labels,
            [
                label
                for index, splitter in splitters.items()
                for label in splitter.split(cells[index])
            ],
            next((cells[index] for index in indices["notation"]), ""),
        )
    log_deprecated_count(name, deprecated_count)


def log_deprecated_count(name: str, count: int) -> None:
    """Report that `count` entries of the file `name` were skipped, unless it is 0."""
    if count:
        logger.warning(f"{name}: skipped {format_count(count, 'deprecated tag')}.")


def _select_splitter(rows: Sequence[list[str]], index: int) -> re.Pattern[str]:
    """Commas separate alternative labels only in a column that has no stronger separator."""
    text = "".join(cells[index] for cells in rows)
    separator = next((character for character in "|\n;" if character in text), ",")
    return re.compile(f"[{separator}\n]")
