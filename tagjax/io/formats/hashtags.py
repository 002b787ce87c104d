"""The inline #tags in the body of a Markdown note, by Obsidian's rules."""

import re
from functools import cache
from typing import Any

from tagjax.io.edit_plan import Span
from tagjax.io.formats import documents

# Word characters, and any other that is not ASCII, space or punctuation: emoji and vowel signs.
_TAG = r"(?:[\w/-]|[^\x00-\xbf\s\u2000-\u200b\u200e-\u206f\u3000-\u303f\uff00-\uff20،؛؟])+"
_CANDIDATE = re.compile(rf"(?<!\S)#{_TAG}")
# Code spans, HTML tags, wiki links and display math come first, so that a # in them is skipped.
_INLINE = re.compile(
    r"(?s)(?<!`)(`++).*?(?<!`)\1(?!`)|<[A-Za-z!][^<>]*>|\[\[[^\[\]]*\]\]|\$\$[^$]*\$\$"
    rf"|(?<!\S)#(?P<tag>{_TAG})"
)
# An issue number, a date or a colour.
_NOT_A_TAG = re.compile(r"[\d/-]+|(?=.*\d)[0-9a-fA-F]{6}|(?i:f{3}|f{6}|c{3}|e{3})")


def find_hashtags(text: str, body_start: int) -> list[Span]:
    """Locate the inline tags of a note. Text in code, HTML and wiki links has none.

    Args:
        text: the note.
        body_start: the offset after its front matter.

    Returns:
        The offsets of each tag's name, which follows its "#".
    """
    if not _CANDIDATE.search(text, body_start):
        return []
    line_starts = [line.start() for line in documents.iterate_lines(text, body_start)]
    line_starts.append(len(text))
    spans = []
    for token in _create_parser().parse(text[body_start:]):
        if token.type == "inline" and "#" in token.content:
            start, end = (line_starts[line_index] for line_index in token.map)
            matches = _INLINE.finditer(text, start, end)
            spans += [match.span("tag") for match in matches if is_hashtag_name(match["tag"] or "")]
    return spans


def is_hashtag_name(tag: str) -> bool:
    """Return whether "#" followed by `tag` is read as that inline tag."""
    return bool(re.fullmatch(_TAG, tag)) and not _NOT_A_TAG.fullmatch(tag)


@cache
def _create_parser() -> Any:
    """Only the block structure is needed, to tell paragraphs from code blocks."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable(["inline", "text_join"])
