"""The one column lookup: by the header or position that a user gives, or by ranking headers."""

from collections.abc import Callable, Iterable

from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError, find_closest_match
from tagjax.io.table import Column, Table

# Maps a header to its rank for one role: 0 is the best, and None means that it does not match.
HeaderRanker = Callable[[str], int | None]

_MAX_LISTED_COLUMNS = 60
_MAX_LISTED_HEADER_LENGTH = 40


def match_columns(table: Table, name: str) -> list[Column]:
    """Return the columns that `name` refers to, or an empty list.

    Args:
        table: the table to search.
        name: a header or a position counted from 1. An exact header takes precedence over one in
            another letter case, and either takes precedence over a position.
    """
    key = normalize_key(name)
    matches = [column for column in table.columns if normalize_key(column.header) == key]
    exact_matches = [column for column in matches if column.header == name]
    if not matches and name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return [table.columns[int(name) - 1]]
    return exact_matches or matches


def find_named_columns(table: Table, name: str, role: str) -> list[Column]:
    """Return the columns that `name` refers to, as `match_columns` does, but at least one.

    Args:
        table: the table to search.
        name: a header or a position counted from 1.
        role: the ROLE of the option `--ROLE-column`, for the error message.

    Raises:
        TagjaxError: if no column matches.
    """
    columns = match_columns(table, name)
    if not columns:
        closest = find_closest_match(name, (column.header for column in table.columns))
        hint = f" (did you mean {closest!r}?)" if closest else ""
        raise make_column_error(table, f"there is no column {name!r}{hint}", role)
    return columns


def find_column(table: Table, name: str, role: str) -> Column:
    """Return the single column that `name` refers to.

    Args:
        table: the table to search.
        name: a header or a position counted from 1.
        role: the ROLE of the option `--ROLE-column`, for the error message.

    Raises:
        TagjaxError: if no column matches, or several do.
    """
    column, *duplicates = find_named_columns(table, name, role)
    if duplicates:
        raise make_column_error(table, f"several columns are called {name!r}", role)
    return column


def select_best_columns(columns: Iterable[Column], rank_fn: HeaderRanker) -> list[Column]:
    """Return the columns whose header has the lowest rank, in their original order.

    Args:
        columns: the candidates.
        rank_fn: maps a header to its rank, or to None to exclude the column.
    """
    columns_by_rank: dict[int, list[Column]] = {}
    for column in columns:
        rank = rank_fn(column.header)
        if rank is not None:
            columns_by_rank.setdefault(rank, []).append(column)
    return columns_by_rank[min(columns_by_rank)] if columns_by_rank else []


def infer_column(table: Table, role: str, rank_fn: HeaderRanker) -> Column:
    """Return the single column whose header ranks best for `role`.

    Args:
        table: the table to search.
        role: the ROLE of the option `--ROLE-column`, for the error message.
        rank_fn: maps a header to its rank, or to None to exclude the column.

    Raises:
        TagjaxError: if no header matches, or several rank equally.
    """
    columns = select_best_columns(table.columns, rank_fn)
    if len(columns) != 1:
        raise make_column_error(table, f"it is not clear which column is the {role}", role)
    return columns[0]


def make_column_error(table: Table, problem: str, role: str) -> TagjaxError:
    """Return an error that states `problem`, lists the columns and names `--ROLE-column`."""
    listing = [
        f"{position} {column.header[:_MAX_LISTED_HEADER_LENGTH]!r}"
        for position, column in enumerate(table.columns[:_MAX_LISTED_COLUMNS], 1)
    ]
    return TagjaxError(
        f"{table.source}: {problem}. Its columns are {', '.join(listing)}. Choose by name or "
        f"number with --{role}-column."
    )
