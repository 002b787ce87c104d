"""From the tag columns of a table to item-tag pairs."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect import cells, one_hot
from tagjax.io.detect.exports import identify_export
from tagjax.io.detect.headers import is_singular_header
from tagjax.io.detect.rows import Items
from tagjax.io.detect.separators import SeparatorHints, choose_separator
from tagjax.io.detect.spellings import NO_TAGS
from tagjax.io.table import (
    TEXT,
    Column,
    Table,
    as_numpy,
    dictionary_encode,
    match_cells,
    select_cells,
    to_string_lists,
)

# The value of --tag-separator, the separators of an earlier read by header, or None to detect.
Separators = str | Mapping[str, str] | None

_ROWS_PER_CHUNK = 2**18


class Pairs(NamedTuple):
    """P item-tag pairs: item `item_indices[p]` has the tag `spellings[codes[p]]`.

    Attributes:
        item_indices: int32[P].
        codes: int32[P].
        spellings: large_string[S], distinct.
    """

    item_indices: np.ndarray
    codes: np.ndarray
    spellings: pa.Array

    @classmethod
    def from_lists(cls, item_indices: np.ndarray, lists: pa.Array) -> Self:
        """Return the pairs in which item `item_indices[i]` has the tags `lists[i]`."""
        lengths = as_numpy(pc.list_value_length(lists).fill_null(0))
        tags = pc.list_flatten(lists)
        codes, spellings = dictionary_encode(tags.fill_null("") if tags.null_count else tags)
        return cls(np.repeat(item_indices.astype(np.int32), lengths), codes, spellings)

    @classmethod
    def concatenate(cls, parts: Sequence["Pairs"]) -> Self:
        """Return the pairs of all `parts`, with codes into one array of spellings."""
        parts = [cls(np.empty(0, np.int32), np.empty(0, np.int32), pa.array([], TEXT)), *parts]
        all_spellings = pa.concat_arrays([part.spellings for part in parts])
        new_codes, spellings = dictionary_encode(all_spellings)
        code_maps = np.split(new_codes, np.cumsum([len(part.spellings) for part in parts[:-1]]))
        codes = [code_map[part.codes] for code_map, part in zip(code_maps, parts, strict=True)]
        item_indices = np.concatenate([part.item_indices for part in parts])
        return cls(item_indices, np.concatenate(codes), spellings)


class TagColumns(NamedTuple):
    """The content of a table's tag columns.

    Attributes:
        pairs: every item-tag pair.
        separators: each column's separator, by header.
        is_pair_table: whether there is one column, and it has one row per item-tag pair.
    """

    pairs: Pairs
    separators: dict[str, str]
    is_pair_table: bool = False


def split_tag_columns(
    table: Table,
    columns: Sequence[Column],
    items: Items,
    separators: Separators,
    input_schema: InputSchema | None,
    pool: Executor,
) -> TagColumns:
    """Split the tag columns of a table.

    Args:
        table: the table.
        columns: its tag columns.
        items: its grouping of rows into items.
        separators: see `Separators`.
        input_schema: the schema of the model that the items are queries for.
        pool: the threads in which Arrow splits chunks of rows.

    Raises:
        TagjaxError: if a separator is ambiguous.
    """
    if _is_one_hot(columns, separators, input_schema):
        return _read_indicators(table, columns, items)
    parts, chosen_separators, is_paired = [], {}, False
    for header, group in _group_by_header(columns).items():
        tagged_rows, text, other_pairs = _collect_cells(group, items)
        parts += other_pairs
        is_singular = is_singular_header(header) or len(group) > 1
        is_paired = items.are_paired(tagged_rows, text, is_singular)
        separator = _get_given_separator(table, header, separators)
        if not len(text) and any(column.lists is not None for column in group):
            separator = cells.LIST
        elif separator is None:
            hints = SeparatorHints(is_paired, is_singular, input_schema)
            separator = _detect_separator(table, header, text, hints)
            _warn_about_unsplit_cells(table, text, separator)
        parts += _split_in_chunks(items.of_row[tagged_rows], text, separator, pool)
        chosen_separators[header] = separator
    is_pair_table = (
        len(columns) == 1
        and chosen_separators[columns[0].header] == cells.NONE
        and (is_paired or (items.merged and is_singular_header(columns[0].header)))
    )
    return TagColumns(Pairs.concatenate(parts), chosen_separators, is_pair_table)


def _is_one_hot(
    columns: Sequence[Column], separators: Separators, input_schema: InputSchema | None
) -> bool:
    if separators is not None:
        names = [separators] if isinstance(separators, str) else separators.values()
        return cells.ONE_HOT in names
    if input_schema and cells.ONE_HOT in input_schema.separators:
        headers = {normalize_key(column.header) for column in columns}
        if headers and headers <= input_schema.tag_keys and all(map(one_hot.is_indicator, columns)):
            return True  # even if the queries have one such column, or only empty cells
    return one_hot.is_one_hot(columns)


def _read_indicators(table: Table, columns: Sequence[Column], items: Items) -> TagColumns:
    parts = []
    for column in columns:
        item_indices = items.of_row[one_hot.find_true_rows(table, column, items.of_row >= 0)]
        if len(item_indices):
            codes = np.zeros(len(item_indices), np.int32)
            parts.append(Pairs(item_indices, codes, pa.array([column.header], TEXT)))
    separators = {column.header: cells.ONE_HOT for column in columns}
    return TagColumns(Pairs.concatenate(parts), separators)


def _group_by_header(columns: Sequence[Column]) -> dict[str, list[Column]]:
    """Jira writes an issue's labels into several columns that are all called "Labels"."""
    groups: dict[str, list[Column]] = {}
    for column in columns:
        groups.setdefault(column.header, []).append(column)
    return groups


