"""The YAML or TOML front matter of a Markdown note, with the offsets of its tags.

Only the value of each requested key is parsed, because real notes often have invalid YAML in
another key, such as a template placeholder or a title with a colon. TOML strings and arrays of
them are valid YAML too.
"""

import json
import re
from typing import Any, NamedTuple

from tagjax.io.edit_plan import ListEntry, Replacement, Span
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup

BLOCK, FLOW, COMMAS, SPACES, SINGLE, EMPTY = "block", "flow", "commas", "spaces", "single", "empty"

_TAG_KEYS = ("tags", "tag", "keywords")
_OPENING = re.compile(r"\s*?(?<![^\r\n])(---|\+\+\+)[ \t]*(?:\r\n|\r|\n)")
_YAML_VALUE = r"[ \t]*:((?:[^\r\n]*(?:[\r\n]+(?=[ \t\]#-]))?)*+)"
_TOML_VALUE = r"""[ \t]*=(\s*\[(?:"(?:[^"\\]|\\.)*+"|'[^']*'|[^\]"'])*+\]|[^\r\n]*)"""
# People write "tags: #a #b" and "- #a", where YAML would see a comment.
_HASHTAG_RUN = re.compile(r"(?:\A|(?<=[\r\n])[ \t]*+-|[\[,])(?:[ \t]*+#[^\s#,\]]++)++")
_HASH_PLACEHOLDER = "\ue000"
_DUMMY_KEY = "key: "  # a value is parsed as that of a one-key mapping
_NULL_SPELLINGS = ("", "~", "null", "Null", "NULL")
# Unquoted, these would be read as another type or as syntax.
_PLAIN_TAG = re.compile(r"(?!(?i:true|false|yes|no|on|off|null|y|n)$)[^\W\d][\w /+.&'()-]*(?<! )")


class FrontMatter(NamedTuple):
    """The front matter of a note.

    Attributes:
        span: the offsets of the lines between the two fences.
        body_start: the offset after the closing fence.
        is_toml: whether the fences are "+++".
    """

    span: Span
    body_start: int
    is_toml: bool


class TagField(NamedTuple):
    """The tags in a note's front matter.

    Attributes:
        style: BLOCK ("- a"), FLOW ("[a, b]"), COMMAS ("a, b"), SPACES ("a b"), SINGLE or EMPTY.
        tags: the tags, without a leading "#".
        groups: their offsets. A BLOCK list has one group per line.
        value: the offsets of the whole value.
    """

    style: str
    tags: list[str]
    groups: list[TagGroup]
    value: Span


def find_front_matter(text: str) -> FrontMatter | None:
    """Return the front matter of the note `text`, or None. A horizontal rule is not a fence."""
    opening = _OPENING.match(text)
    if not opening:
        return None
    fence = r"\+\+\+" if opening[1] == "+++" else r"(?:---|\.\.\.)"
    closing_pattern = re.compile(rf"(?<=[\r\n]){fence}[ \t]*(?:\r\n|\r|\n|\Z)")
    closing = closing_pattern.search(text, opening.end())
    if not closing:
        return None
    content = text[opening.end() : closing.start()]
    if content.strip() and not re.search(r"(?<![^\r\n])[^\s:=][^\r\n:=]*[:=]", content):
        return None
    return FrontMatter((opening.end(), closing.start()), closing.end(), opening[1] == "+++")


def read_string(text: str, front_matter: FrontMatter, key: str) -> str:
    """Return the string under `key`, or "" if the key is absent or holds a list."""
    span = _locate_value(text, front_matter, key)
    if span is None:
        return ""
    try:
        node = _compose(text[slice(*span)])
    except ValueError:
        return text[slice(*span)].strip()
    return node.value if isinstance(node.value, str) and not _is_null(node) else ""


def read_tag_field(text: str, front_matter: FrontMatter) -> TagField | None:
    """Parse the value of `tags`, or else of `tag` or `keywords`.

    Returns:
        The field, or None if the front matter has none of these keys.

    Raises:
        ValueError: if the value is neither a string nor a list of strings.
    """
    spans = (_locate_value(text, front_matter, key) for key in _TAG_KEYS)
    span = next(filter(None, spans), None)
    if span is None:
        return None
    fragment = _HASHTAG_RUN.sub(
        lambda run: run[0].replace("#", _HASH_PLACEHOLDER), text[slice(*span)]
    )
    node = _compose(fragment)
    value = _get_span(node, span[0])
    if _is_null(node):
        return TagField(EMPTY, [], [], value)
    if isinstance(node.value, str):
        return _read_scalar(text, node, value)
    if node.id != "sequence" or any(entry.id != "scalar" for entry in node.value):
        raise ValueError("its tags are not a list of strings")
    entries = [entry for entry in node.value if not _is_null(entry)]
    tags = [_strip_hash(entry.value) for entry in entries]
    entry_spans = [_get_span(entry, span[0]) for entry in entries]
    if node.flow_style:
        return TagField(FLOW, tags, [TagGroup(entry_spans)], value)
    groups = [TagGroup([span], _extend_to_lines(text, span)) for span in entry_spans]
    if not groups:  # a template leaves "tags:" and one bare dash
        return TagField(EMPTY, [], [], (span[0], _get_span(node.value[-1], span[0])[1]))
    return TagField(BLOCK, tags, groups, value)


