"""Writing tags into a text cell in the way that the other cells of its column write them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from tagjax.data.normalization import trim_spelling
from tagjax.io.detect import cells
from tagjax.io.edit_plan import ListEntry, replace_entries, replace_spans
from tagjax.io.table import TEXT, Column, match_cells

_DEFAULT_JOIN_STRINGS = {
    **{cells.LIST: ", ", cells.ANGLE_BRACKETS: "", cells.HASHTAGS: " "},
    **{",": ", ", ";": "; ", "•": " • "},
}
_BRACKETED = re.compile(r"(?s)\[.*\]|\(.*\)|\{.*\}")
_SAMPLE_CELLS = 1_000


@dataclass(frozen=True)
class CellStyle:
    """How a column writes several tags in one cell.

    Attributes:
        separator: as the reader names it.
        join_string: the text between two tags.
        prefix: the text before each tag: "<", "#" or a quote.
        suffix: the text after each tag.
        brackets: the two characters round a whole list, if the column has them.
        escape: what protects a separator inside a tag: a backslash, a double quote, or nothing.
    """

    separator: str
    join_string: str
    prefix: str = ""
    suffix: str = ""
    brackets: str = ""
    escape: str = ""

    def format_tags(self, tags: Sequence[str]) -> dict[str, str]:
        """Write each tag, and check that the reader would give it back whole.

        Args:
            tags: distinct tags.

        Returns:
            The text to write for each tag. One that cannot be written is missing.
        """
        written: dict[str, str] = {}
        for format_tag in (self._wrap_tag, self._escape_tag):
            candidates = {tag: format_tag(tag) for tag in tags if tag not in written}
            trial_cells = [self.append_tags("", [text, text]) for text in candidates.values()]
            spellings = self.split_cells(trial_cells)
            for (tag, text), actual in zip(candidates.items(), spellings, strict=True):
                if actual == [tag, tag]:
                    written[tag] = text
        return written

    def split_cells(self, texts: Sequence[str]) -> list[list[str]]:
        """Return the tags in each of the trimmed cells `texts`, as the reader finds them."""
        if not texts:
            return []
        lists = cells.split(pa.array(texts, TEXT), self.separator).to_pylist()
        return [list(filter(None, map(trim_spelling, spellings))) for spellings in lists]

    def append_tags(self, cell: str, written_tags: Sequence[str]) -> str:
        """Add tags at the end of a cell.

        Args:
            cell: the trimmed text.
            written_tags: results of `format_tags`.

        Returns:
            The new text.
        """
        added = self.join_string.join(written_tags)
        if self.brackets and (not cell or _BRACKETED.fullmatch(cell)):
            cell = cell or self.brackets
            opening = cell[:-1].rstrip(", \t\r\n")
            return opening + self.join_string * (len(opening) > 1) + added + cell[-1]
        if self.brackets:  # a plain cell among lists
            return ", ".join([cell, *(tag.strip(self.prefix) for tag in written_tags)])
        if not cell:
            return added
        return cell.removesuffix(self.join_string.strip()).rstrip() + self.join_string + added

    def replace_tags(self, cell: str, entries: Sequence[ListEntry]) -> str:
        """Remove and rename tags, and leave the others and their separators as they are.

        Args:
            cell: the trimmed text.
            entries: the tags to keep. A renamed one has its text from `format_tags`.

        Returns:
            The new text.
        """
        is_bracketed = bool(self.brackets and _BRACKETED.fullmatch(cell))
        if not entries:
            return cell[0] + cell[-1] if is_bracketed else ""
        if self.brackets and not is_bracketed:
            entries = [entry._replace(tag=entry.tag.strip(self.prefix)) for entry in entries]
        spans = cells.find_tag_spans(cell, self.separator)
        return replace_spans(cell, replace_entries(spans, entries, self.join_string))

    def _wrap_tag(self, tag: str) -> str:
        if self.brackets and self.prefix:
            return repr(tag) if self.prefix == "'" else json.dumps(tag, ensure_ascii=False)
        return self.prefix + tag + self.suffix

    def _escape_tag(self, tag: str) -> str:
        return tag.replace(",", "\\,") if self.escape == "\\" else self.escape + tag + self.escape


def detect_style(column: Column, separator: str, escapes_commas: bool = False) -> CellStyle:
    """Learn from a column's cells how it writes tags.

    Args:
        column: a tag column.
        separator: as the reader names it; not "none".
        escapes_commas: whether the exporting program is known to write a comma as `\\\\,`.

    Returns:
        The most common style among the cells, or the usual one for `separator` if they show none.
    """
    rows = np.flatnonzero(column.filled())
    rows = rows[:: len(rows) // _SAMPLE_CELLS + 1]
    texts = list(filter(None, column.text.take(rows).to_pylist()))
    gaps: Counter[str] = Counter()
    initials: Counter[str] = Counter()
    for text in texts:
        spans = cells.find_tag_spans(text, separator)
        gaps.update(text[left[1] : right[0]] for left, right in pairwise(spans))
        initials.update(text[start] for start, _ in spans)
    delimiter = cells.get_delimiter(separator)
    default = _DEFAULT_JOIN_STRINGS.get(delimiter, delimiter)
    style = CellStyle(separator, max(gaps, key=gaps.__getitem__, default=default))
    if separator == cells.LIST:
        example = next(filter(_BRACKETED.fullmatch, texts), "[]")
        initial = max(initials, key=initials.__getitem__, default='"')
        quote = initial if initial in "'\"" else ""
        return replace(
            style, prefix=quote, suffix=quote, brackets=example[0] + example[-1], escape='"'
        )
    if separator in (cells.ANGLE_BRACKETS, cells.HASHTAGS):
        return replace(style, prefix=separator[0], suffix=separator[1:])
    if escapes_commas or any("\\," in text for text in texts):
        return replace(style, escape="\\")
    return replace(style, escape='"') if initials['"'] else style


def choose_unused_separator(column: Column, default: str) -> str:
    """Choose a separator for a column in which no cell has two tags yet.

    Args:
        column: the tag column.
        default: the format's usual separator.

    Returns:
        `default`, or another if that would split one of the tags that are there.
    """
    for separator in (default, ";", "|"):
        if not match_cells(column.text, re.escape(separator)).any():
            return separator
    return "tab"