def _collect_cells(
    columns: Sequence[Column], items: Items
) -> tuple[np.ndarray, pa.Array, list[Pairs]]:
    """Return the rows and text of the cells to split, and the pairs of the cells that are not."""
    item_rows = np.flatnonzero(items.of_row >= 0)
    row_parts, text_parts, pairs = [], [], []
    for column in columns:
        rows = item_rows[as_numpy(pc.binary_length(column.text))[item_rows] > 0]
        text = select_cells(column.text, rows)
        # "no tags" must neither be split at its space nor affect the choice of a separator.
        is_placeholder = match_cells(text, NO_TAGS)
        placeholders = cells.split(text.filter(is_placeholder), cells.NONE)
        pairs.append(Pairs.from_lists(items.of_row[rows[is_placeholder]], placeholders))
        row_parts.append(rows[~is_placeholder])
        text_parts.append(select_cells(text, np.flatnonzero(~is_placeholder)))
        if column.lists is not None:
            lists = to_string_lists(select_cells(column.lists, item_rows))
            pairs.append(Pairs.from_lists(items.of_row[item_rows], lists))
    text = pa.concat_arrays(text_parts) if len(text_parts) > 1 else text_parts[0]
    return np.concatenate(row_parts), text, pairs


def _get_given_separator(table: Table, header: str, separators: Separators) -> str | None:
    if isinstance(separators, str):
        return cells.parse_separator_option(separators)
    if separators and header in separators:
        return separators[header]
    export = identify_export(table)
    return export.get_separator(header) if export else None


def _detect_separator(table: Table, header: str, text: pa.Array, hints: SeparatorHints) -> str:
    separator = choose_separator(text, hints)
    if separator is None:
        example = text.filter(match_cells(text, r"[\s\pZ]"))[0].as_py()
        raise TagjaxError(
            f"{table.source}: in the column {header!r}, {example[:80]!r} could be one tag or "
            "several. Choose with --tag-separator none or --tag-separator space."
        )
    return separator


def _warn_about_unsplit_cells(table: Table, text: pa.Array, separator: str) -> None:
    unsplit_count = cells.count_unsplit_cells(text, separator)
    if unsplit_count:
        logger.warning(
            f"{table.source}: tags are split at {separator!r}, so "
            f"{format_count(unsplit_count, 'cell')} with only other punctuation stayed whole. "
            f"--tag-separator {cells.MIXED} splits at every comma, semicolon and bar."
        )


def _split_in_chunks(
    item_indices: np.ndarray, text: pa.Array, separator: str, pool: Executor
) -> list[Pairs]:
    def split_chunk(start: int) -> Pairs:
        chunk = slice(start, start + _ROWS_PER_CHUNK)
        return Pairs.from_lists(item_indices[chunk], cells.split(text[chunk], separator))

    return list(pool.map(split_chunk, range(0, len(text), _ROWS_PER_CHUNK)))
