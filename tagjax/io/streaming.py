"""`read_parts`: queries as a sequence of data sets, with bounded memory and without waiting."""

import io
import logging
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.errors import TagjaxError, logger
from tagjax.io import limits
from tagjax.io.byte_blocks import PipeReader, iterate_file_blocks
from tagjax.io.detect.cells import NONE
from tagjax.io.detect.columns import Roles, find_columns
from tagjax.io.detect.headers import is_singular_header
from tagjax.io.detect.items import Detection, detect_items
from tagjax.io.files import STANDARD_STREAM, FilePath
from tagjax.io.formats.delimited_cells import DelimitedLayout
from tagjax.io.formats.frames import normalize_record_key
from tagjax.io.reader import collect_named_headers, read
from tagjax.io.row_parts import NotStreamableError, Part, RowSplitter
from tagjax.io.sources import STANDARD_INPUT_NAME, open_content
from tagjax.io.table import Column, Table, make_blank_cells

MAX_WHOLE_BYTES = 16 * 2**20
PART_BYTES = 8 * 2**20
_MIN_SEPARATOR_ITEMS = 500
_LINE_NUMBER = re.compile(r"(?:(?<=, line )|(?<= on line )|(?<= in line ))\d+")


def read_parts(source: FilePath, input_schema: InputSchema, **options: Any) -> Iterator[Dataset]:
    """Read queries part by part.

    A file over `MAX_WHOLE_BYTES` is read twice. The first pass checks that parts give the items
    that `tagjax.read` gives; if they would not, the file is read as a whole. From a pipe, each part
    has the rows that have arrived, so rows with one id are merged only within a part.

    Args:
        source: a path, or "-" for standard input.
        input_schema: the schema of the model that the items are queries for.
        **options: the fields of `ReadOptions`.

    Yields:
        The items, in order. A small input, or a format without rows, gives a single part.
    """
    read_options, path = ReadOptions(**options), Path(source).expanduser()
    descriptor = _get_standard_input() if source == STANDARD_STREAM else None
    if descriptor is not None:
        yield from _read_pipe(descriptor, STANDARD_INPUT_NAME, input_schema, read_options)
    elif source != STANDARD_STREAM and path.is_fifo():
        with path.open("rb") as file:
            yield from _read_pipe(file.fileno(), str(source), input_schema, read_options)
    elif source != STANDARD_STREAM and path.is_file():
        yield from _read_file(path, str(source), input_schema, read_options)
    else:
        yield read(source, input_schema=input_schema, **options)


class _PartReader:
    """Carries what earlier parts decided to later ones."""

    def __init__(self, name: str, input_schema: InputSchema, options: ReadOptions) -> None:
        self.split = RowSplitter(name, options, collect_named_headers(options, input_schema)).split
        self._input_schema, self._options = input_schema, options
        self._headers: list[str] = []
        self._role_indices: dict[str, list[int]] = {}
        self._separators: dict[str, str] = {}
        self._item_count = 0

    def parse(self, part: Part) -> tuple[Table, Roles]:
        table = self._align_columns(part.parse(part.source))
        known_roles = {
            role: [table.columns[index] for index in indices]
            for role, indices in self._role_indices.items()
        }
        # A role whose column has been empty so far is still open.
        roles = find_columns(table, self._options, self._input_schema, known_roles)
        indices = {id(column): index for index, column in enumerate(table.columns)}
        self._role_indices = {
            role: [indices[id(column)] for column in columns] for role, columns in roles.items()
        }
        return table, roles

    def detect(self, part: Part) -> Detection:
        with _shift_line_numbers(part.line_offset):
            table, roles = self.parse(part)
            given = self._options.tag_separator
            separators = (self._separators or None) if given is None else given
            detection = detect_items(table, roles, separators, self._input_schema, self._item_count)
        data = detection.dataset
        self._item_count += len(data)
        # A few cells, or cells with one tag each, do not show the separator of later ones.
        if np.count_nonzero(data.tags_per_item) >= _MIN_SEPARATOR_ITEMS:
            detected = data.readings[0].separators
            self._separators = {header: name for header, name in detected.items() if name != NONE}
        return detection

    def _align_columns(self, table: Table) -> Table:
        """JSON records need not share their keys, so a part may lack a column or add one."""
        headers = [column.header for column in table.columns]
        if headers == self._headers:
            return table
        if self._headers:
            by_key = {normalize_record_key(column.header): column for column in table.columns}
            blank_cells = make_blank_cells(len(table.layout.starts))
            columns = [
                by_key.pop(normalize_record_key(header), Column(header, blank_cells))
                for header in self._headers
            ]
            table = replace(table, columns=[*columns, *by_key.values()])
        if len(table.columns) > len(self._headers):
            self._headers, self._role_indices = [column.header for column in table.columns], {}
        return table


