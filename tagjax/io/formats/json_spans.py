"""Parsing JSON together with the offsets of its values, so that one value can be replaced."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tagjax.errors import TagjaxError

_WHITESPACE = re.compile(r"[\s\ufeff\0]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
# Numbers stay strings, so that the id 1.10 is not 1.1.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)


class Member(NamedTuple):
    """A member of an object, or an entry of an array.

    Attributes:
        key: the member's name; "" in an array.
        value: the parsed value.
        start: the offset of the value.
        end: the offset after the value.
        key_start: the offset of the name; `start` in an array.
    """

    key: str
    value: Any
    start: int
    end: int
    key_start: int


def parse_documents(text: str, name: str) -> tuple[list[Any], list[int], list[int]]:
    """Parse the top-level values of a text: one for JSON, and many for JSON Lines.

    Args:
        text: the text.
        name: the name of the source, for messages.

    Returns:
        The values, their start offsets, and their end offsets.
    """
    values, starts, ends = [], [], []
    start = _skip(_WHITESPACE, text, 0)
    try:
        while start < len(text):
            value, end = _DECODER.raw_decode(text, start)
            values.append(value)
            starts.append(start)
            ends.append(end)
            start = _skip(_WHITESPACE, text, end)
    except json.JSONDecodeError as error:
        # In JSON Lines, an unfinished line is only noticed on the next one.
        first_line = text.count("\n", 0, start) + 1
        is_own_line = error.lineno <= first_line + 1 and text[start] == "{"
        raise TagjaxError(
            f"{name}, line {first_line if is_own_line else error.lineno}: not valid JSON "
            f"({error.msg})."
        ) from error
    return values, starts, ends


def iterate_members(text: str, container_start: int) -> Iterator[Member]:
    """Parse the contents of an object or an array.

    Args:
        text: valid JSON.
        container_start: the offset of the opening brace or bracket.

    Yields:
        Each member or entry, in order, including any with a repeated name.
    """
    is_object, key = text[container_start] == "{", ""
    start = key_start = _skip(_PUNCTUATION, text, container_start + 1)
    while text[start] not in "]}":
        if is_object:
            key, end = _DECODER.raw_decode(text, start)
            start = _skip(_PUNCTUATION, text, end)
        value, end = _DECODER.raw_decode(text, start)
        yield Member(key, value, start, end, key_start)
        start = key_start = _skip(_PUNCTUATION, text, end)


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset
