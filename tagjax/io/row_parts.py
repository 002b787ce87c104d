"""Cutting a stream of bytes between its rows, and parsing each part with its format's reader."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tagjax.data.read_options import ReadOptions
from tagjax.io import limits
from tagjax.io.compression import ZIP_MAGIC, detect_codec
from tagjax.io.detect.headers import ROWS_SEARCHED, score_header
from tagjax.io.formats import annif_tsv, delimited, fasttext, json_records
from tagjax.io.formats.delimited_cells import find_body_offset
from tagjax.io.formats.registry import find_format
from tagjax.io.sources import Source
from tagjax.io.table import Table

_MAX_ROW_BYTES = 8 * limits.MAX_CELL_BYTES
_BINARY_SAMPLE_BYTES = 4096
_LINE = re.compile(r"\S[^\n]*")


class NotStreamableError(Exception):
    """The input can be read only as a whole. The message, if any, says why."""


class Part(NamedTuple):
    """Consecutive rows of a stream.

    Attributes:
        source: the rows, after the stream's header if it has one.
        line_offset: what to add to a line number of `source` to get that of the stream.
        parse: converts `source` to a table.
    """

    source: Source
    line_offset: int
    parse: Callable[[Source], Table]


class _Syntax(NamedTuple):
    """`complete_rows` matches whole rows where a quoted cell may hold a line break."""

    parse: Callable[[Source], Table]
    header: bytes = b""
    complete_rows: re.Pattern[bytes] | None = None


class RowSplitter:
    """Splits CSV, TSV, JSON Lines, an Annif corpus or a fastText file into parts.

    The format, the header and the encoding are each detected once.

    Args:
        name: the name of the stream, whose extension may show the format.
        options: the user's overrides.
        named_headers: normalized headers that the user or a model named.
    """

    def __init__(self, name: str, options: ReadOptions, named_headers: Collection[str]) -> None:
        self._name, self._options, self._named_headers = name, options, named_headers
        self._encoding = options.encoding

    def split(self, blocks: Iterable[bytes]) -> Iterator[Part]:
        """Yield the complete rows of each of `blocks` before the next block is requested.

        Raises:
            NotStreamableError: before the first part, if the format is not one of rows.
            TagjaxError: a row is over the size limit.
        """
        syntax, pending, line_offset = None, b"", 0
        for block in blocks:
            pending += block
            if syntax is None:
                syntax = self._detect_syntax(pending)
                if syntax is None:
                    continue
                pending = pending[len(syntax.header) :]
            end = _find_last_row_end(pending, syntax)
            rows, pending = pending[:end], pending[end:]
            if rows.strip():
                yield Part(self._create_source(syntax.header + rows), line_offset, syntax.parse)
            line_offset += rows.count(b"\n")
            if len(pending) > _MAX_ROW_BYTES:
                line_number = syntax.header.count(b"\n") + line_offset + 1
                raise limits.make_cell_size_error(self._name, f"line {line_number}")
        if syntax is None:
            raise NotStreamableError
        if pending.strip():
            yield Part(self._create_source(syntax.header + pending), line_offset, syntax.parse)

    def _create_source(self, content: bytes) -> Source:
        source = Source(self._name, content, self._encoding)
        if not content.isascii():  # ASCII shows nothing about later rows
            self._encoding = source.encoding
        return source

    def _detect_syntax(self, content: bytes) -> _Syntax | None:
        """Return None if more lines are needed."""
        # UTF-16 and Parquet have NUL bytes.
        is_binary = b"\0" in content[:_BINARY_SAMPLE_BYTES] or content.startswith(ZIP_MAGIC)
        if is_binary or detect_codec(content):
            raise NotStreamableError
        source = self._create_source(content[: content.rfind(b"\n") + 1])
        syntax = self._select_syntax(source) if source.content.strip() else None
        if syntax is None and (
            content.count(b"\n") > ROWS_SEARCHED or len(content) > _MAX_ROW_BYTES
        ):
            raise NotStreamableError
        return syntax

    def _select_syntax(self, source: Source) -> _Syntax | None:
        file_format = find_format(source)
        if file_format is delimited:
            return self._detect_delimited_syntax(source)
        if file_format is json_records:
            is_ready = self._starts_with_record(source.text)
            return _Syntax(partial(json_records.read_objects, unwrap=False)) if is_ready else None
        if file_format not in (annif_tsv, fasttext):
            raise NotStreamableError
        return _Syntax(lambda part: file_format.read_table(part, self._options, ()))

    def _starts_with_record(self, text: str) -> bool:
        """A lone line may instead be a whole document, such as {"items": [...]}."""
        lines = _LINE.finditer(text)
        try:
            first = json.loads(next(lines)[0], strict=False)
        except (ValueError, RecursionError):
            raise NotStreamableError from None
        if not isinstance(first, dict):
            raise NotStreamableError
        holds_objects = any(
            isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value))
            for value in first.values()
        )
        has_roles = score_header(list(first), self._named_headers) > 1
        return next(lines, None) is not None or has_roles or not holds_objects

    def _detect_delimited_syntax(self, source: Source) -> _Syntax | None:
        layout = delimited.detect_layout(source.text, self._named_headers)
        header = source.content[: find_body_offset(source.content, layout)]
        is_header = score_header(layout.headers, self._named_headers) or self._options.columns()
        if not (is_header and source.content[len(header) :].strip()):
            return None
        other = rf"[^{layout.delimiter}\n]*+"
        cell = rf'(?: *+"(?:[^"]++|"")*+"|(?! *")){other}'
        complete_rows = re.compile(rf"(?:{cell}(?:[{layout.delimiter}]{cell})*+\n)*+".encode())
        return _Syntax(partial(delimited.read_body, layout=layout), header, complete_rows)


def _find_last_row_end(content: bytes, syntax: _Syntax) -> int:
    if syntax.complete_rows is not None and b'"' in content:
        match = syntax.complete_rows.match(content)
        # No cell is this long, so the quote is never closed; the parser decides what that means.
        if match and len(content) - match.end() <= limits.MAX_CELL_BYTES:
            return match.end()
    return content.rfind(b"\n") + 1