def _get_standard_input() -> int | None:
    try:
        return sys.stdin.fileno()
    except io.UnsupportedOperation:
        return None


def _read_pipe(
    descriptor: int, name: str, input_schema: InputSchema, options: ReadOptions
) -> Iterator[Dataset]:
    pipe = PipeReader(descriptor)
    # Until the first part is known to be usable, the bytes are kept for reading them as a whole.
    consumed = [pipe.read_initial(MAX_WHOLE_BYTES)]
    is_streaming = False

    def iterate_blocks() -> Iterator[bytes]:
        initial = consumed[0]
        yield from (initial[i : i + PART_BYTES] for i in range(0, len(initial), PART_BYTES))
        del initial
        for block in pipe.iterate_blocks(PART_BYTES):
            if not is_streaming:
                consumed.append(block)
            yield block

    reader = _PartReader(name, input_schema, options)
    try:
        for part in () if pipe.is_exhausted else reader.split(iterate_blocks()):
            detection = reader.detect(part)
            if not is_streaming and _spreads_items_over_rows(detection):
                break
            is_streaming = True
            yield detection.dataset
    except NotStreamableError:
        pass
    if not is_streaming:
        content = bytearray().join(consumed)
        for block in pipe.iterate_blocks(PART_BYTES):
            content += block
            limits.check_file_size(len(content), name)
        yield _read_whole(bytes(content), name, input_schema, options)


def _spreads_items_over_rows(detection: Detection) -> bool:
    """In a table such as (id, tag), no item is complete before the input ends."""
    roles = detection.roles
    is_singular = [is_singular_header(column.header) for column in roles.get("tags", [])] == [True]
    has_content = any(roles.get(role) for role in ("title", "text", "features"))
    return detection.items.merged or (is_singular and bool(roles.get("id")) and not has_content)


def _read_file(
    path: Path, name: str, input_schema: InputSchema, options: ReadOptions
) -> Iterator[Dataset]:
    with closing(iterate_file_blocks(path, name, MAX_WHOLE_BYTES)) as blocks:
        content = next(blocks, b"")
        is_small = next(blocks, None) is None
    if is_small:
        yield _read_whole(content, name, input_schema, options)
        return
    del content
    if _can_stream_file(path, name, _PartReader(name, input_schema, options)):
        reader = _PartReader(name, input_schema, options)
        parts = reader.split(iterate_file_blocks(path, name, PART_BYTES))
        yield from (reader.detect(part).dataset for part in parts)
    else:
        yield read(name, input_schema=input_schema, **vars(options))


def _read_whole(
    content: bytes, name: str, input_schema: InputSchema, options: ReadOptions
) -> Dataset:
    sources = open_content(content, name, options.encoding)
    return read(sources, input_schema=input_schema, **vars(options))


def _can_stream_file(path: Path, name: str, reader: _PartReader) -> bool:
    try:
        with _shift_line_numbers(None):
            _check_independent_parts(reader, iterate_file_blocks(path, name, PART_BYTES))
    except NotStreamableError as error:
        if error.args:
            logger.warning(f"{name} is read into memory as a whole, because {error}.")
        return False
    except TagjaxError:  # the whole file shows whether the error is real
        return False
    return True


def _check_independent_parts(reader: _PartReader, blocks: Iterable[bytes]) -> None:
    """Raise `NotStreamableError` if some row changes how another part would be read."""
    id_hashes, quoting_styles = [np.empty(0, np.int64)], set()
    for part in reader.split(blocks):
        table, roles = reader.parse(part)
        for column in roles.get("id", [])[:1]:
            ids = filter(None, column.as_text().unique().to_pylist())
            id_hashes.append(np.fromiter(map(hash, ids), np.int64))
        if isinstance(table.layout, DelimitedLayout) and b'"' in part.source.content:
            quoting_styles.add(table.layout.is_quoted)
    if len(quoting_styles) > 1:
        raise NotStreamableError("only some of its rows use quotes as syntax")
    sorted_hashes = np.sort(np.concatenate(id_hashes))
    if (sorted_hashes[1:] == sorted_hashes[:-1]).any():
        raise NotStreamableError("rows with the same id are one item (see --id-column none)")


@contextmanager
def _shift_line_numbers(offset: int | None) -> Iterator[None]:
    """Add `offset` to the line numbers in messages. With None, warnings are suppressed."""

    def shift(message: str) -> str:
        return _LINE_NUMBER.sub(lambda number: str(int(number[0]) + (offset or 0)), message)

    def filter_record(record: logging.LogRecord) -> bool:
        if record.thread != thread_id:
            return True
        record.msg = shift(record.msg)
        return offset is not None

    thread_id = threading.get_ident()
    logger.addFilter(filter_record)
    try:
        yield
    except TagjaxError as error:
        raise TagjaxError(shift(str(error))) from error
    finally:
        logger.removeFilter(filter_record)
