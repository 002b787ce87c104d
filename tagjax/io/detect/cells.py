"""Splitting the cells of a tag column at a given separator.

A separator is one of the names below, a key of `DELIMITERS`, or any other string, which is then
matched literally.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.io.detect.list_cells import find_entry_spans, split_lists, split_weights
from tagjax.io.detect.spellings import ENTITY, decode_entities
from tagjax.io.table import LISTS, as_numpy, match_cells

NONE = "none"  # one tag per cell
SPACE = "space"
LIST = "list"  # ["a", "b"]
WEIGHTS = "weights"  # {"a": 2, "b": 1}
ANGLE_BRACKETS = "<>"  # <a><b>
HASHTAGS = "#"  # #a #b
COMMA_SPACE = "comma and space"  # a comma, except within a number, as in "1,3-butadiene"
MIXED = "mixed"  # a comma, a semicolon or a vertical bar
ONE_HOT = "one-hot"  # the header is the tag; see one_hot.py

# The characters that act as each separator. The first is the one to write.
DELIMITERS = {
    "tab": "\t",
    "|": "|",
    "•": "•●▪‣",
    ";": ";；؛",
    "newline": "\n",
    ",": ",，、،",
    COMMA_SPACE: ",，、،",
    MIXED: ",，、،;；؛|",
}
# A superset of the commas that COMMA_SPACE and MIXED leave inside a tag, in RE2 syntax.
INNER_COMMA = r"[\dNOS]['′]?,[\dNOS]"

_INNER_COMMA = r"(?:(?<=\d)(?<!\d{4})|(?<=\d['′])),(?=\d{1,3}(?!\d))|(?<=\b[NOS]),(?=[NOS]['′]?-)"
_QUOTED = r'"[^"]*"|“[^“”]*”'
_ESCAPED_DELIMITER = r"\\([,;|])"
_OPTION_ALIASES = {
    " ": SPACE,
    "": NONE,
    "\t": "tab",
    "\\t": "tab",
    "\n": "newline",
    "\\n": "newline",
}


def parse_separator_option(value: str) -> str:
    """Return the separator that the value of `--tag-separator` stands for."""
    return _OPTION_ALIASES.get(value, value)


def get_delimiter(separator: str) -> str:
    """Return the string to write between two tags, for SPACE, a key of DELIMITERS or a literal."""
    if separator == SPACE:
        return " "
    return DELIMITERS[separator][0] if separator in DELIMITERS else separator


def split(cells: pa.Array, separator: str) -> pa.Array:
    """Split each cell into its tags.

    A delimiter stays inside a tag if the tag is in double quotes, if a backslash precedes it, or
    if it is the semicolon of an HTML entity. The quotes and the backslash are removed.

    Args:
        cells: large_string[R], trimmed.
        separator: see the module's docstring.

    Returns:
        large_list[R] of spellings, which may be blank or have surrounding space.
    """
    if separator == NONE:
        return pa.LargeListArray.from_arrays(np.arange(len(cells) + 1), cells)
    if separator == LIST:
        return split_lists(cells)
    if separator == WEIGHTS:
        return split_weights(cells)
    if separator == ANGLE_BRACKETS:
        return pc.split_pattern_regex(cells, r">[\s,;]*<?|[\s,;]*<")
    if separator == HASHTAGS:
        # A sign after a delimiter, or before a letter, starts a tag; the one in "C#" does not.
        marked = pc.replace_substring_regex(
            pc.utf8_rtrim(cells, " \t\r\n,;"), r"(^|[\s,;]+)#|#([^\s,;#])", "\x1f\\2"
        )
        return pc.split_pattern(marked, "\x1f")
    if separator == SPACE or separator in DELIMITERS:
        return _split_delimited(cells, separator)
    return pc.split_pattern(cells, separator)


def find_tag_spans(cell: str, separator: str) -> list[tuple[int, int]]:
    """Locate the tags in one cell, so that an editor can change them in place.

    Args:
        cell: the cell's text.
        separator: see the module's docstring; not WEIGHTS or ONE_HOT.

    Returns:
        The (start, end) offsets of each tag, with its quotes, angle brackets or hash sign, and
        without delimiters or surrounding space. `split` turns such a span into its tag.
    """
    if separator == LIST:
        return find_entry_spans(cell)
    if separator == NONE:
        spans = [(0, len(cell))]
    elif separator == ANGLE_BRACKETS:
        spans = [match.span() for match in re.finditer(r"<[^<>]*>|[^<>\s,;][^<>]*", cell)]
    elif separator == HASHTAGS:
        signs = [match.start() for match in re.finditer(r"(?<![^\s,;])#|#(?=[^\s,;#])", cell)]
        bounds = zip([0, *signs], [*signs, len(cell)], strict=True)
        spans = [(start, start + len(cell[start:end].rstrip(" \t\r\n,;"))) for start, end in bounds]
    else:
        gaps = _find_delimiter_spans(cell, separator)
        starts = [0, *(end for _, end in gaps)]
        ends = [*(start for start, _ in gaps), len(cell)]
        spans = list(zip(starts, ends, strict=True))
    trimmed_spans = (_trim_span(cell, start, end) for start, end in spans)
    return [(start, end) for start, end in trimmed_spans if start < end]


def count_unsplit_cells(cells: pa.Array, separator: str) -> int:
    """Count the cells that lack the delimiter of `separator` but have another of `,;|`."""
    delimiter = get_delimiter(separator)
    if separator == MIXED or delimiter not in (",", ";", "|"):
        return 0
    others = _select_present(cells, ",;|".replace(delimiter, ""))
    if not others:
        return 0
    candidates = cells.filter(match_cells(cells, f"^[^{delimiter}]*[{others}][^{delimiter}]*$"))
    unprotected = pc.replace_substring_regex(candidates, f"{ENTITY}|{INNER_COMMA}", "")
    return int(match_cells(unprotected, f"[{others}]").sum())


def has_inner_commas(cells: pa.Array) -> bool:
    """Return whether some cell has a comma that COMMA_SPACE would leave inside a tag."""
    content = np.frombuffer(_get_content(cells), np.uint8)
    has_bare_comma = (content[1:][content[:-1] == ord(",")] != ord(" ")).any()
    return bool(has_bare_comma and match_cells(cells, INNER_COMMA).any())


def _split_delimited(cells: pa.Array, separator: str) -> pa.Array:
    """Split every cell with Arrow, then redo in Python those that may protect a delimiter."""
    if separator == SPACE:
        lists = pc.utf8_split_whitespace(cells)
    else:
        delimiter, variants = DELIMITERS[separator][0], DELIMITERS[separator][1:]
        uniform_cells = cells
        for variant in _select_present(cells, variants):
            uniform_cells = pc.replace_substring(uniform_cells, variant, delimiter)
        lists = pc.split_pattern(uniform_cells, delimiter)
    special_characters = '"“\\&' if separator in (";", MIXED) else '"“\\'
    patterns = [re.escape(character) for character in _select_present(cells, special_characters)]
    if separator in (COMMA_SPACE, MIXED):
        patterns.append(INNER_COMMA)
    if not patterns:
        return lists
    rows = np.flatnonzero(match_cells(cells, "|".join(patterns)))
    special_cells = cells.take(rows).dictionary_encode()
    exact_lists = [_split_cell(cell, separator) for cell in special_cells.dictionary.to_pylist()]
    indices = np.arange(len(cells))
    indices[rows] = len(cells) + as_numpy(special_cells.indices)
    return pa.concat_arrays([lists.cast(LISTS), pa.array(exact_lists, LISTS)]).take(indices)


def _split_cell(cell: str, separator: str) -> list[str]:
    tags = []
    for start, end in find_tag_spans(cell, separator):
        tag = cell[start:end]
        is_quoted = re.fullmatch(_QUOTED, tag)
        tags.append(tag[1:-1] if is_quoted else re.sub(_ESCAPED_DELIMITER, r"\1", tag))
    return tags


def _find_delimiter_spans(cell: str, separator: str) -> list[tuple[int, int]]:
    spans = []
    for match in _compile_scanner(separator).finditer(cell):
        if match.lastgroup == "delimiter":
            spans.append(match.span())
        elif match.lastgroup == "entity" and decode_entities(match[0]) == match[0]:
            spans.append((match.end() - 1, match.end()))  # "rock&roll;" is not an entity
    return spans


@cache
def _compile_scanner(separator: str) -> re.Pattern[str]:
    """Match each delimiter, and before that each piece of text in which delimiters are inert."""
    if separator != SPACE and separator not in DELIMITERS:
        return re.compile(f"(?P<delimiter>{re.escape(separator)})")
    characters = r"\s" if separator == SPACE else re.escape(DELIMITERS[separator])
    padding = "" if separator == SPACE else " *+"
    patterns = [rf"(?<![^{characters}]){padding}(?:{_QUOTED})(?={padding}(?![^{characters}]))"]
    patterns.append(_ESCAPED_DELIMITER)
    if separator in (";", MIXED):
        patterns.append(f"(?P<entity>{ENTITY})")
    if separator in (COMMA_SPACE, MIXED):
        patterns.append(_INNER_COMMA)
    return re.compile("|".join([*patterns, f"(?P<delimiter>[{characters}])"]))


def _trim_span(cell: str, start: int, end: int) -> tuple[int, int]:
    text = cell[start:end]
    return end - len(text.lstrip()), start + len(text.rstrip())


def _select_present(cells: pa.Array, characters: str) -> str:
    """Return those of `characters` that occur in `cells`. This is far faster than a regex pass."""
    content = _get_content(cells).to_pybytes()
    candidates = filter(str.isascii, characters) if content.isascii() else characters
    return "".join(character for character in candidates if character.encode() in content)


def _get_content(cells: pa.Array) -> pa.Buffer:
    """Return the UTF-8 bytes of all `cells`, which may be a slice of a larger array."""
    _, offset_buffer, data_buffer = cells.buffers()
    if not len(cells) or data_buffer is None:
        return pa.py_buffer(b"")
    offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
    return data_buffer[int(offsets[0]) : int(offsets[-1])]
