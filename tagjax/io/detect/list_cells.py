"""Tag cells that hold a serialized list or a mapping of tag to weight."""

import ast
import json
import re
import warnings
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tagjax.io.table import LISTS, TEXT, format_cell, match_cells

_UNIT_SEPARATOR = "\x1f"
_BRACKETS = re.compile(r"(?s)\s*(?:\[(.*)\]|c?\((.*)\)|\{(.*)\})\s*")
_ENTRY = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\{[^{}]*\}|[^,\s][^,]*""")
_SIMPLE_STRING = r"""'[^'"\\]*'|"[^'"\\]*\""""
_SIMPLE_LIST = rf"^[\[({{]\s*((?:{_SIMPLE_STRING})[\s,]*)*[\])}}]$"


def split_lists(cells: pa.Array) -> pa.Array:
    """Parse lists as JSON, Python, NumPy, R or PostgreSQL write them, with or without quotes.

    Args:
        cells: large_string[R], trimmed.

    Returns:
        large_list[R] of each cell's entries.
    """
    # Lists of quoted strings without escapes are the usual case, and need no Python loop.
    is_simple = match_cells(cells, _SIMPLE_LIST)
    contents = pc.utf8_trim(pc.utf8_slice_codeunits(cells, 1, -1), " \t\r\n,")
    joined = pc.replace_substring_regex(
        contents, r"""['"]([^'"]*)['"][\s,]*""", rf"\1{_UNIT_SEPARATOR}"
    )
    if not is_simple.all():
        other_cells = cells.filter(~is_simple).to_pylist()
        parsed = [_UNIT_SEPARATOR.join(_parse_list(cell)) for cell in other_cells]
        joined = pc.replace_with_mask(joined, pa.array(~is_simple), pa.array(parsed, TEXT))
    return pc.split_pattern(joined, _UNIT_SEPARATOR).cast(LISTS)


def split_weights(cells: pa.Array) -> pa.Array:
    """Parse cells such as `{"rock": 5}` or `[["rock", 5]]`.

    Args:
        cells: large_string[R], trimmed.

    Returns:
        large_list[R] of the tags whose weight is not zero, false or null.
    """
    return pa.array([_parse_weights(cell) for cell in cells.to_pylist()], LISTS)


def find_entry_spans(cell: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets of each entry of the list in `cell`, with its quotes."""
    brackets = _BRACKETS.fullmatch(cell)
    start, end = brackets.span(brackets.lastindex or 0) if brackets else (0, len(cell))
    entries = _ENTRY.finditer(cell, start, end)
    return [(entry.start(), entry.start() + len(entry[0].rstrip())) for entry in entries]


def _parse_list(cell: str) -> list[str]:
    if cell.startswith("["):
        try:
            # Numbers stay strings, so that the tag 1.10 is not read as 1.1.
            entries = json.loads(cell, parse_float=str, parse_int=str, parse_constant=str)
            return [_format_entry(entry) for entry in entries]
        except (ValueError, RecursionError):
            pass
    elif cell.startswith("{") and isinstance(_parse_literal(cell), dict) and cell[1:-1].strip():
        return [_parse_entry(cell)]  # one tag as an object, such as {"name": "a"}
    return [_parse_entry(cell[start:end]) for start, end in find_entry_spans(cell)]


def _parse_entry(entry: str) -> str:
    if not entry.startswith(("'", '"', "{")):
        return entry
    value = _parse_literal(entry)
    return entry.strip("'\"") if value is None else _format_entry(value)


def _parse_weights(cell: str) -> list[str]:
    try:
        weights = dict(_parse_literal(cell))
    except (ValueError, TypeError):
        return _parse_list(cell)
    return [_format_entry(tag) for tag, weight in weights.items() if weight]


def _parse_literal(text: str) -> Any:
    """Return the value of a JSON or Python literal, or None if `text` is neither."""
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _format_entry(value: Any) -> str:
    """An escape such as \\ud83d can denote a lone surrogate, which Arrow cannot store."""
    return format_cell(value).encode(errors="replace").decode()