def edit_tag_field(
    text: str, field: TagField, entries: list[ListEntry], is_toml: bool
) -> list[Replacement]:
    """Give a field that is not EMPTY the tags `entries`, in its own style where they allow it.

    Args:
        text: the note.
        field: its tag field.
        entries: the field's new list, whose `old_index` counts within `field.tags`.
        is_toml: whether every string needs quotes.
    """
    spans = [span for group in field.groups for span in group.spans]
    quotes = {text[start] for start, _ in spans}
    quote = quotes.pop() if quotes in ({'"'}, {"'"}) else '"' * is_toml

    def encode(tag: str) -> str:
        return encode_tag(tag, quote)

    if field.style == BLOCK:
        replacements = documents.edit_tag_groups(field.groups, entries, encode)
        start, end = _extend_to_lines(text, spans[-1])
        prefix, newline = get_block_prefix(text, field), documents.detect_newline(text[start:end])
        lines = (prefix + encode(tag) + newline for tag in documents.select_added_tags(entries))
        return [*replacements, (end, end, "".join(lines))]
    if field.style == FLOW and spans and entries:
        join_string = documents.get_join_string(text, field.groups[0], ", ")
        return documents.edit_tag_groups(field.groups, entries, encode, join_string)
    if field.style in (COMMAS, SPACES) and _fits_scalar(entries, field.style):
        join_string = documents.get_join_string(text, field.groups[0], ", ")
        return documents.edit_tag_groups(field.groups, entries, str, join_string)
    return [(*field.value, f"[{', '.join(encode(entry.tag) for entry in entries)}]")]


def get_block_prefix(text: str, field: TagField) -> str:
    """Return the indentation and dash that precede a tag of the BLOCK list `field`."""
    line_start, _ = _extend_to_lines(text, field.groups[-1].spans[0])
    return text[line_start : field.groups[-1].spans[0][0]]


def encode_tag(tag: str, quote: str = "") -> str:
    """Write `tag` as a YAML or TOML string, with the preferred `quote` or none if possible."""
    if not quote and _PLAIN_TAG.fullmatch(tag):
        return tag
    return f"'{tag}'" if quote == "'" and "'" not in tag else json.dumps(tag, ensure_ascii=False)


def _locate_value(text: str, front_matter: FrontMatter, key: str) -> Span | None:
    value = _TOML_VALUE if front_matter.is_toml else _YAML_VALUE
    pattern = re.compile(rf"""(?i)(?<![^\r\n])["']?{key}["']?{value}""")
    match = pattern.search(text, *front_matter.span)
    return match.span(1) if match else None


def _compose(fragment: str) -> Any:
    """Return the YAML node of a value. BaseLoader constructs nothing, so 007 stays a string."""
    import yaml

    try:
        # A tab is invalid as indentation, but editors insert it.
        root = yaml.compose(_DUMMY_KEY + fragment.replace("\t", " "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, OverflowError) as error:
        raise ValueError("its tags are not valid YAML") from error
    return root.value[0][1]


def _get_span(node: Any, fragment_start: int) -> Span:
    start, end = (max(mark.index - len(_DUMMY_KEY), 0) for mark in (node.start_mark, node.end_mark))
    return fragment_start + start, fragment_start + end


def _is_null(node: Any) -> bool:
    return node.id == "scalar" and not node.style and node.value in _NULL_SPELLINGS


def _read_scalar(text: str, node: Any, value: Span) -> TagField:
    """Obsidian splits a string at commas, and Jekyll at spaces unless it is quoted."""
    is_hashtags = node.value.startswith(("#", _HASH_PLACEHOLDER))
    if "," in node.value:
        style, delimiter = COMMAS, ","
    elif len(node.value.split()) > 1 and (is_hashtags or not node.style):
        style, delimiter = SPACES, r"\s"
    else:
        return TagField(SINGLE, [_strip_hash(node.value)], [TagGroup([value])], value)
    tags = [_strip_hash(tag) for tag in re.split(delimiter, node.value) if tag.strip()]
    inner = (value[0] + 1, value[1] - 1) if node.style else value
    spans = documents.split_span(text, inner, delimiter)
    if [_strip_hash(text[slice(*span)]) for span in spans] != tags:  # escapes or line folding
        return TagField(SINGLE, tags, [TagGroup([value] * len(tags))], value)
    return TagField(style, tags, [TagGroup(spans)], value)


def _fits_scalar(entries: list[ListEntry], style: str) -> bool:
    """Whether `entries`, written bare into a string of this `style`, are read back as they are."""
    new_tags = [entry.tag for entry in entries if entry.is_renamed or entry.old_index is None]
    is_plain = all(_PLAIN_TAG.fullmatch(tag) and "'" not in tag for tag in new_tags)
    allows_spaces = style == COMMAS and len(entries) > 1
    return bool(entries) and is_plain and (allows_spaces or not any(" " in e.tag for e in entries))


def _strip_hash(tag: str) -> str:
    return tag.replace(_HASH_PLACEHOLDER, "#").strip().removeprefix("#")


def _extend_to_lines(text: str, span: Span) -> Span:
    start, end = span
    while text[start - 1] not in "\r\n":
        start -= 1
    return start, next(documents.iterate_lines(text, end)).end()
